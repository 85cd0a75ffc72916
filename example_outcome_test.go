package shareq_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker"
)

// runJob enqueues one email, and works it until it has succeeded or is a dead letter.
func runJob(handle func(shareq.Job[Email]) error, opts ...shareq.EnqueueOption) {
	kafka, disconnect := connect()
	defer disconnect()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	must(SendEmail.Enqueue(ctx, must(shareq.NewQueue(kafka, "mail")), Email{To: "ada@example"}, opts...))

	mux := shareq.NewMux()
	SendEmail.Handle(mux, func(_ context.Context, job shareq.Job[Email]) error {
		err := handle(job)
		if err == nil {
			stop()
		}
		return err
	})
	w := must(worker.New(worker.Config{
		Brokers: kafka.OptValue(kgo.SeedBrokers).([]string), Queue: "mail", Logger: slog.New(slog.DiscardHandler),
		HandleDeadLetter: func(_ context.Context, letter shareq.DeadLetter) error {
			fmt.Println("dead letter:", letter.Reason)
			stop()
			return nil
		},
	}, mux))
	if err := w.Run(ctx); err != nil {
		fmt.Println(err)
	}
}

func ExamplePermanent() {
	runJob(func(job shareq.Job[Email]) error {
		fmt.Println("attempt", job.Attempt, "of", job.MaxAttempts)
		return shareq.Permanent(errors.New("bad address"))
	})
	// Output:
	// attempt 1 of 20
	// dead letter: permanent
}

func ExampleRetryAfter() {
	runJob(func(job shareq.Job[Email]) error {
		fmt.Println("attempt", job.Attempt)
		if job.Attempt == 1 {
			return shareq.RetryAfter(errors.New("429 Too Many Requests"), 50*time.Millisecond)
		}
		return nil
	})
	// Output:
	// attempt 1
	// attempt 2
}

func ExampleSnooze() {
	ready := make(chan bool, 2)
	ready <- false
	ready <- true
	runJob(func(job shareq.Job[Email]) error {
		fmt.Println("attempt", job.Attempt)
		if !<-ready {
			return shareq.Snooze(50 * time.Millisecond)
		}
		return nil
	})
	// Output:
	// attempt 1
	// attempt 1
}

func ExampleAt() {
	due := time.Now().Add(200 * time.Millisecond)
	runJob(func(shareq.Job[Email]) error {
		fmt.Println("early:", time.Now().Before(due))
		return nil
	}, shareq.At(due))
	// Output: early: false
}

// A deadline ends a job that would snooze for ever.
func ExampleDeadline() {
	runJob(func(shareq.Job[Email]) error {
		return shareq.Snooze(time.Minute)
	}, shareq.Deadline(time.Now().Add(200*time.Millisecond)))
	// Output: dead letter: expired
}

func ExampleOutcomeOf() {
	err := errors.New("mailbox full")
	fmt.Println(shareq.OutcomeOf(nil))
	fmt.Println(shareq.OutcomeOf(err))
	fmt.Println(shareq.OutcomeOf(shareq.RetryAfter(err, time.Hour)))
	fmt.Println(shareq.OutcomeOf(shareq.Snooze(time.Minute)))
	fmt.Println(shareq.OutcomeOf(fmt.Errorf("send: %w", shareq.Permanent(err))))
	// Output:
	// succeeded 0s
	// failed 0s
	// failed 1h0m0s
	// snoozed 1m0s
	// rejected 0s
}

func ExampleWithRetry() {
	policy := shareq.RetryPolicy{MaxAttempts: 5, Backoff: shareq.Exponential(time.Minute, time.Hour)}
	charge := shareq.NewTask[int]("card.charge", shareq.WithRetry(policy))

	fmt.Println(charge.Kind(), "first waits about", policy.Backoff(1, nil).Round(time.Minute))
	// Output: card.charge first waits about 1m0s
}
