package gate

import "github.com/shareq-go/shareq/internal/wire"

// decideUnique goes by when jobs were enqueued, not by when they came to the gate.
func (m *machine) decideUnique(g *gate, now int64) (more bool) {
	end := m.keepLastEnd(g)
	for range turnSteps {
		if g.waiting.len() == 0 {
			return false
		}
		e := g.waiting.front()
		holder, cancelled := g.holders()
		switch {
		case g.hasHeld(e.birth):
			m.delete(g, e)
		case end != nil && e.birth.millis < end.at/1000: // in the end's own millisecond, it may have come after
			m.dismiss(g, e, wire.VerdictDuplicate)
		case holder != nil && e.offset < holder.checkedTo:
			m.dismiss(g, e, e.birth.skipFor(holder.birth, wire.VerdictDuplicate))
		case holder != nil:
			s := g.step(check, holder)
			s.end = m.end
			m.queue(s)
			return false
		case cancelled: // it may still be running
			return false
		default:
			m.send(g, e, now)
		}
	}
	return true
}

// noteChecked takes the answer to a check.
func (m *machine) noteChecked(s step, cancelled bool) {
	if e := m.holder(s.key); e != nil {
		e.cancelled, e.checkedTo = cancelled, s.end
	}
	if g := m.gates[s.key.Gate]; g != nil {
		m.noteChange(g)
	}
}

// holders returns a holder that is not known to be cancelled, or nil; and whether one is.
func (g *gate) holders() (live *entry, cancelled bool) {
	for e := range g.held.all() {
		if e.state != ended && !e.cancelled {
			return e, false
		}
		cancelled = cancelled || e.state != ended
	}
	return nil, cancelled
}

// hasHeld reports whether a job holds the gate or has ended there, under another entry.
func (g *gate) hasHeld(job birth) bool {
	for e := range g.held.all() {
		if e.birth == job {
			return true
		}
	}
	return false
}

// keepLastEnd deletes the ends that a newer job's end makes needless, and returns that one's details, or nil.
func (m *machine) keepLastEnd(g *gate) *details {
	var last entry
	var earlier []entry
	for e := range g.held.all() {
		switch {
		case e.state != ended:
		case last.details == nil:
			last = *e
		case e.birth.compare(last.birth) >= 0:
			earlier, last = append(earlier, last), *e
		default: // a fault has repeated an older job
			earlier = append(earlier, *e)
		}
	}
	for i := range earlier {
		m.delete(g, &earlier[i])
	}
	return last.details
}
