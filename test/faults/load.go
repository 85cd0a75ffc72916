package main

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
)

const batchBytes = 16 << 10

// load enqueues jobs, and enters each in the ledger once Kafka has confirmed it.
type load struct {
	client    *kgo.Client
	queue     *shareq.Queue
	urgent    *shareq.Queue      // nil unless the script has two queues
	inspector *inspect.Inspector // nil unless the script is steered
	ledger    ledger
	gating    gating
	draw      func() plan // of the next job that flows

	sent    atomic.Uint32
	pending sync.WaitGroup
}

func (l *load) send(ctx context.Context, p plan) error {
	p.Job = l.sent.Add(1)
	e, opts := l.describe(p)
	kind, queue := l.route(p)
	record, _, err := kind.Record(ctx, queue, p, opts...)
	if err != nil {
		return err
	}
	l.pending.Add(1)
	l.client.Produce(ctx, record, func(record *kgo.Record, err error) {
		defer l.pending.Done()
		if e.Partition = int16(record.Partition); err == nil {
			l.ledger.record(e)
		}
		if p.Behaviour == unwanted {
			l.pending.Go(func() { l.cancel(ctx, p.Job) })
		}
	})
	return nil
}

// describe returns a job's entry for the ledger, and its options.
func (l *load) describe(p plan) (event, []shareq.EnqueueOption) {
	e := event{Type: enqueued, Job: p.Job, Behaviour: p.Behaviour}
	opts := []shareq.EnqueueOption{shareq.ID(strconv.Itoa(int(p.Job)))}
	if l.inspector != nil && isPausedTenants(p.Job) {
		opts = append(opts, shareq.Header(tenantHeader, pausedTenant))
	}
	if p.Behaviour == delayed || p.Behaviour == unwanted {
		due := time.Now().Add(p.Duration).Truncate(time.Millisecond)
		e.Value, opts = due.UnixNano(), append(opts, shareq.At(due))
	}
	if l.gating == ordered {
		opts = append(opts, shareq.Key(limitKey(p)))
	}
	return e, opts
}

func (l *load) burst(ctx context.Context, jobs int, draw func() plan) error {
	for range jobs {
		if err := l.send(ctx, draw()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// flow enqueues rate jobs a second until stop is closed.
func (l *load) flow(ctx context.Context, rate int, stop <-chan struct{}) error {
	began, sent := time.Now(), 0
	for tick := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-stop:
			return nil
		case <-tick:
		}
		due := int(time.Since(began).Seconds() * float64(rate))
		if err := l.burst(ctx, due-sent, l.draw); err != nil {
			return err
		}
		sent = due
	}
}
