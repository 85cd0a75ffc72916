package runner

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/worker/internal/policy"
)

// rivalry is about the fetched jobs that wait because a queue of a higher priority has
// the slots. They keep their locks, and so their place, while that keeps no other worker idle.
type rivalry struct {
	wanted      signal
	holdsUp     atomic.Bool // at the last look, they may have kept another worker idle
	outrankedAt time.Time   // the monitor's
}

// readyPatience returns how long a fetched job may wait for a slot.
func (r *Runner) readyPatience(now time.Time) time.Duration {
	v := &r.rivalry
	if r.readyList.Len() > 0 && r.queue.Outranked() {
		v.outrankedAt = now
	}
	if now.Sub(v.outrankedAt) > passOnAfter {
		v.holdsUp.Store(false)
		return passOnAfter
	}
	v.wanted.send()
	if v.holdsUp.Load() {
		return passOnAfter
	}
	return policy.MaxHold // the figures cannot show a backlog that is all in the hands of busy workers
}

func (r *Runner) watchRivalry(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.rivalry.wanted:
		}
		if !sleep(ctx, passOnAfter) {
			return
		}
		if waiting := r.readyList.Len(); waiting > 0 {
			look := r.backlog.current()
			r.rivalry.holdsUp.Store(look.Backlog == nil || look.crowded || look.Queued+look.Retries <= int64(waiting+r.queue.Running()))
		}
	}
}
