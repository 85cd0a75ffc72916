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
	database  *database
	ledger    ledger
	tasks     tasks
	families  families    // which the jobs that flow have in turn
	draw      func() plan // of the next job that flows

	bystanders int // for each other job that flows

	sent     atomic.Uint32
	numbered [familyCount]atomic.Uint32
	pending  sync.WaitGroup
}

// number returns the last of so many new job numbers.
func (l *load) number(of family, jobs uint32) uint32 {
	if of != rolledBack {
		l.sent.Add(jobs)
	}
	return uint32(of)<<familyShift | l.numbered[of].Add(jobs)
}

// isUrgent reports whether a job goes to the second queue, if there is one.
func isUrgent(job uint32) bool { return familyOf(job) <= gathered && job%3 == 1 }

// assign gives a plan its number, in the family if that can have it.
func (l *load) assign(p plan, to family) plan {
	if to == gathered && (p.Behaviour == slow || p.Behaviour == long || p.Behaviour == resuming) {
		to = ordinary // or it would hold up the rest of its call
	}
	if p.Job = l.number(to, 1); p.Behaviour == unwanted && !mayCancel(p.Job) {
		p.Behaviour, p.Duration = quick, 0
	}
	return p
}

func (l *load) send(ctx context.Context, p plan) error {
	e, opts := l.describe(p)
	queue := l.queue
	if l.urgent != nil && isUrgent(p.Job) {
		queue = l.urgent
	}
	record, _, err := l.tasks.of(p.Job).Record(ctx, queue, p, opts...)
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

// describe returns a job's entry for the ledger, and its options, of which the first is its id.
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
	if familyOf(p.Job) == ordered {
		opts = append(opts, shareq.Key(limitKey(p)))
	}
	return e, opts
}

func (l *load) burst(ctx context.Context, jobs int, draw func() plan) error {
	transactions := map[family][]plan{}
	for i := range jobs {
		of := l.families[i%len(l.families)]
		if p := l.assign(draw(), of); of >= committed {
			transactions[of] = append(transactions[of], p)
		} else if err := l.send(ctx, p); err != nil {
			return err
		}
	}
	for range jobs * l.bystanders {
		if err := l.send(ctx, l.assign(draw(), bystander)); err != nil {
			return err
		}
	}
	for _, plans := range transactions {
		if err := l.transact(ctx, plans); err != nil {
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
