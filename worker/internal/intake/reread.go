package intake

import (
	"context"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

const rereadTimeout = 5 * time.Second

// rereads is the jobs whose hold has ended, and whose bytes were dropped meanwhile.
// Only a worker without timers has any.
type rereads struct {
	lists *Lists
	wake  idle.Signal

	mu     sync.Mutex
	claims []*claim.Claim
}

func (q *rereads) add(c *claim.Claim) {
	q.lists.cfg.Queue.Budget().Add(claim.WaitingBytes)
	q.lists.cfg.Queue.Expect(1) // so that the backlog does not take its room
	q.mu.Lock()
	q.claims = append(q.claims, c)
	q.mu.Unlock()
	q.wake.Send()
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

// run reads one job at a time from the log. Those that are left when ctx ends
// are released with their consumer's other locks.
func (q *rereads) run(ctx context.Context) {
	for ctx.Err() == nil {
		if c := q.next(); c != nil {
			q.reread(ctx, c)
			continue
		}
		q.wake.Await(ctx)
	}
}

func (q *rereads) reread(ctx context.Context, c *claim.Claim) {
	defer q.lists.cfg.Queue.Budget().Add(-claim.WaitingBytes)
	defer q.lists.cfg.Queue.Expect(-1)
	// Holds can fill the budget by themselves, so one job at a time may always go on.
	for q.lists.cfg.Queue.Budget().Free() <= 0 && q.lists.Ready() > 0 && ctx.Err() == nil {
		idle.Sleep(ctx, 10*time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(ctx, rereadTimeout)
	defer cancel()
	record, err := kafkalog.At(ctx, q.lists.cfg.Client, c.Lock().Position())
	if err != nil {
		if !q.lists.closed.Load() {
			q.lists.cfg.Log.Warn("cannot read a waiting job again, so it is released, which costs it an attempt", "job", c, "error", err)
		}
		c.Step(policy.Event{Kind: policy.Lost, Now: time.Now()})
		return
	}
	record = partlog.Clone(record) // or it would keep its batch alive
	c.Job.Key, c.Job.Value, c.Job.Headers, c.Emptied = record.Key, record.Value, record.Headers, false
	q.lists.Reopened(c)
}
