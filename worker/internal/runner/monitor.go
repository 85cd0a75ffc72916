package runner

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

const (
	busyTick = 10 * time.Millisecond  // while offsets may be flying past a young job
	holdTick = 50 * time.Millisecond  // between looks at the jobs that are held
	slowTick = 100 * time.Millisecond // while only old jobs run

	slowJob     = time.Second     // from here on the log's end counts, not only what we fetched
	passOnAfter = time.Second     // unstarted for this long, a job goes to another worker
	stepOutAt   = 5 * time.Second // full for this long, a worker gives up its partitions, since its peers may keep to their own
	stuckAfter  = 5 * time.Second // overdue for this long, a handler is reported

	passOnAtOnce = 64 // between looks at whether writes are congested
)

// monitor watches the queue's jobs until ctx ends: it cancels those that are lost, reports
// those that are slow or have waited too long, and sleeps while there are none.
func (r *Runner) monitor(ctx context.Context) {
	timer := time.NewTimer(busyTick)
	defer timer.Stop()
	last, roomAt := time.Now(), time.Now()
	var holdsCheckedAt time.Time
	for {
		now := time.Now()
		young, oldest := r.checkRunning(now)
		holding := now.Sub(holdsCheckedAt) < holdTick // not looked at, so there may be some
		if !holding {
			holdsCheckedAt, holding = now, r.claims.Check(now, r.behind)
		}
		r.handingOver.Lock()
		suspectsWait, alone := r.giveTurns(now)
		r.passOnWaiting(now)
		r.handingOver.Unlock()

		load, full := r.queue.Measure(now.Sub(last), r.scheduler.RoundTrip(), oldest)
		full = full || alone || r.claims.Unwritable()
		last = now
		if !full {
			roomAt = now
		}
		if load.Demand(r.budget.Free()) > 0 {
			r.scheduler.Wake()
		}
		r.setAbsent(now.Sub(roomAt) >= stepOutAt && !r.hasExpiring())

		nudged := r.nudge
		switch {
		case young || suspectsWait || load.Prefetch > 0:
			nudged = nil
			timer.Reset(busyTick)
		case holding:
			timer.Reset(holdTick)
		case load.Busy+load.Ready > 0 || full || r.bulks.hasMembers() || r.budget.Free() <= 0:
			timer.Reset(slowTick)
		default:
			timer.Stop()
		}
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-nudged:
			if load.Busy < load.Slots && !full {
				roomAt = time.Now()
			}
			sleep(ctx, busyTick)
		}
	}
}

// checkRunning reports whether some job is young, and the age of the oldest.
func (r *Runner) checkRunning(now time.Time) (young bool, oldest time.Duration) {
	var lost, newlyStuck []slog.Value // logged afterwards, so that no slot waits for a logger
	stuck := 0
	r.eachRunning(func(s *slot, c *claim.Claim) {
		if s.seenAt.IsZero() {
			s.seenAt = now
			r.stopIfCancelled(s, c) // its mark may have come as it started
		} else { // a job that ends within a tick needs only its last status
			c.ReportProgress(now)
			if s.member == nil { // a bulk handler's call may be yet to come
				c.ReturnRates()
			}
		}
		age := now.Sub(s.seenAt)
		young, oldest = young || age < slowJob, max(oldest, age)
		isStuck, isNews := s.run.checkStuck(now)
		if isStuck && !s.parked.Load() {
			stuck++
		}
		if isNews && !s.parked.Load() {
			newlyStuck = append(newlyStuck, c.LogValue())
		}
		switch owned, leased := c.Owned(now); {
		case !owned && s.run.interrupt(shareq.ErrLockLost):
			lost = append(lost, c.LogValue())
			if leased {
				r.metrics.LeaseLost()
			}
		case owned && !leased && r.policy.Timers && !errors.Is(s.run.Interruption(), shareq.ErrLockLost) && !errors.Is(s.run.Interruption(), shareq.ErrShutdown):
			c.Step(policy.Event{Kind: policy.StillBusy, Now: now, Age: age, Behind: r.behind(c, age)})
		}
	})
	r.setStuck(stuck)
	for _, job := range lost {
		r.cfg.Log.Warn("lost the lock on a running job, which is cancelled and will start again", "job", job)
	}
	for _, job := range newlyStuck {
		r.cfg.Log.Error("a handler ignores its context and keeps its slot", "job", job)
	}
	return young, oldest
}

// passOnWaiting gives up the jobs that have found no slot. During a rescue they wait
// for a write, and passing them on would add many more.
func (r *Runner) passOnWaiting(now time.Time) {
	if _, rescuing := r.intake.state(); rescuing || !r.policy.Timers {
		return
	}
	for list, patience := range map[*pool.List[Job]]time.Duration{r.suspectList: passOnAfter, r.readyList: r.readyPatience(now)} {
		for !r.claims.Congested() {
			items := list.TakeOldest(now.Add(-patience), passOnAtOnce)
			if len(items) == 0 {
				break
			}
			r.passOn(items)
		}
	}
}

func (r *Runner) setAbsent(absent bool) {
	for _, c := range r.consumers {
		c.SetAbsent(absent || r.draining.Load())
	}
}
