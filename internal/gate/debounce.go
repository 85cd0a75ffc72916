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
		case g.hasHeldNewer(e.birth), newest != nil && e.birth.compare(newest.birth) < 0:
			m.dismiss(g, e, wire.VerdictReplaced)
		case first == nil:
			first, newest = e, e
		case first == newest:
			newest = e
		default:
			m.dismiss(g, newest, wire.VerdictReplaced)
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
		m.dismiss(g, first, wire.VerdictReplaced)
	}
	return false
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

func (g *gate) hasHeldNewer(job birth) bool {
	for e := range g.held.all() {
		if e.birth.compare(job) > 0 {
			return true
		}
	}
	return false
}
