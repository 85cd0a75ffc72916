package wait

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

var waitedForCancelled = rare.Mark("a unique job waits for a cancelled one to stop")

// reviewUnique goes by when jobs were enqueued, not by when they came to the gate.
func (gs *gates) reviewUnique(g *gate, r *round) (due *entry, more bool) {
	end := gs.keepLastEnd(g, r)
	for range turnSteps {
		if g.waiting.len() == 0 {
			return nil, false
		}
		e := g.waiting.front()
		holder, hasCancelled := g.holders()
		switch {
		case g.hasHeld(e.job):
			r.add(gs.deleteRepeat(g, e))
		case end != nil && e.job.Millis < end.at/1000: // in the end's own millisecond, it may have come after
			r.add(gs.skip(g, e, end, wire.VerdictDuplicate))
		case holder != nil && e.ref.Offset() < holder.checkedTo:
			r.add(gs.skip(g, e, holder, wire.VerdictDuplicate))
		case holder != nil:
			s := g.step(check, holder)
			s.at = r.end
			r.add(s)
			return nil, false
		case hasCancelled: // it may still be running
			waitedForCancelled.Reach()
			return nil, false
		default:
			return e, false
		}
	}
	return nil, true
}

// Checked ends a step that [Step.IsCheck]. The orders must have every cancellation that was confirmed before the step was
// decided: one that returned before a waiter was enqueued must count, however late the worker would have heard of it.
// raw is the step's record, or nil if that is gone or the orders cancel nothing.
func (m *Machine) Checked(s *Step, raw *kgo.Record) {
	m.unfinished--
	if s.action == checkAtHome {
		m.homes.checked(s, raw != nil && m.isCancelled(raw))
		return
	}
	if e := m.gates.holder(s.key); e != nil {
		e.holderCancelled = raw != nil && m.isCancelled(raw)
		e.checkedTo = max(e.checkedTo, s.at)
	}
	if g := m.gates.byID[s.key.Gate]; g != nil {
		m.gates.noteChange(g)
	}
}

// holders returns a holder that is not known to be cancelled, or nil; and whether one is.
func (g *gate) holders() (live *entry, hasCancelled bool) {
	for e := range g.held.all() {
		if e.state != ended && !e.holderCancelled {
			return e, false
		}
		hasCancelled = hasCancelled || e.state != ended
	}
	return nil, hasCancelled
}

// hasHeld reports whether a job holds the gate or has ended there, under another entry.
func (g *gate) hasHeld(job wire.Identity) bool {
	for e := range g.held.all() {
		if e.job == job {
			return true
		}
	}
	return false
}

// keepLastEnd deletes the ends that a newer job's end makes needless, and returns a copy of that one, or nil.
func (gs *gates) keepLastEnd(g *gate, r *round) (last *entry) {
	var earlier []entry
	for e := range g.held.all() {
		switch {
		case e.state != ended:
		case last == nil:
			last = new(*e)
		case e.job.Compare(last.job) >= 0:
			earlier, *last = append(earlier, *last), *e
		default: // a fault has repeated an older job
			earlier = append(earlier, *e)
		}
	}
	for i := range earlier {
		r.add(gs.delete(g, &earlier[i]))
	}
	return last
}
