package claim

import "errors"

var errNoTimers = errors.New("a worker without timers has nowhere to store it; turn off DisableTimers (SHAREQ_DISABLE_TIMERS)")

// checkpoints is the callers who wait for a lease to have their checkpoint, by how far it has come.
type checkpoints struct {
	unsent, sent, written []waiter

	stored string // the last that is known to fit
}

// waiter is one of those callers, or a decision that is to be stored in the same way.
type waiter struct {
	done         func(error)
	isCheckpoint bool
}

// Checkpoint puts data in every later record of a running job, and first in its lease. It
// calls done, which must not block, once a crash could bring the job back only with it.
func (c *Claim) Checkpoint(data string, done func(error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.m.cfg.Policy.Timers {
		done(errNoTimers)
		return
	}
	if c.lease == nil {
		c.beginLease()
	}
	if c.lease.stopped != nil {
		done(c.lease.stopped)
		return
	}
	if data != c.Job.Checkpoint { // a job that gets on is not what has been killing processes
		c.Facts.Suspicion, c.Facts.SuspectLimit = 0, 0
		callOnce(&c.OnLeave)
	}
	c.Job.Checkpoint = data
	c.lease.checkpoints.unsent = append(c.lease.checkpoints.unsent, waiter{done: done, isCheckpoint: true})
	c.extendLease()
}

// LastCheckpoint returns the job's checkpoint, or "".
func (c *Claim) LastCheckpoint() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Job.Checkpoint
}

// confirmCheckpoints waits for the ACCEPT, before which a crash would bring back the record too.
func (c *Claim) confirmCheckpoints() {
	if l := c.lease; l.replaced {
		for _, w := range l.checkpoints.written {
			if w.isCheckpoint {
				c.m.cfg.Events.Checkpointed()
			}
		}
		answer(&l.checkpoints.written, nil)
	}
}

// send notes a write of the lease, which carries the newest checkpoint and so serves all that wait.
func (p *checkpoints) send() { p.sent, p.unsent = append(p.sent, p.unsent...), nil }

func (p *checkpoints) write(data string) {
	p.written, p.sent, p.stored = append(p.written, p.sent...), nil, data
}

func answer(waiting *[]waiter, err error) {
	for _, w := range *waiting {
		w.done(err)
	}
	*waiting = nil
}
