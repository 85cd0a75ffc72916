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

// load enqueues a round of jobs each second, until ctx ends. Mail goes to the first queue, and reports to the second.
func load(ctx context.Context, logger *slog.Logger, cfg worker.Config) error {
	if len(cfg.Queues) != 2 {
		return errors.New("SHAREQ_QUEUES must name two queues, for mail and for reports")
	}
	kafka, err := kgo.NewClient(append(cfg.KafkaOptions, kgo.SeedBrokers(cfg.Brokers...))...)
	if err != nil {
		return err
	}
	defer kafka.Close()
	mailQueue, mailErr := shareq.NewQueue(kafka, cfg.Queues[0].Name)
	reportsQueue, reportsErr := shareq.NewQueue(kafka, cfg.Queues[1].Name)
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

// enqueueRound has some of everything: plain, delayed, bulk, bad and long jobs, one with steps, and a burst over a tenant's limit.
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
	ids, plainErr := sendEmail.EnqueueMany(ctx, mail, emails)
	followUps := []shareq.Spec{sendEmail.Spec(email{Tenant: tenant, To: "grace@example.com"}, shareq.After(10*time.Second)), welcome.Spec(email{Tenant: tenant, To: "linus@example.com"})}
	for _, id := range ids {
		followUps = append(followUps, recordOpening.Spec(opening{MailID: id}, shareq.ID(id+"/opened")))
	}
	_, followUpErr := mail.Send(ctx, followUps...)
	_, reportErr := buildReport.Enqueue(ctx, reports, report{Tenant: tenant, Pages: pages})
	return errors.Join(plainErr, followUpErr, reportErr)
}
