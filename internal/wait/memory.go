package wait

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/rule"
)

var (
	endWasForgotten = rare.Mark("a gate forgets a job that has ended")
	endWasKept      = rare.Mark("a gate keeps an end for a verdict that is not written yet")
)

// memory is the jobs that have ended, and that unique rules, debounces, batches and orders must remember. An end counts
// until every job that was enqueued in its time has come to its gate, which can take as long as the backlog.
type memory struct {
	idle idleGates

	passed      int64      // every job that was enqueued before then has come to its gate
	earliestEnd int64      // nothing can be forgotten until passed has reached it
	expired     [][12]byte // the gates that have something to forget
}

// find returns a gate, or nil. Whoever gets one must call noteChange, which lets it become idle again.
func (gs *gates) find(id [12]byte) *gate {
	if g := gs.byID[id]; g != nil {
		return g
	}
	idle, ruleType, found := gs.idle.take(id)
	if !found {
		return nil
	}
	g := gs.newGate(id, rule.Rule{ID: rule.ID{Type: ruleType}}) // its next entry brings the numbers
	gs.addHeld(g, entry{wait: idle.wait, state: ended, ref: idle.ref, details: &details{job: idle.job, at: idle.at}})
	return g
}

// keepOnlyEnd takes a gate without waiters. It reports whether that has just one end, and is now among the idle.
func (gs *gates) keepOnlyEnd(g *gate) bool {
	end := g.held.front()
	isListed := g.batch != nil && gs.observes // with its counts
	if g.held.len() > 1 || end.state != ended || end.at <= gs.passed || g.rule.Type == rule.Rate || isListed {
		return false
	}
	gs.idle.add(idleGate{id: g.id, wait: end.wait, ref: end.ref, at: end.at, job: end.job}, g.rule.Type)
	return true
}

func (gs *gates) rememberUntil(at int64) { gs.earliestEnd = min(gs.earliestEnd, at) }

// CouldForget reports whether [Machine.NotePassed] would be of any use with that time.
func (m *Machine) CouldForget(enqueued time.Time) bool {
	return min(m.gates.earliestEnd, m.homes.ends.next(), cmp.Or(m.homes.firstExpiry, Never)) <= enqueued.UnixMicro()
}

// NotePassed takes the news that every job which was enqueued before a time has an entry, and that the machine has them all.
func (m *Machine) NotePassed(enqueued time.Time) {
	m.homes.passed = max(m.homes.passed, enqueued.UnixMicro())
	m.homes.expireSignals()
	gs := &m.gates
	if gs.passed = max(gs.passed, enqueued.UnixMicro()); gs.earliestEnd > gs.passed {
		return
	}
	gs.earliestEnd, gs.expired = Never, nil
	consider := func(id [12]byte, until int64) {
		if until <= gs.passed {
			gs.expired = append(gs.expired, id)
		} else {
			gs.rememberUntil(until)
		}
	}
	for idle := range gs.idle.all() {
		consider(idle.id, idle.at)
	}
	for id, g := range gs.byID {
		if g.batch.hasMembers() {
			consider(id, g.batch.forgetAt())
		}
		for e := range g.held.all() {
			if e.state == ended && g.rule.Type != rule.Rate {
				consider(id, e.at)
			}
		}
	}
	slices.SortFunc(gs.expired, func(a, b [12]byte) int { return bytes.Compare(a[:], b[:]) }) // so that a seed fixes a simulation
	gs.expired = slices.Compact(gs.expired)
}

// reviewExpired reports false if no gate has anything to forget.
func (gs *gates) reviewExpired(r *round) bool {
	if len(gs.expired) == 0 {
		gs.expired = nil
		return false
	}
	if g := gs.find(gs.expired[0]); g != nil {
		if g.rule.Type == rule.Ordered {
			gs.forgetOrderedEnds(g, r)
		}
		gs.review(g, r)
	}
	gs.expired = gs.expired[1:]
	return true
}

// forgetEnds keeps an end until the jobs that it may cover have been decided, and a batch's until its members are deleted.
// It leaves out an order's, of which there can be too many to look at in each review.
func (gs *gates) forgetEnds(g *gate, r *round) {
	keepsEnds := g.rule.Type == rule.Unique || g.rule.Type == rule.Debounce || g.batch != nil
	if g.waiting.len() > 0 || g.batch.hasMembers() || !keepsEnds {
		return
	}
	expired := gs.expiredEnds(g)
	if len(expired) > 0 && gs.dismissing[g.id] > 0 { // the next owner would find a duplicate's entry, and no reason to skip it
		endWasKept.Reach()
		gs.rememberUntil(gs.passed)
		return
	}
	for i := range expired {
		endWasForgotten.Reach()
		r.add(gs.delete(g, &expired[i]))
	}
}

// expiredEnds returns copies, which outlast a change of the gate.
func (gs *gates) expiredEnds(g *gate) (expired []entry) {
	for e := range g.held.all() {
		if e.state == ended && e.at <= gs.passed {
			expired = append(expired, *e)
		}
	}
	return expired
}
