package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker"
)

// A job fails twice, is snoozed in between, and ends as a dead letter.
func Example() {
	broker := kfake.MustCluster(kfake.SeedTopics(1, "mail", "mail.dlq")) // in place of your cluster
	defer broker.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	sendEmail := shareq.NewTask[string]("email.send")
	kafka, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...))
	if err != nil {
		panic(err)
	}
	defer kafka.Close()
	queue, err := shareq.NewQueue(kafka, "mail")
	if err != nil {
		panic(err)
	}
	if _, err := sendEmail.Enqueue(ctx, queue, "ada@example.com"); err != nil {
		panic(err)
	}

	results := make(chan error, 3)
	results <- errors.New("the server is down")
	results <- shareq.Snooze(10 * time.Millisecond)
	results <- errors.New("the server is still down")
	mux := shareq.NewMux()
	sendEmail.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		err := <-results
		fmt.Printf("attempt %d: %v\n", job.Attempt, err)
		return err
	})
	w, err := worker.New(worker.Config{
		Brokers: broker.ListenAddrs(), Queue: "mail", DeadLetterTopic: "mail.dlq",
		Retry:  shareq.RetryPolicy{MaxAttempts: 2, Backoff: shareq.Exponential(10*time.Millisecond, time.Hour)},
		Logger: slog.New(slog.DiscardHandler),
		HandleDeadLetter: func(_ context.Context, letter shareq.DeadLetter) error {
			fmt.Println(letter.Reason, string(letter.Value))
			stop()
			return nil
		},
	}, mux)
	if err != nil {
		panic(err)
	}
	fmt.Println(w.Run(ctx))
	// Output:
	// attempt 1: the server is down
	// attempt 2: snoozed for 10ms
	// attempt 2: the server is still down
	// exhausted "ada@example.com"
	// <nil>
}

func ExampleConfigFromEnv() {
	for name, value := range map[string]string{"REPORTS_BROKERS": "localhost:9092", "REPORTS_CONCURRENCY": "many"} {
		_ = os.Setenv(name, value)
		defer os.Unsetenv(name)
	}
	_, err := worker.ConfigFromEnv(worker.WithEnvPrefix("REPORTS_"))
	fmt.Println(err)
	// Output:
	// shareq: bad configuration:
	// REPORTS_CONCURRENCY: "many" is not a whole number
	// REPORTS_QUEUE: is not set; give the topic that holds the jobs, or several in REPORTS_QUEUES
}

func ExampleWorker_Readiness() {
	mux, registry := shareq.NewMux(), prometheus.NewRegistry()
	shareq.NewTask[string]("email.send").Handle(mux, func(context.Context, shareq.Job[string]) error { return nil })
	w, err := worker.New(worker.Config{Brokers: []string{"localhost:9092"}, Queue: "mail", Metrics: registry}, mux)
	if err != nil {
		panic(err)
	}
	routes := http.NewServeMux()
	routes.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.Handle("/livez", w.Liveness())
	routes.Handle("/readyz", w.Readiness())

	// Until it runs, a worker is alive but not ready.
	for _, path := range []string{"/metrics", "/livez", "/readyz"} {
		response := httptest.NewRecorder()
		routes.ServeHTTP(response, httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil))
		fmt.Println(path, response.Code)
	}
	// Output:
	// /metrics 200
	// /livez 200
	// /readyz 503
}

// Another team's topic is worked as it is, with the right to read and no other.
func Example_existingTopic() {
	broker := kfake.MustCluster(kfake.SeedTopics(1, "orders")) // in place of your cluster
	defer broker.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	theirs, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...))
	if err != nil {
		panic(err)
	}
	defer theirs.Close()
	if err := theirs.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte(`{"cents":950}`)}).FirstErr(); err != nil {
		panic(err)
	}

	type order struct{ Cents int }
	mux := shareq.NewMux()
	shareq.NewTask[order](shareq.NoKind).Handle(mux, func(_ context.Context, job shareq.Job[order]) error {
		fmt.Println(job.ID, job.Args.Cents)
		stop()
		return nil
	})
	w, err := worker.New(worker.Config{
		Brokers: broker.ListenAddrs(), Queue: "orders", Group: "billing", DisableTimers: true, Logger: slog.New(slog.DiscardHandler),
	}, mux)
	if err != nil {
		panic(err)
	}
	fmt.Println(w.Run(ctx))
	// Output:
	// orders/0/0 950
	// <nil>
}
