package gate

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// roundSteps is about how many steps of each sort one call of decide returns, and
	// turnSteps how many of them are one gate's, so that a busy gate holds up no other.
	roundSteps = 1024
	turnSteps  = 128
)

type action uint8

const (
	send        action = iota // the job with its permit, and then report that with noteSent
	dismiss                   // send the job with a verdict, and then delete its entry
	check                     // whether the holder is cancelled, and report that with noteChecked
	deleteEntry               // an end that has expired, or a second entry of one job
	deleteMark
	deleteMember
	complete // send a batch's callback with its counts, and then replace its entry with an end
)

// step is something that an owner must do. Its machine counts on that, and does not repeat it.
type step struct {
	action  action
	blocks  uint16
	key     wire.EntryKey
	offset  int64
	rule    *rule.Rule // of a send
	verdict string     // of a dismiss
	done    *doneBatch // of a complete
	end     int64      // of a check: the machine's when it asked
}

func (g *gate) step(a action, e *entry) step {
	return step{action: a, key: g.keyOf(e), offset: e.offset, blocks: e.blocks, rule: g.rule}
}

// next returns when decide has something to do, in Unix microseconds.
func (m *machine) next() int64 {
	if m.changed.Len()+len(m.cancelled)+len(m.resends)+len(m.cleanups) > 0 || m.windows.next() <= m.passed {
		return 0
	}
	return m.alarms.next()
}

// decide returns what is to be done now. The machine must have all of the log but the last
// moment's records, or it would repeat what an earlier owner has done.
func (m *machine) decide(now int64) []step {
	m.resend()
	m.withinRound(func() bool { return len(m.cancelled) > 0 }, m.dismissCancelled)
	m.withinRound(func() bool { return m.alarms.next() <= now }, func() { m.ring(m.alarms.take()) })
	m.withinRound(func() bool { return m.changed.Len() > 0 }, func() { m.takeTurn(now) })
	// An end must stay until the jobs that it may cover have been decided.
	m.withinRound(func() bool { return m.changed.Len() == 0 && m.windows.next() <= m.passed }, func() { m.expire(m.windows.take()) })
	steps := slices.Concat(m.decided, slices.SortedFunc(maps.Values(m.cleanups), func(a, b step) int {
		return cmp.Or(bytes.Compare(a.key.Wait[:], b.key.Wait[:]), cmp.Compare(a.action, b.action))
	}))
	m.decided, m.cleanups = nil, nil
	return steps
}

func (m *machine) withinRound(more func() bool, do func()) {
	for most := len(m.decided) + roundSteps; len(m.decided) < most && more(); {
		do()
	}
}

func (m *machine) queue(s step) { m.decided = append(m.decided, s) }

// resend leaves out the jobs that the log has since shown to be sent again.
func (m *machine) resend() {
	for _, key := range m.resends {
		if e := m.holder(key); e != nil && e.state == sending {
			m.queue(m.gates[key.Gate].step(send, e))
		}
	}
	m.resends = nil
}

func (m *machine) ring(a alarm) {
	m.expire(a)
	if g := m.gates[a.key.Gate]; g != nil {
		m.noteChange(g)
	}
}

func (m *machine) expire(a alarm) {
	if g := m.gates[a.key.Gate]; g != nil && g.batch != nil {
		m.noteChange(g) // it may be abandoned
	}
	if e := m.held(a.key); e != nil && e.state == ended && e.at == a.at {
		g := m.gates[a.key.Gate]
		m.delete(g, e)
		m.dropIfEmpty(g)
	}
}

// takeTurn decides about the gate that changed longest ago.
func (m *machine) takeTurn(now int64) {
	g := m.changed.Remove(m.changed.Front()).(*gate)
	g.change = nil
	var more bool
	switch {
	case g.batch != nil:
		more = m.decideBatch(g, now)
	case g.rule.Type == rule.Unique && g.rule.Limit != unlimited:
		more = m.decideUnique(g, now)
	case g.rule.Type == rule.Debounce && g.rule.Limit != unlimited:
		more = m.decideDebounce(g, now)
	default:
		more = m.decideLimit(g, now)
	}
	if !m.dropIfEmpty(g) && more {
		m.noteChange(g)
	}
}

// decideLimit lets jobs through in the log's order, so two owners that overlap choose the same.
func (m *machine) decideLimit(g *gate, now int64) (more bool) {
	for range turnSteps {
		if g.waiting.len() == 0 || g.held.len() >= max(g.rule.Limit, 1) {
			return false
		}
		m.send(g, g.waiting.front(), now)
	}
	return true
}

func (m *machine) send(g *gate, waiter *entry, now int64) {
	holder := m.hold(g, waiter.wait, now)
	m.queue(g.step(send, &holder))
}

func (m *machine) dismiss(g *gate, e *entry, verdict string) {
	s := g.step(dismiss, e)
	s.verdict = verdict
	m.queue(s)
	m.remove(g, e.wait)
}

func (m *machine) delete(g *gate, e *entry) {
	m.queue(g.step(deleteEntry, e))
	m.remove(g, e.wait)
}

// noteCancelled has a job dismissed if it is still waiting at the next decision. During a
// catch-up, the log may yet show that it was sent.
func (m *machine) noteCancelled(key wire.EntryKey) {
	if e := m.waiter(key); e != nil && !e.cancelled {
		e.cancelled = true
		m.cancelled = append(m.cancelled, key)
	}
}

func (m *machine) dismissCancelled() {
	key := m.cancelled[0]
	if m.cancelled = m.cancelled[1:]; len(m.cancelled) == 0 {
		m.cancelled = nil
	}
	e := m.waiter(key)
	if e == nil {
		return
	}
	g, cancelled := m.gates[key.Gate], *e
	if g.rule.Type == rule.Debounce {
		m.dismissOlder(g, &cancelled)
	}
	m.dismiss(g, &cancelled, wire.VerdictCancelled)
	m.noteChange(g)
}

// noteSent takes the news that the retry topic has a holder's job.
func (m *machine) noteSent(key wire.EntryKey, now int64) {
	if e := m.holder(key); e != nil && e.state == sending {
		e.state, e.at = sent, now
		m.unmarked = append(m.unmarked, alarm{now, key})
	}
}

// takeUnmarked returns the holders that were sent by a time and have no mark, with when they were sent.
func (m *machine) takeUnmarked(sentBy int64) (holders []alarm) {
	for len(m.unmarked) > 0 && m.unmarked[0].at <= sentBy {
		if e := m.holder(m.unmarked[0].key); e != nil && e.state == sent {
			holders = append(holders, m.unmarked[0])
		}
		m.unmarked = m.unmarked[1:]
	}
	return holders
}

// comesSoon reports whether a waiter is near enough to its turn for its record to be kept,
// if there is room for so many. Beyond a gate's part of that, they would only push out others.
func (m *machine) comesSoon(key wire.EntryKey, room int) bool {
	const mostAhead = 64
	g := m.gates[key.Gate]
	if g == nil {
		return false
	}
	place := g.waiting.place(key.Wait)
	if g.rule.Type == rule.Unique || g.rule.Type == rule.Debounce {
		return place >= 0
	}
	free := min(g.rule.Limit, roundSteps) - g.held.len()
	return place >= 0 && place < max(free, 0)+min(room/max(m.contended, 1), mostAhead)
}
