package gate

import "github.com/shareq-go/shareq/internal/wire"

// decideDebounce leaves two waiters at most: the newest, and the first. The first stays
// until the newest is sent, so that the next owner also knows when the wait began.
func (m *machine) decideDebounce(g *gate, now int64) (more bool) {
	m.keepLastEnd(g)
	var first, newest *entry
	waiters := g.firstWaiters()
	more = len(waiters) < g.waiting.len()
	for i := range waiters {
		switch e := &waiters[i]; {
		case g.hasHeld(e.birth), newest != nil && e.birth == newest.birth:
			m.delete(g, e)
		case g.heldNewer(e.birth) != nil:
			m.replace(g, e, g.heldNewer(e.birth))
		case newest != nil && e.birth.compare(newest.birth) < 0:
			m.replace(g, e, newest)
		case first == nil:
			first, newest = e, e
		case first == newest:
			newest = e
		default:
			m.replace(g, newest, e)
			newest = e
		}
	}
	if holder, cancelled := g.holders(); more || newest == nil || holder != nil || cancelled {
		return more
	}
	due := min(newest.at+g.rule.Period.Microseconds(), first.at+g.rule.Most.Microseconds())
	if due > now {
		if g.alarmAt <= now || due < g.alarmAt { // or else an earlier alarm leads here again
			g.alarmAt = due
			m.alarms.set(due, wire.EntryKey{Gate: g.id})
		}
		return false
	}
	m.send(g, newest, now)
	if first != newest {
		m.replace(g, first, newest)
	}
	return false
}

func (m *machine) replace(g *gate, e, newer *entry) {
	if newer.state == ended { // its batch, if any, may have been forgotten since
		m.dismiss(g, e, wire.VerdictReplaced)
	} else {
		m.dismiss(g, e, e.birth.skipFor(newer.birth, wire.VerdictReplaced))
	}
}

// dismissOlder keeps a job that was replaced from running in place of a cancelled one.
func (m *machine) dismissOlder(g *gate, cancelled *entry) {
	for _, e := range g.firstWaiters() {
		if !e.cancelled && e.birth.compare(cancelled.birth) < 0 {
			m.dismiss(g, &e, wire.VerdictReplaced)
		}
	}
}

// firstWaiters returns copies of as many as one turn may decide about.
func (g *gate) firstWaiters() (waiters []entry) {
	for e := range g.waiting.all() {
		if waiters = append(waiters, *e); len(waiters) == turnSteps {
			break
		}
	}
	return waiters
}

func (g *gate) heldNewer(job birth) *entry {
	for e := range g.held.all() {
		if e.birth.compare(job) > 0 {
			return e
		}
	}
	return nil
}
