package runner

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/worker/internal/backlog"
	"github.com/shareq-go/shareq/worker/internal/intake"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

// priorityWait is about the fetched jobs that wait because a queue of a higher priority has
// the slots. They keep their locks, and so their place, while that keeps no other worker idle.
type priorityWait struct {
	lists   *intake.Lists
	queue   *pool.Queue[intake.Job]
	backlog *backlog.Meter

	wanted      idle.Signal
	holdsUp     atomic.Bool // at the last look, they may have kept another worker idle
	outrankedAt time.Time   // the monitor's
}

// patience returns how long a fetched job may wait for a slot.
func (p *priorityWait) patience(now time.Time) time.Duration {
	if p.lists.Ready() > 0 && p.queue.Outranked() {
		p.outrankedAt = now
	}
	if now.Sub(p.outrankedAt) > intake.PassOnAfter {
		p.holdsUp.Store(false)
		return intake.PassOnAfter
	}
	p.wanted.Send()
	if p.holdsUp.Load() {
		return intake.PassOnAfter
	}
	return policy.MaxHold // the figures cannot show a backlog that is all in the hands of busy workers
}

func (p *priorityWait) run(ctx context.Context) {
	for p.wanted.Await(ctx) {
		if !idle.Sleep(ctx, intake.PassOnAfter) {
			return
		}
		if waiting := p.lists.Ready(); waiting > 0 {
			look := p.backlog.Current()
			p.holdsUp.Store(look.Backlog == nil || look.Crowded || look.Queued+look.Retries <= int64(waiting+p.queue.Running()))
		}
	}
}
