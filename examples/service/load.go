package main

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker"
)

var tenants = []string{"acme", "globex", "initech"}

// load enqueues a round of jobs each second, until ctx ends.
func load(ctx context.Context, logger *slog.Logger, mail, reports worker.Config) error {
	kafka, err := kgo.NewClient(append(mail.KafkaOptions, kgo.SeedBrokers(mail.Brokers...))...)
	if err != nil {
		return err
	}
	defer kafka.Close()
	mailQueue, mailErr := shareq.NewQueue(kafka, mail.Queue)
	reportsQueue, reportsErr := shareq.NewQueue(kafka, reports.Queue)
	if err := errors.Join(mailErr, reportsErr); err != nil {
		return err
	}
	for round := 0; pause(ctx, time.Second) == nil; round++ {
		if err := enqueueRound(ctx, round, mailQueue, reportsQueue); err != nil && ctx.Err() == nil {
			logger.Warn("cannot enqueue", "error", err)
		}
	}
	return nil
}

// enqueueRound has some of everything: plain, delayed, bad and long jobs, and a burst over a tenant's limit.
func enqueueRound(ctx context.Context, round int, mail, reports *shareq.Queue) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	tenant := tenants[round%len(tenants)]
	count := 20
	if round%30 == 0 {
		count = 150
	}
	emails := make([]email, count)
	for i := range emails {
		emails[i] = email{Tenant: tenant, To: "ada@example.com"}
	}
	if round%5 == 0 {
		emails[0].To = "not an address"
	}
	pages := 1 + rand.N(20)
	if round%120 == 0 {
		pages = 900
	}
	_, plainErr := sendEmail.EnqueueMany(ctx, mail, emails)
	_, delayedErr := sendEmail.Enqueue(ctx, mail, email{Tenant: tenant, To: "grace@example.com"}, shareq.After(10*time.Second))
	_, reportErr := buildReport.Enqueue(ctx, reports, report{Tenant: tenant, Pages: pages})
	return errors.Join(plainErr, delayedErr, reportErr)
}
