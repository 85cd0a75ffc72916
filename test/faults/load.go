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
	"github.com/shareq-go/shareq/test/workload"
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
	tasks     workload.Tasks
	families  workload.Families    // which the jobs that flow have in turn
	draw      func() workload.Plan // of the next job that flows

	steps func(job uint32) workload.Steps

	bystanders int  // for each other job that flows
	hasTenants bool // and priorities and costs

	sent     atomic.Uint32
	numbered [workload.FamilyCount]atomic.Uint32
	pending  sync.WaitGroup
}

// number returns the last of so many new job numbers.
func (l *load) number(of workload.Family, jobs uint32) uint32 {
	if of != workload.RolledBack {
		l.sent.Add(jobs)
	}
	return uint32(of)<<workload.FamilyShift | l.numbered[of].Add(jobs)
}

// assign gives a plan its number, in the family if that can have it.
func (l *load) assign(p workload.Plan, to workload.Family) workload.Plan {
	if to == workload.Gathered && (p.Behaviour == workload.Slow || p.Behaviour == workload.Long || p.Behaviour == workload.Resuming) {
		to = workload.Ordinary // or it would hold up the rest of its call
	}
	if p.Job = l.number(to, 1); p.Behaviour == workload.Unwanted && !workload.MayCancel(p.Job) {
		p.Behaviour, p.Duration = workload.Quick, 0
	}
	p.Steps = l.steps(p.Job)
	if l.hasTenants && workload.IsLimited(p.Job) {
		p.Cost = workload.CostOf(p.Job)
	}
	return p
}

func (l *load) send(ctx context.Context, p workload.Plan) error {
	e, opts := l.describe(p)
	queue := l.queue
	if l.urgent != nil && workload.IsUrgent(p.Job) {
		queue = l.urgent
	}
	record, _, err := l.tasks.For(p).Record(ctx, queue, p, opts...)
	if err != nil {
		return err
	}
	l.pending.Add(1)
	l.client.Produce(ctx, record, func(record *kgo.Record, err error) {
		defer l.pending.Done()
		if e.Partition = int16(record.Partition); err == nil {
			l.ledger.record(e)
		}
		if p.Steps&workload.IsSignalled != 0 {
			l.pending.Go(func() { l.signal(ctx, p.Job) })
		}
		if p.Behaviour == workload.Unwanted {
			l.pending.Go(func() { l.cancel(ctx, p.Job) })
		}
	})
	return nil
}

// describe returns a job's entry for the ledger, and its options, of which the first is its id.
func (l *load) describe(p workload.Plan) (workload.Event, []shareq.EnqueueOption) {
	e := workload.Event{Type: workload.Enqueued, Job: p.Job, Behaviour: p.Behaviour}
	opts := []shareq.EnqueueOption{shareq.ID(strconv.Itoa(int(p.Job)))}
	if l.inspector != nil && workload.IsPausedTenants(p.Job) {
		opts = append(opts, shareq.Header(tenantHeader, pausedTenant))
	}
	if l.hasTenants {
		opts = append(opts, workload.TenantOptions(p.Job, true)...)
	}
	if p.Behaviour == workload.Delayed || p.Behaviour == workload.Unwanted {
		due := time.Now().Add(p.Duration).Truncate(time.Millisecond)
		e.Value, opts = due.UnixNano(), append(opts, shareq.At(due))
	}
	if workload.FamilyOf(p.Job) == workload.Ordered {
		opts = append(opts, shareq.Key(workload.LimitKey(p)))
	}
	return e, opts
}

func (l *load) burst(ctx context.Context, jobs int, draw func() workload.Plan) error {
	transactions := map[workload.Family][]workload.Plan{}
	for i := range jobs {
		of := l.families[i%len(l.families)]
		if p := l.assign(draw(), of); of >= workload.Committed {
			transactions[of] = append(transactions[of], p)
		} else if err := l.send(ctx, p); err != nil {
			return err
		}
	}
	for range jobs * l.bystanders {
		if err := l.send(ctx, l.assign(draw(), workload.Bystander)); err != nil {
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
