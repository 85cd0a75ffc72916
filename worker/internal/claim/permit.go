package claim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// rateState is what has become of a job's rate permits.
type rateState uint8

const (
	ratesUnused    rateState = iota
	ratesUsed                // the run has started
	ratesReturning           // and the gates are being told
)

// nextRule returns the first rule whose permit the job lacks, or nil. A permit counts for its
// rule whatever its key, or a key function that has changed would send the job round for ever.
func (c *Claim) nextRule() *rule.Keyed {
	if c.Job.Batch.AwaitsMembers() {
		return &rule.Keyed{Rule: gate.BatchRule()}
	}
	for i := range c.Rules {
		if !slices.ContainsFunc(c.Job.Permits, func(p wire.Permit) bool { return p.Rule == c.Rules[i].ID }) {
			return &c.Rules[i]
		}
	}
	return nil
}

// enterGate keeps only the permits of earlier gates, so that no two jobs wait for each other's.
// A callback keeps none, since its members may need them.
func (c *Claim) enterGate() {
	next := c.nextRule()
	key, err := c.keyFor(next)
	if err != nil {
		c.step(policy.Event{Kind: policy.BadKey, Now: time.Now(), Pending: &c.pending, Err: err})
		return
	}
	kept := c.permitsWhere(func(p wire.Permit) bool { return next.Type != rule.Batch && p.Rule.Compare(next.ID) < 0 })
	c.reportWait() // first, so that it cannot overtake what the next worker reports
	c.enter(writing)
	(&write{Claim: c, kept: kept, entry: &gate.Entry{Rule: next.Rule, Key: key, Job: c.nextCopy(&c.pending, kept)}}).try()
}

func (c *Claim) keyFor(r *rule.Keyed) (key string, err error) {
	switch {
	case r.Type == rule.Ordered:
		return gate.OrderKey(&c.Job), nil
	case r.Type == rule.Batch:
		return c.Job.Batch.ID, nil
	case r.Key == nil:
		return "", nil
	}
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("the key function of %v panicked: %v", r.ID, panicked)
		}
	}()
	if key, err = r.Key(c.Job.Value); len(key) > rule.MaxKeyBytes {
		return "", fmt.Errorf("the key for %v is %d bytes long, over the limit of %d; return a hash of it", r.ID, len(key), rule.MaxKeyBytes)
	}
	return key, err
}

func (c *Claim) permitsWhere(holds func(wire.Permit) bool) (permits []wire.Permit) {
	for _, p := range c.Job.Permits {
		if holds(p) {
			permits = append(permits, p)
		}
	}
	return permits
}

// permitsKeptBy returns the permits that go with a timer or a copy. A job that is only passed on,
// or whose handler may still be running, keeps its turn.
func (c *Claim) permitsKeptBy(d *policy.Decision) []wire.Permit {
	keepsTurn := d.Action == policy.Requeue || d.Running || d.KeepsPermits
	return c.permitsWhere(func(p wire.Permit) bool { return p.Rule.Type.ForLife() || (keepsTurn && !c.isUsedRate(p)) })
}

func (c *Claim) isUsedRate(p wire.Permit) bool {
	return p.Rule.Type == rule.Rate && c.rates != ratesUnused
}

// ReturnRates begins the periods of a running job's rates, if that has not been done. Otherwise
// they begin as the run ends. The job's lease has each permit until its gate has it back.
func (c *Claim) ReturnRates() {
	if !c.Facts.HasPermits {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if used := c.permitsWhere(c.isUsedRate); c.rates == ratesUsed && len(used) > 0 {
		c.rates = ratesReturning
		c.giveBack(used, func(error) {
			time.AfterFunc(writePause, func() { c.locked(func() { c.rates = ratesUsed }) })
		}, func() {})
	}
}

// returnPermits calls then, under the claim's lock, once the job has no permits but those kept.
func (w *write) returnPermits(kept []wire.Permit, then func()) {
	if rest := w.permitsWhere(func(p wire.Permit) bool { return !slices.Contains(kept, p) }); len(rest) > 0 {
		w.giveBack(rest, w.retry, then)
	} else {
		then()
	}
}

// giveBack calls one of its functions, under the claim's lock, when all permits have their answer.
func (c *Claim) giveBack(permits []wire.Permit, failed func(error), done func()) {
	succeeded := c.state == writing && c.pending.Action == policy.Accept
	if succeeded && permits[0].Rule.Type.ForLife() { // a job that was enqueued in place of a cancelled one must run
		cancelled, _ := c.m.cfg.Orders.Check(&c.Job)
		succeeded = !cancelled
	}
	left, now := len(permits), time.Now()
	var firstErr error
	for _, p := range permits {
		r := gate.Return{Permit: p, Job: &c.Job}
		if c.isUsedRate(p) || (p.Rule.Type.ForLife() && succeeded) {
			r.UsedAt = now
		}
		c.m.cfg.Store.ReturnPermit(r, func(err error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if err == nil {
				c.Job.Permits = c.permitsWhere(func(other wire.Permit) bool { return other != p })
			}
			firstErr = cmp.Or(firstErr, err)
			if left--; left > 0 {
				return
			}
			if firstErr != nil {
				failed(firstErr)
			} else {
				done()
			}
		})
	}
}
