package claim

import (
	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// callHook follows a letter that is written. It keeps the claim through the hook, so
// that a crash repeats the call.
func (c *Claim) callHook() {
	hook := c.m.cfg.CallHook
	if hook == nil {
		c.acknowledge(share.Reject)
		return
	}
	letter := shareq.DeadLetter{
		Message: c.Message(), Group: c.m.cfg.Policy.Group, Reason: c.pending.Reason, Error: wire.ClipError(c.pending.Message),
		FailedAt: c.Job.Written.FailedAt, Position: shareq.Position(c.Job.Written.At), PayloadAtSource: c.Facts.Unreadable,
	}
	letter.Attempt = c.pending.Attempts
	c.since = c.now()
	c.enter(callingHook)
	callOnce(&c.OnRescued)
	if c.lease != nil { // as it stands, it would have the job run again
		c.extendLease()
	}
	hook(c, letter, c.hookReturned)
}

func (c *Claim) hookReturned(failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !failed {
		c.acknowledge(share.Reject)
		return
	}
	if c.step(policy.Event{Kind: policy.HookFailed, Now: c.now(), Pending: &c.pending}) == policy.Continue {
		c.awaitHook()
	}
}

// awaitHook keeps the claim until the hook's next call, where no timer can stand in for it.
func (c *Claim) awaitHook() {
	c.enter(awaitingHook)
	if c.m.stopping.Load() { // read after the claim is among the watched, so that Stop cannot miss it
		c.leaveHook()
		return
	}
	c.hold = c.after(policy.LetterRetry, c.callHookAgain)
}

func (c *Claim) callHookAgain() {
	switch {
	case c.state != awaitingHook:
	case c.isLast() || c.owned(c.now()):
		c.callHook()
	default:
		c.forget()
	}
}

// leaveHook leaves the next call to the record's next delivery, because the worker is stopping.
func (c *Claim) leaveHook() {
	if c.isLast() && !c.settled {
		c.m.cfg.Log.Error("stopping on a job's last delivery, so HandleDeadLetter will not be called for it again", "job", c)
		c.acknowledge(share.Reject)
		return
	}
	c.forget()
}
