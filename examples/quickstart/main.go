// Quickstart runs four jobs: one succeeds, one is retried, a slow one has its lock
// renewed, and one becomes a dead letter. It starts an embedded broker, unless
// SHAREQ_BROKERS names a cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker"
)

type email struct{ To string }

var sendEmail = shareq.NewTask[email]("email.send")

func send(_ context.Context, job shareq.Job[email]) error {
	switch to := job.Args.To; {
	case to == "nobody":
		return shareq.Permanent(errors.New("not an address"))
	case to == "flaky@example.com" && job.Attempt == 1:
		fmt.Printf("failed       %s on attempt 1, to be retried\n", to)
		return errors.New("the mail server is busy")
	case to == "slow@example.com":
		time.Sleep(4 * time.Second)
	}
	fmt.Printf("succeeded    %s on attempt %d\n", job.Args.To, job.Attempt)
	return nil
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	cfg, kafka, cleanUp, err := connect(ctx)
	if err != nil {
		return err
	}
	defer cleanUp()

	// Produce.
	queue, err := shareq.NewQueue(kafka, cfg.Queue)
	if err != nil {
		return err
	}
	emails := []email{{"ada@example.com"}, {"flaky@example.com"}, {"slow@example.com"}, {"nobody"}}
	if _, err := sendEmail.EnqueueMany(ctx, queue, emails); err != nil {
		return err
	}

	// Work, until each job has succeeded or is a dead letter.
	var unfinished sync.WaitGroup
	unfinished.Add(len(emails))
	go func() { unfinished.Wait(); stop() }()
	mux := shareq.NewMux()
	sendEmail.Handle(mux, func(ctx context.Context, job shareq.Job[email]) error {
		err := send(ctx, job)
		if err == nil {
			unfinished.Done()
		}
		return err
	})
	registry := prometheus.NewRegistry()
	cfg.Metrics = registry
	cfg.HandleDeadLetter = func(context.Context, shareq.DeadLetter) error {
		unfinished.Done()
		return nil
	}
	slog.SetLogLoggerLevel(slog.LevelError)
	w, err := worker.New(cfg, mux)
	if err != nil {
		return err
	}
	if err := w.Run(ctx); err != nil {
		return err
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errors.New("the jobs did not finish within a minute")
	}
	return report(kafka, cfg.DeadLetterTopic, registry)
}

func report(kafka *kgo.Client, deadLetterTopic string, registry *prometheus.Registry) error {
	families, err := registry.Gather()
	if err != nil {
		return err
	}
	for _, family := range families {
		for _, series := range family.Metric {
			for _, label := range series.Label {
				if family.GetName() == "shareq_acknowledgements_total" && label.GetValue() == "renew" {
					fmt.Printf("renewed      %.0f locks, with no help from the handlers\n", series.Counter.GetValue())
				}
			}
		}
	}
	for letter, err := range shareq.ReadDeadLetters(context.Background(), kafka, deadLetterTopic) {
		if err != nil {
			return err
		}
		fmt.Printf("dead letter  %s, %s: %s\n", letter.Value, letter.Reason, letter.Error)
	}
	return nil
}
