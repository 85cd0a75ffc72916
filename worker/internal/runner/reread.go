package runner

import (
	"context"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// rereads is the jobs whose hold has ended, and whose bytes were dropped meanwhile.
// Only a worker without timers has any.
type rereads struct {
	wake signal

	mu     sync.Mutex
	claims []*claim.Claim
}

func (r *Runner) addReread(c *claim.Claim) {
	r.budget.Add(readJobBytes)
	r.queue.Expect(1) // so that the backlog does not take its room
	r.rereads.mu.Lock()
	r.rereads.claims = append(r.rereads.claims, c)
	r.rereads.mu.Unlock()
	r.rereads.wake.send()
}

func (q *rereads) next() *claim.Claim {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.claims) == 0 {
		return nil
	}
	c := q.claims[0]
	q.claims[0], q.claims = nil, q.claims[1:]
	return c
}

// rereadJobs reads one job at a time from the log. Those that are left when ctx ends
// are released with their consumer's other locks.
func (r *Runner) rereadJobs(ctx context.Context) {
	for ctx.Err() == nil {
		if c := r.rereads.next(); c != nil {
			r.reread(ctx, c)
			continue
		}
		select {
		case <-ctx.Done():
		case <-r.rereads.wake:
		}
	}
}

func (r *Runner) reread(ctx context.Context, c *claim.Claim) {
	defer r.budget.Add(-readJobBytes)
	defer r.queue.Expect(-1)
	// Holds can fill the budget by themselves, so one job at a time may always go on.
	for r.budget.Free() <= 0 && r.readyList.Len() > 0 && ctx.Err() == nil {
		sleep(ctx, busyTick)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	record, err := kafkalog.At(ctx, r.store.client, c.Lock().Position())
	if err != nil {
		if !r.draining.Load() {
			r.cfg.Log.Warn("cannot read a waiting job again, so it is released, which costs it an attempt", "job", c, "error", err)
		}
		c.Step(policy.Event{Kind: policy.Lost, Now: time.Now()})
		return
	}
	record = partlog.Clone(record) // or it would keep its batch alive
	c.Job.Key, c.Job.Value, c.Job.Headers, c.Emptied = record.Key, record.Value, record.Headers, false
	r.reopened(c)
}
