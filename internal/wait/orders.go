package wait

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// Orders is the queue's cancellations and pauses. Its methods must not block.
type Orders interface {
	// Cancels reports whether Check may find any job cancelled.
	Cancels() bool
	Check(*wire.Copy) (cancelled, paused bool)
}

// Changes says which jobs some new orders may be about. The zero value is about none.
type Changes struct {
	IDs wire.IDSet // of the orders that name one
	// These are set by the orders that name no id. A resume counts as a pause.
	Cancels, Pauses bool
}

// Add takes in later changes.
func (c *Changes) Add(later Changes) {
	c.IDs.AddAll(later.IDs)
	c.Cancels = c.Cancels || later.Cancels
	c.Pauses = c.Pauses || later.Pauses
}

// IsEmpty reports whether the changes are about no job.
func (c *Changes) IsEmpty() bool { return !c.Cancels && !c.Pauses && c.IDs.IsEmpty() }

// Affected returns the offsets of the waits that some changes may be about. Their records are for [Machine.Reconsider].
func (m *Machine) Affected(c Changes) []int64 {
	var refs []Ref
	for l, e := range m.timers.all() {
		isPaused := l == pausedLane || l == resumedLane
		if (l == timedLane || isPaused) && (c.Cancels || (c.Pauses && isPaused) || c.IDs.MayHave(e.tag)) {
			refs = append(refs, e.ref)
		}
	}
	for _, g := range m.gates.byID {
		for e := range g.waiting.all() {
			if e.state == waiting && (c.Cancels || c.IDs.MayHave(e.tag)) {
				refs = append(refs, e.ref)
			}
		}
	}
	for j := range m.homes.all() {
		if j.isLive() && !j.details().isCancelled && (c.Cancels || c.IDs.MayHave(j.tag)) {
			refs = append(refs, j.latest().ref)
		}
	}
	return Offsets(refs)
}

// Reconsider asks the orders about the wait in a record, as Apply does too. A wait whose
// job is cancelled ends at once, and one that is paused no longer is due.
func (m *Machine) Reconsider(raw *kgo.Record) {
	switch orders := m.cfg.Orders; {
	case orders == nil || raw.Value == nil:
	case m.cfg.Topic == Timers:
		m.timers.reconsider(raw, orders)
	case orders.Cancels():
		if key, ok := entryKeyOf(raw); ok && m.gates.waiter(key) != nil && m.isCancelled(raw) {
			m.gates.noteCancelled(key)
		}
		if key, ok := homeKeyOf(raw); ok {
			if j := m.homes.latestIn(raw, key.Gate); j != nil && m.isCancelled(raw) {
				j.ownDetails().isCancelled = true
				m.homes.noteChange(j)
			}
		}
	}
}

func (t *timers) reconsider(raw *kgo.Record, orders Orders) {
	if len(t.lanes[pausedLane])+len(t.lanes[resumedLane]) == 0 && !orders.Cancels() {
		return
	}
	e, from := t.find(idOf(raw.Key))
	isPaused := from == pausedLane || from == resumedLane
	mayBeCancelled := from == timedLane && orders.Cancels()
	if e == nil || e.ref != RefOf(raw) || (!isPaused && !mayBeCancelled) {
		return
	}
	timer, err := DecodeTimer(raw)
	if err != nil {
		return
	}
	job, err := wire.ParseCopy(timer.Record)
	to := from
	switch cancelled, paused := orders.Check(&job); {
	case cancelled && (isPaused || err == nil): // a job of a later release would only wait again
		to = cancelledLane
	case isPaused && paused:
		to = pausedLane
	case isPaused:
		to = resumedLane
	}
	if to != from {
		t.move(e.id, to)
	}
}

// isCancelled goes by what can be read of the job in a gate's entry, or in a home's record.
func (m *Machine) isCancelled(raw *kgo.Record) bool {
	job := EntryOf(raw).Job
	cancelled, _ := m.cfg.Orders.Check(&job)
	return cancelled && job.ID != ""
}

// noteCancelled has a job dismissed if it is still waiting at the next decision. During a
// takeover, the log may yet show that it was sent.
func (gs *gates) noteCancelled(key wire.EntryKey) {
	if e := gs.waiter(key); e.state == waiting {
		e.state = cancelled
		if !gs.observes {
			gs.cancelled = append(gs.cancelled, key)
		}
	}
}

// dismissCancelled reports false if no cancelled job is left.
func (gs *gates) dismissCancelled(r *round) bool {
	if len(gs.cancelled) == 0 {
		gs.cancelled = nil
		return false
	}
	key := gs.cancelled[0]
	gs.cancelled = gs.cancelled[1:]
	if waiter := gs.waiter(key); waiter != nil && !gs.awaitsCursor(waiter) {
		g, e := gs.byID[key.Gate], *waiter
		if g.rule.Type == rule.Debounce {
			gs.dismissOlder(g, &e, r)
		}
		r.add(gs.dismiss(g, &e, wire.VerdictCancelled))
		gs.noteChange(g)
	}
	return true
}
