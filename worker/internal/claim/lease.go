package claim

import (
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// lease stands in for a lock, which would hold up the partition and dies with its
// connection. It is a timer that is pushed back for as long as the claim lasts.
type lease struct {
	key      string
	ends     time.Time // zero until the first write is confirmed
	next     *time.Timer
	writing  bool
	replaced bool  // the ACCEPT of the job's record has its answer
	stopped  error // why it is extended no more

	checkpoints checkpoints
}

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
	if now := time.Now(); c.m.stopping.Load() || !c.owned(now) {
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
	c.lease = &lease{key: timer.NewKey(), checkpoints: checkpoints{stored: c.Job.Checkpoint}}
	c.Facts.Leased = true
}

func (c *Claim) extendLease() {
	l := c.lease
	if l.stopped != nil || l.writing || c.m.closed.Load() { // Stop has ended every wait for a lease before Close
		return
	}
	l.cancelNext() // a checkpoint brings the write forward
	now := time.Now()
	if !c.owned(now) {
		c.leaseFailed(policy.Event{Kind: policy.Lost, Now: now})
		return
	}
	e := policy.Event{Kind: policy.LeaseDue, Now: now, Suspects: c.m.cfg.Suspects()}
	if c.Job.Written != nil {
		e.Pending = &c.pending
	}
	d := c.m.cfg.Policy.Step(&c.Facts, e)
	checkpoint := c.Job.Checkpoint
	l.writing = true
	l.checkpoints.send()
	c.m.cfg.Store.SetLease(c.timer(l.key, &d, c.Job.Permits), func(err error) {
		c.locked(func() { c.leaseWritten(now, checkpoint, err) })
	})
}

func (c *Claim) leaseWritten(sentAt time.Time, checkpoint string, err error) {
	l, term, now := c.lease, c.m.cfg.Policy.Lease, time.Now()
	pause := writePause
	l.writing = false
	switch {
	case l.stopped != nil:
		return
	case errors.Is(err, kerr.MessageTooLarge) && checkpoint != l.checkpoints.stored:
		// The job goes on without the checkpoint, which would also keep its retries from being written.
		if len(l.checkpoints.unsent) == 0 {
			c.Job.Checkpoint = l.checkpoints.stored
		}
		answer(&l.checkpoints.sent, err)
		pause = 0
	case errors.Is(err, kerr.MessageTooLarge):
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
	l.next = time.AfterFunc(pause, func() { c.locked(c.extendLease) })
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
	if c.lease == nil {
		c.end()
		return
	}
	c.lease.stop(errLeaseEnded)
	c.enter(endingLease)
	c.deleteLease(time.Now().Add(c.m.cfg.Policy.Lease))
}

func (c *Claim) deleteLease(giveUp time.Time) {
	c.m.cfg.Store.DeleteLease(c.lease.key, func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil && time.Now().Before(giveUp) && !c.m.closed.Load() {
			time.AfterFunc(writePause, func() { c.locked(func() { c.deleteLease(giveUp) }) })
			return
		}
		if err != nil {
			c.m.cfg.Log.Warn("cannot end a job's lease, so the job may run again", "job", c, "error", err)
		}
		c.end()
	})
}
