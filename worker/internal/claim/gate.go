package claim

import (
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// enterGate finds the job's key for its next gate, and then writes its entry. A key function is the user's
// code, which may take any time. Meanwhile the job has no slot, and gets a lease as a running one does.
func (c *Claim) enterGate() {
	next := c.nextRule()
	if c.pending.Reenters {
		next = &c.Rules[0]
	}
	place := policy.Place{Rule: next.Rule}
	switch {
	case next.Type == rule.Ordered:
		place.Key, place.QueuePartition = wait.OrderKey(&c.Job), wait.KeyPartition(&c.Job, c.m.cfg.QueuePartitions())
	case next.Type == rule.Batch:
		place.Key = c.Job.Batch.ID
	case next.Type == rule.Turn:
		place.Key = c.Job.Tenant()
	case next.NeedsValue():
		c.since = c.now()
		c.enter(findingKey)
		c.m.cfg.CallKey(next, c.Job.Value, c.Job.Seal(), c.keyFound)
		return
	}
	c.writeEntry(place)
}

func (c *Claim) keyFound(r *rule.Keyed, use rule.Use, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.state != findingKey: // the worker has stopped, and passed the job on
	case err != nil:
		c.step(policy.Event{Kind: policy.BadKey, Now: c.now(), Pending: &c.pending, Err: err})
	default:
		c.writeEntry(policy.Place{Rule: r.Rule, Key: use.Key, Cost: use.Cost})
	}
}

func (c *Claim) writeEntry(place policy.Place) {
	c.reportWait() // first, so that it cannot overtake what the next worker reports
	c.writeThenAcknowledge(place)
}

// AbandonKeys passes on the jobs whose key functions have not returned, because the worker is about to stop.
func (m *Manager) AbandonKeys() {
	for _, c := range m.watchedClaims() {
		c.locked(func() {
			if c.state == findingKey {
				m.cfg.Log.Error("a key function does not return, and outlives the worker; it will be called again", "job", c)
				c.step(policy.Event{Kind: policy.Outlived, Now: c.now()})
			}
		})
	}
}
