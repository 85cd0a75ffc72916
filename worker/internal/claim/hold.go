package claim

import (
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// holdUntilDue keeps the lock, and no slot, until the pending decision's time.
func (c *Claim) holdUntilDue() {
	// Without timers nothing else can keep waiting jobs from filling the budget. The next
	// delivery brings the bytes again, or else the caller reads them from the log.
	bytes := c.Bytes()
	tooLarge := bytes > claimBytes && !c.m.mayHold(bytes)
	if !c.m.cfg.Policy.Timers && (tooLarge || c.pending.Action == policy.HoldThenRelease) {
		c.Job.Key, c.Job.Value, c.Job.Headers, c.Emptied = nil, nil, nil, true
	}
	c.enter(holding)
	if c.m.stopping.Load() { // read after the claim is among the watched, so that Stop cannot miss it
		c.step(policy.Event{Kind: policy.HoldCut, Now: c.now(), Pending: &c.pending})
		return
	}
	c.hold = c.m.cfg.Clock.AfterFunc(c.pending.Due.Sub(c.now()), func() { c.m.reopen(c, c.endHold) })
}

func (c *Claim) endHold() (reopens bool) {
	switch {
	case c.state != holding:
		return false
	case c.pending.Action == policy.HoldThenRelease:
		c.acknowledge(share.Release)
		return false
	}
	c.Facts.Due = c.pending.Due
	return true
}
