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
	// Output: topic "mail" does not exist: create it, for example with `shareq setup`
}

func ExampleInspector_Replay() {
	ctx := context.Background()
	in, done := troubledQueue()
	defer done()

	recent := inspect.Filter{Kinds: []string{"email.send"}, Since: time.Now().Add(-time.Hour)}
	for letter, err := range in.DeadLetters(ctx, recent) {
		check(err)
		fmt.Println(letter.ID, letter.Reason)
	}
	result, err := in.Replay(ctx, recent, inspect.ReplayOptions{PerSecond: 50})
	check(err)
	fmt.Println("replayed", result.Done)

	result, err = in.Purge(ctx, inspect.Filter{LetterState: inspect.LetterReplayed}, inspect.ChangeOptions{})
	check(err)
	fmt.Println("purged", result.Done)
	// Output:
	// welcome permanent
	// replayed 1
	// purged 1
}

func ExampleInspector_CancelTimers() {
	ctx := context.Background()
	in, done := troubledQueue()
	defer done()

	for timer, err := range in.Timers(ctx, inspect.Filter{}) {
		check(err)
		fmt.Println(timer.ID, timer.State)
	}
	result, err := in.CancelTimers(ctx, inspect.Filter{IDs: []string{"reminder"}}, inspect.ChangeOptions{})
	check(err)
	fmt.Println("cancelled", result.Done)
	// Output:
	// reminder waiting
	// cancelled 1
}

func ExampleInspector_RunTimersNow() {
	in, done := troubledQueue()
	defer done()

	result, err := in.RunTimersNow(context.Background(), inspect.Filter{Kinds: []string{"email.send"}}, inspect.ChangeOptions{})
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
