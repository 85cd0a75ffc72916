package claim

import (
	"cmp"
	"errors"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// lease stands in for a lock, which would hold up the partition and dies with its
// connection. It is a timer that is pushed back for as long as the claim lasts. That of
// a job with steps is a record at its home instead, from its bid on.
type lease struct {
	key      string
	began    time.Time
	ends     time.Time // zero until the first write is confirmed
	next     Timer
	writing  bool
	replaced bool  // the ACCEPT of the job's record has its answer
	stopped  error // why it is extended no more

	checkpoints checkpoints
}

var leaseRanOut = rare.Mark("a lease runs out while its worker lives")

var errLeaseEnded = errors.New("the job's run has ended")

func (l *lease) confirmed() bool { return l != nil && !l.ends.IsZero() }

func (l *lease) stop(why error) {
	if l == nil {
		return
	}
	l.stopped = why
	l.cancelNext()
	answer(&l.checkpoints.written, why)
	answer(&l.checkpoints.sent, why)
	answer(&l.checkpoints.unsent, why)
}

func (l *lease) cancelNext() {
	if l.next != nil {
		l.next.Stop()
	}
}

// Lease takes an open claim on a suspect, and hands it to Config.Reopened once its lease
// has replaced its lock. So a crash while it runs is counted against it.
func (c *Claim) Lease() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enter(leasing)
	// A lease that began without the lock would only lapse, and count against the job.
	if now := c.now(); c.m.stopping.Load() || !c.owned(now) {
		c.step(policy.Event{Kind: policy.NotStarted, Now: now})
		return
	}
	c.takeLease()
}

func (c *Claim) takeLease() {
	c.beginLease()
	c.extendLease()
}

func (c *Claim) beginLease() {
	c.lease = &lease{key: wait.NewKey(), began: c.now(), checkpoints: checkpoints{stored: c.Job.Checkpoint}}
	c.Facts.Leased = true
}

func (c *Claim) extendLease() {
	l := c.lease
	if l.stopped != nil || l.writing {
		return
	}
	if c.m.closed.Load() { // Stop has ended every wait for a lease, but that of a decision which is to be stored
		answer(&l.checkpoints.unsent, errLeaseEnded)
		return
	}
	l.cancelNext() // a checkpoint brings the write forward
	now := c.now()
	if !c.owned(now) {
		c.leaseFailed(policy.Event{Kind: policy.Lost, Now: now})
		return
	}
	e := policy.Event{Kind: policy.LeaseDue, Now: now, Age: now.Sub(l.began), Suspects: c.m.cfg.Suspects()}
	if c.Job.Written != nil || (c.run != nil && c.run.Ending != nil) {
		e.Pending = &c.pending
	}
	d := c.m.cfg.Policy.Step(&c.Facts, e)
	checkpoint := c.Job.Checkpoint
	l.writing = true
	l.checkpoints.send()
	state := c.stateAt(now)
	written := func(err error) { c.leaseWritten(l, now, checkpoint, err) }
	if c.run != nil {
		c.write(plan.Runs, state.Lease(&d), written)
		return
	}
	c.write(plan.Leases, state.Timer(l.key, &d, c.Job.Permits), written)
}

func (c *Claim) leaseWritten(l *lease, sentAt time.Time, checkpoint string, err error) {
	term, now := c.m.cfg.Policy.Lease, c.now()
	pause := plan.Pause(1)
	l.writing = false
	switch {
	case l.stopped != nil:
		return
	case produce.TooLarge(err) && checkpoint != l.checkpoints.stored:
		// The job goes on without the checkpoint, which would also keep its retries from being written.
		if len(l.checkpoints.unsent) == 0 {
			c.Job.Checkpoint = l.checkpoints.stored
		}
		answer(&l.checkpoints.sent, err)
		pause = 0
	case produce.TooLarge(err):
		c.leaseFailed(policy.Event{Kind: policy.TooLarge, Now: now, Err: err})
		return
	case !c.owned(now):
		c.leaseFailed(policy.Event{Kind: policy.Lost, Now: now})
		return
	case err == nil:
		pause = sentAt.Add(term / 4).Sub(now)
		l.ends = sentAt.Add(term)
		l.checkpoints.write(checkpoint)
		c.replaceLock()
		if len(l.checkpoints.unsent) > 0 {
			pause = 0
		}
	}
	l.next = c.after(pause, c.extendLease)
}

// leaseFailed extends the lease no more. A running job goes on for as long as it is owned.
func (c *Claim) leaseFailed(e policy.Event) {
	c.lease.stop(cmp.Or(e.Err, shareq.ErrLockLost))
	if c.state == leasing {
		c.step(e)
	}
}

// replaceLock accepts the record, now that the lease is written. If the ACCEPT is lost
// the job may start elsewhere too, but the lease is all that is sure to remain.
func (c *Claim) replaceLock() {
	if c.settled {
		c.confirmCheckpoints()
		return
	}
	c.settled = true
	c.m.cfg.Events.Leased()
	c.lock.SettleThen(share.Accept, func(bool) {
		c.m.reopen(c, func() bool {
			c.lease.replaced = true
			c.confirmCheckpoints()
			return c.state == leasing
		})
	})
}

// endLease deletes the lease's timer, even one whose write was never confirmed, and ends the claim.
func (c *Claim) endLease() {
	switch {
	case c.lease == nil:
		c.end()
	case c.run != nil:
		c.writeLastOfLease(c.lastOfRun(&c.pending))
	default:
		c.writeLastOfLease(plan.Write{Target: plan.Leases, Record: wait.Deletion(c.lease.key)})
	}
}

// releaseLease ends a claim whose lease has run out. That lease counts a crash against the job, so the
// worker replaces it, to say that it lives. An owner that has fired the lease meanwhile deletes this one.
func (c *Claim) releaseLease() {
	if !c.lease.confirmed() || c.Job.Written != nil || c.m.closed.Load() {
		c.end()
		return
	}
	leaseRanOut.Reach()
	state := c.stateAt(c.now())
	d := c.m.cfg.Policy.Step(&c.Facts, policy.Event{Kind: policy.LeaseLapsed, Now: state.Now})
	if c.run != nil {
		c.writeLastOfLease(state.AfterLapse(&d))
		return
	}
	c.writeLastOfLease(plan.Write{Target: plan.Leases, Record: state.Timer(c.lease.key, &d, c.Job.Permits)})
}

func (c *Claim) writeLastOfLease(last plan.Write) {
	c.lease.stop(errLeaseEnded)
	c.enter(endingLease)
	c.tryLastOfLease(last, c.now().Add(wait.MaxLateness))
}

func (c *Claim) tryLastOfLease(last plan.Write, giveUp time.Time) {
	c.write(last.Target, last.Record, func(err error) {
		if produce.TooLarge(err) && last.Smaller != nil {
			c.tryLastOfLease(plan.Write{Target: last.Target, Record: last.Smaller}, giveUp)
			return
		}
		if err != nil && !produce.TooLarge(err) && c.now().Before(giveUp) && !c.m.closed.Load() {
			c.after(plan.Pause(1), func() { c.tryLastOfLease(last, giveUp) })
			return
		}
		if err != nil {
			c.m.cfg.Log.Warn("cannot end a job's lease, so the job may run again", "job", c, "error", err)
		}
		c.end()
	})
}

// write makes one try at a record that is no part of a plan. It calls done under the claim's lock.
func (c *Claim) write(target plan.Target, record plan.Record, done func(error)) {
	c.m.cfg.Store.Write(&plan.Write{Target: target, Record: record}, func(_ wire.Position, err error) {
		c.locked(func() { done(err) })
	})
}
