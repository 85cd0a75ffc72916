package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/worker"
)

func Example() {
	ctx := context.Background()
	broker := kfake.MustCluster(kfake.NumBrokers(1))
	defer broker.Close()

	in, err := inspect.New(inspect.Config{Brokers: broker.ListenAddrs(), Queue: "mail"})
	check(err)
	defer in.Close()
	steps, err := in.Setup(ctx, inspect.SetupOptions{Partitions: 4})
	check(err)
	for _, step := range steps {
		fmt.Println(step.Resource, step.Name)
	}
	fmt.Println(in.ACLs()[0])
	// Output:
	// topic mail
	// topic mail.dlq
	// topic mail.dlq.ledger
	// topic mail.retry
	// topic mail.timers
	// topic mail.shareq-control
	// topic mail.shareq-status
	// topic mail.shareq-gates
	// group mail
	// group mail.retry
	// {producer topic mail [Write]}
}

func ExampleInspector_Stats() {
	in, done := troubledQueue()
	defer done()

	stats, err := in.Stats(context.Background())
	check(err)
	fmt.Println(stats.WaitingTimers, "waiting,", stats.DeadLetters, "dead")
	// Output: 1 waiting, 1 dead
}

func ExampleInspector_Diagnose() {
	broker := kfake.MustCluster(kfake.NumBrokers(1))
	defer broker.Close()
	check(broker.CreateTopic("mail", 1, map[string]string{"cleanup.policy": "compact"}))
	in, err := inspect.New(inspect.Config{Brokers: broker.ListenAddrs(), Queue: "mail"})
	check(err)
	defer in.Close()

	findings, err := in.Diagnose(context.Background())
	check(err)
	for _, finding := range findings {
		if finding.Severity == inspect.SeverityFault {
			fmt.Printf("%s: %s\n", finding.Detail, finding.Remedy)
		}
	}
	// Output: cleanup.policy=compact removes jobs: set cleanup.policy=delete
}

func ExampleInspector_Replay() {
	ctx := context.Background()
	in, done := troubledQueue()
	defer done()

	recent := inspect.Filter{Kinds: []string{"email.send"}, Since: time.Now().Add(-time.Hour)}
	result, err := in.Replay(ctx, recent, inspect.ReplayOptions{PerSecond: 50})
	check(err)
	fmt.Println("replayed", result.Done)

	result, err = in.Purge(ctx, inspect.Filter{States: []inspect.JobState{inspect.JobReplayed}}, inspect.ChangeOptions{})
	check(err)
	fmt.Println("purged", result.Done)
	// Output:
	// replayed 1
	// purged 1
}

func ExampleInspector_Jobs() {
	in, done := troubledQueue()
	defer done()

	filter := inspect.Filter{States: []inspect.JobState{inspect.JobScheduled, inspect.JobDead}}
	for page := (inspect.Page{}); ; {
		jobs, next, err := in.Jobs(context.Background(), filter, page)
		check(err)
		for _, job := range jobs {
			fmt.Println(job.ID, job.State)
		}
		if page.Cursor = next; next == "" {
			break
		}
	}
	// Output:
	// reminder scheduled
	// welcome dead
}

func ExampleInspector_Cancel() {
	in, done := troubledQueue()
	defer done()

	ctx := inspect.WithUser(context.Background(), "ada")
	check(in.Cancel(ctx, inspect.Match{ID: "reminder"}))
	job, err := in.Job(ctx, "reminder")
	check(err)
	fmt.Println(job.State, "by", job.Events[0].By)
	// Output: cancelled by ada
}

func ExampleInspector_Health() {
	in, done := troubledQueue()
	defer done()

	health, err := in.Health(context.Background())
	check(err)
	for _, finding := range health.Findings {
		fmt.Println(finding.Harm+":", finding.Detail)
	}
	// Output: Jobs have died: 1 job failed for good in the last 15 minutes
}

func ExampleInspector_RunNow() {
	in, done := troubledQueue()
	defer done()

	result, err := in.RunNow(context.Background(), inspect.Filter{Kinds: []string{"email.send"}}, inspect.ChangeOptions{})
	check(err)
	fmt.Println("due now:", result.Done)
	// Output: due now: 1
}

// troubledQueue returns a queue in which a worker has left a dead letter and a waiting job.
func troubledQueue() (in *inspect.Inspector, done func()) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	broker := kfake.MustCluster(kfake.NumBrokers(1))
	in, err := inspect.New(inspect.Config{Brokers: broker.ListenAddrs(), Queue: "mail"})
	check(err)
	_, err = in.Setup(ctx, inspect.SetupOptions{Partitions: 1})
	check(err)

	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...))
	check(err)
	defer client.Close()
	queue, err := shareq.NewQueue(client, "mail")
	check(err)
	send := shareq.NewTask[string]("email.send")
	_, err = send.Enqueue(ctx, queue, "ada@example.com", shareq.ID("reminder"), shareq.After(time.Hour))
	check(err)
	_, err = send.Enqueue(ctx, queue, "nobody", shareq.ID("welcome"))
	check(err)

	mux := shareq.NewMux()
	send.Handle(mux, func(context.Context, shareq.Job[string]) error { return shareq.Permanent(errors.New("bad address")) })
	w, err := worker.New(worker.Config{
		Brokers: broker.ListenAddrs(), Queue: "mail", DeadLetterTopic: "mail.dlq", Logger: slog.New(slog.DiscardHandler),
		HandleDeadLetter: func(context.Context, shareq.DeadLetter) error {
			stop()
			return nil
		},
	}, mux)
	check(err)
	check(w.Run(ctx))
	return in, func() {
		in.Close()
		broker.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
