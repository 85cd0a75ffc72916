package slots

import (
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// each visits the queue's running jobs, none of which can leave its slot meanwhile.
func (x *Executor) each(visit func(*slot)) {
	look := func(s *slot) {
		if !s.isTaken.Load() {
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.isTaken.Load() && s.executor == x {
			visit(s)
		}
	}
	for i := range x.cfg.Slots.all {
		look(&x.cfg.Slots.all[i])
	}
	for _, m := range x.members.list() {
		look(&m.slot)
	}
}

// Check cancels the running jobs that are lost, and reports those that are slow. behind says how far a job's
// partition has come. It returns the ages of the youngest and the oldest, or 0 and 0 with found false.
func (x *Executor) Check(now time.Time, behind func(*claim.Claim, time.Duration) int64) (youngest, oldest time.Duration, found bool) {
	var lost, newlyStuck []slog.Value // logged afterwards, so that no slot waits for a logger
	stuck := 0
	for i := range x.cfg.Slots.all { // a slow job must not hide the quick ones before it
		x.cfg.Slots.all[i].counts.Flush()
	}
	x.each(func(s *slot) {
		age := x.noteSeen(s, now)
		if !found || age < youngest {
			youngest = age
		}
		oldest, found = max(oldest, age), true
		if age == 0 && s.claim == nil { // most plain jobs end before the next look
			return
		}
		c := s.ownClaim()
		if isStuck, isNews := s.run.checkStuck(now); isStuck && !s.parked.Load() {
			if stuck++; isNews {
				newlyStuck = append(newlyStuck, c.LogValue())
			}
		}
		owned, leased := c.Owned(now)
		switch {
		case !owned && s.run.interrupt(shareq.ErrLockLost):
			lost = append(lost, c.LogValue())
			if leased {
				x.cfg.Metrics.LeaseLost()
			}
		case owned && !leased && x.cfg.Policy.Timers && !isGivenUp(s.run.Interruption()):
			c.Step(policy.Event{Kind: policy.StillBusy, Now: now, Age: age, Behind: behind(c, age)})
		}
	})
	x.SetStuck(stuck)
	for _, job := range lost {
		x.cfg.Log.Warn("lost the lock on a running job, which is cancelled and will start again", "job", job)
	}
	for _, job := range newlyStuck {
		x.cfg.Log.Error("a handler ignores its context and keeps its slot", "job", job)
	}
	return youngest, oldest, found
}

func isGivenUp(interruption error) bool {
	return errors.Is(interruption, shareq.ErrLockLost) || errors.Is(interruption, shareq.ErrShutdown)
}

// noteSeen returns how long ago a job was first seen. One that ends before it is seen twice needs only its last writes.
func (x *Executor) noteSeen(s *slot, now time.Time) (age time.Duration) {
	if s.seenAt.IsZero() {
		s.seenAt = now
		x.stopIfCancelled(s) // its mark may have come as it started
		return 0
	}
	c := s.ownClaim()
	c.ReportProgress(now)
	c.ReportStart(now)
	if s.member == nil { // a bulk handler's call may be yet to come
		c.ReturnRates()
	}
	return now.Sub(s.seenAt)
}

// Stuck returns how many of the queue's handlers are long overdue.
func (x *Executor) Stuck() int { return int(x.stuck.Load()) }

// SetStuck is for a queue that has stopped, whose handlers no longer count.
func (x *Executor) SetStuck(slots int) {
	x.cfg.Slots.stuck.Add(int64(slots) - x.stuck.Swap(int64(slots)))
}

// StopCancelled interrupts the jobs that the orders cancel.
func (x *Executor) StopCancelled() { x.each(x.stopIfCancelled) }

func (x *Executor) stopIfCancelled(s *slot) {
	if s.isPlain() {
		return
	}
	if cancelled, _ := x.cfg.Orders.Check(&s.ownClaim().Job); cancelled {
		s.run.interrupt(shareq.ErrCancelled)
	}
}

// Running returns the queue's running jobs, the longest running first.
func (x *Executor) Running() (jobs []control.Running) {
	x.each(func(s *slot) {
		c := s.ownClaim()
		job := control.Running{ID: c.Job.ID, Kind: c.Job.Kind, Attempt: c.Facts.Attempt(), StartedAt: s.startedAt.UTC()}
		job.Done, job.Total = c.Progress()
		jobs = append(jobs, job)
	})
	slices.SortFunc(jobs, func(a, b control.Running) int { return a.StartedAt.Compare(b.StartedAt) })
	return jobs
}

// Members returns how many jobs of bulk handlers have started and not ended.
func (x *Executor) Members() int { return x.members.count() }

// Drain starts no more jobs, and lets those that have gathered have their calls.
func (x *Executor) Drain() {
	x.draining.Store(true)
	x.gatherer.Drain()
}

// Interrupt ends the context of every running job, because the worker is stopping.
func (x *Executor) Interrupt() {
	x.each(func(s *slot) { s.run.interrupt(shareq.ErrShutdown) })
}

// Abandon passes on the jobs whose handlers are still running.
func (x *Executor) Abandon() {
	var outlived []*claim.Claim
	x.each(func(s *slot) {
		s.isTaken.Store(false)
		outlived = append(outlived, s.ownClaim())
	})
	for _, c := range outlived {
		x.cfg.Log.Error("a handler ignores its context and outlives the worker; its job will start again", "job", c)
		c.Step(policy.Event{Kind: policy.Outlived, Now: time.Now()})
	}
}
