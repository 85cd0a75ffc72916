package wait

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// Counts divides waits into groups that do not overlap, but for the last.
type Counts struct {
	Waiting   int // for a time, a permit or members
	Paused    int
	Suspended int // jobs with steps that wait at their homes, for a time, a signal or children
	Due       int // their conditions hold, so they wait only for workers
	Leases    int // that have not run out
	Holding   int // permits, whose jobs are elsewhere

	AwaitingTurn int // those of the due ones that are jobs of a fair queue
}

// Add takes in those of another partition.
func (c *Counts) Add(other Counts) {
	c.Waiting += other.Waiting
	c.Paused += other.Paused
	c.Suspended += other.Suspended
	c.Due += other.Due
	c.Leases += other.Leases
	c.Holding += other.Holding
	c.AwaitingTurn += other.AwaitingTurn
}

// Counts counts a wait in a newer format as waiting, and a malformed timer as due.
func (m *Machine) Counts(now time.Time) Counts {
	c := m.timers.counts(now.UnixMicro())
	c.Due += m.stored.countDue(0, now.UnixMicro())
	for _, g := range m.gates.byID {
		c.Add(m.gates.counts(g, now.UnixMicro()))
	}
	c.Add(m.HomeCounts(now).Counts())
	return c
}

func (t *timers) counts(now int64) Counts {
	c := Counts{Paused: len(t.lanes[pausedLane]), Leases: t.leases}
	c.Due = len(t.lanes[resumedLane]) + len(t.lanes[cancelledLane]) + len(t.lanes[firingLane])
	for _, l := range []lane{timedLane, urgentLane} {
		t.eachDue(l, now, func(e *timerEntry) {
			c.Due++
			if e.flags&isLease != 0 {
				c.Leases--
			}
		})
	}
	c.Waiting = len(t.places) - c.Paused - c.Leases - c.Due
	return c
}

// Retrying returns how many of the timers that wait for their time are of jobs that have failed.
func (m *Machine) Retrying(now time.Time) int {
	retrying := m.timers.failed
	m.timers.eachDue(timedLane, now.UnixMicro(), func(e *timerEntry) {
		if e.flags&hasFailed != 0 {
			retrying--
		}
	})
	return retrying
}

// DueGates returns how many gates and homes had a job to send at the last decision, and no room for it.
func (m *Machine) DueGates() int { return m.gates.due.Len() + m.homes.due }

// OldestDue returns how long the first timer or tick that waits only for workers has done so, or 0.
func (m *Machine) OldestDue(now time.Time) time.Duration {
	return time.Duration(max(now.UnixMicro()-min(m.timers.firstDue(timedLane), m.stored.firstDue()), 0)) * time.Microsecond
}

func (gs *gates) counts(g *gate, now int64) (c Counts) {
	for e := range g.held.all() {
		if e.state != ended {
			c.Holding++
		}
	}
	if gs.throttledUntil(g) <= now {
		c.Due = gs.dueWithinLimit(g, g.takenAt(now))
	}
	if c.Due > 0 && g.rule.Limit != unlimited && !g.holdsBeyondLimit(now) {
		c.Due = 0
	}
	if c.Waiting = g.waiting.len() - c.Due; g.tenant != nil {
		c.AwaitingTurn = c.Due
	}
	return c
}

// takenAt leaves out the ends that an owner has yet to delete.
func (g *gate) takenAt(now int64) (taken int) {
	for e := range g.held.all() {
		if e.state != ended || (g.rule.Type == rule.Rate && e.at > now) {
			taken += e.cost()
		}
	}
	return taken
}

// holdsBeyondLimit reports whether the rest of a gate's condition holds. The gate has a waiter.
func (g *gate) holdsBeyondLimit(now int64) bool {
	switch {
	case g.batch != nil:
		return g.batch.isWhole() || g.isDone()
	case g.rule.Type == rule.Debounce:
		first := g.waiting.front()
		newest := first
		for e := range g.waiting.all() {
			if e.job.Compare(newest.job) >= 0 {
				newest = e
			}
		}
		return g.quietEnds(first, newest) <= now
	}
	return true
}

// Gate is what there is to see of one gate.
type Gate struct {
	ID   [12]byte
	Rule rule.Rule
	Counts
	Remembered int       // jobs that have ended, and still count
	HeldSince  time.Time // of its oldest holder
	LastSent   time.Time // of its newest holder
	Contended  bool      // it has had to keep a job out

	Override       int       // its limit or its weight; 0 if it has none
	Taken          int       // of the limit
	ThrottledUntil time.Time // zero unless it is closed
	Oldest         Ref       // of its waiters without a grant; 0 if there is none
}

// Gates yields the gates that have a job, in no order. Those of batches are among them.
func (m *Machine) Gates(now time.Time) iter.Seq[Gate] {
	return func(yield func(Gate) bool) {
		for _, g := range m.gates.byID {
			if s := m.gates.summary(g, now.UnixMicro()); s.Counts != (Counts{}) && !yield(s) {
				return
			}
		}
	}
}

func (gs *gates) summary(g *gate, now int64) Gate {
	s := Gate{ID: g.id, Rule: *g.rule, Counts: gs.counts(g, now), Override: gs.overrides[g.id].number, Taken: g.takenAt(now)}
	if until := gs.throttledUntil(g); until > now {
		s.ThrottledUntil = time.UnixMicro(until)
	}
	if e := g.waiting.oldest(); e != nil {
		s.Oldest = e.ref
	}
	s.Contended = s.Waiting > 0
	since, last := int64(Never), int64(0)
	for e := range g.held.all() {
		if e.state == ended {
			s.Remembered++
			continue
		}
		since, last = min(since, e.at), max(last, e.at)
		s.Contended = s.Contended || e.checkedTo > 0
	}
	if s.Holding > 0 {
		s.HeldSince, s.LastSent = time.UnixMicro(since), time.UnixMicro(last)
	}
	return s
}

// FirstAt returns the records of up to most of a gate's holders, and of its waiters, in their order.
func (m *Machine) FirstAt(gate [12]byte, most int) (holders, waiters []Ref) {
	g := m.gates.byID[gate]
	for _, l := range g.waiting.lists {
		waiters = l.appendFirst(waiters, most)
	}
	if g.rule.Type == rule.Ordered { // no priority passes a job there
		slices.Sort(waiters)
	}
	return g.held.appendFirst(nil, most), waiters[:min(len(waiters), most)]
}

// appendFirst appends the records of up to most entries that have not ended.
func (l *list) appendFirst(refs []Ref, most int) []Ref {
	for e := range l.all() {
		if most == 0 {
			break
		}
		if e.state != ended {
			refs, most = append(refs, e.ref), most-1
		}
	}
	return refs
}

// Batches yields the batches that an observing machine knows, in no order.
func (m *Machine) Batches() iter.Seq[BatchSummary] {
	return func(yield func(BatchSummary) bool) {
		for _, g := range m.gates.byID {
			if g.batch != nil && !yield(g.batchSummary()) {
				return
			}
		}
	}
}

// Indexed is a job's record as memory has it.
type Indexed struct {
	Ref Ref
	Tag wire.Tag

	// These are of a timer.
	Due       int64 // in Unix microseconds
	Urgent    bool  // it is a lease, has a verdict, or cannot be read
	Paused    bool
	Resumed   bool
	Cancelled bool
	HasFailed bool

	// These are of an entry of a gate.
	Gate    [12]byte
	Rule    rule.ID
	Holding bool

	// A job with steps has those, and Due, Urgent, Cancelled and HasFailed.
	Home  HomeState
	Notes []Ref // of the steps and the children's ends that its record lacks
}

// HasKey reports whether the entry is at the gate of a key.
func (x *Indexed) HasKey(key string) bool { return x.Gate == gateID(x.Rule, key) }

// All yields the timers, or else the waiters and holders of the gates and the jobs with steps, in no order.
func (m *Machine) All(now time.Time) iter.Seq[Indexed] {
	return func(yield func(Indexed) bool) {
		for j := range m.homes.all() {
			if j.isLive() && !yield(m.homes.indexed(j, now.UnixMicro())) {
				return
			}
		}
		for l, e := range m.timers.all() {
			timer := Indexed{
				Ref: e.ref, Tag: e.tag, Due: e.due, HasFailed: e.flags&hasFailed != 0,
				Urgent: l == urgentLane, Paused: l == pausedLane, Resumed: l == resumedLane, Cancelled: l == cancelledLane,
			}
			if !yield(timer) {
				return
			}
		}
		for _, g := range m.gates.byID {
			for _, entries := range [...]iter.Seq[*entry]{g.waiting.all(), g.held.all()} {
				for e := range entries {
					if e.state != ended && !yield(Indexed{Ref: e.ref, Tag: e.tag, Gate: g.id, Rule: g.rule.ID, Holding: !e.state.waits()}) {
						return
					}
				}
			}
		}
	}
}

// Entry reads the record of a waiter or a holder, and reports false for any other.
func (m *Machine) Entry(raw *kgo.Record) (StoredEntry, bool) {
	if key, isAtHome := homeKeyOf(raw); isAtHome {
		j, s := m.homes.latestIn(raw, key.Gate), EntryOf(raw)
		s.Holding = j != nil && j.phase > inTurn
		return s, j != nil
	}
	key, _ := entryKeyOf(raw)
	e := cmp.Or(m.gates.waiter(key), m.gates.holder(key))
	if e == nil || e.ref != RefOf(raw) {
		return StoredEntry{}, false
	}
	s := EntryOf(raw)
	if !e.state.waits() {
		s.Holding, s.Since = true, time.UnixMicro(e.at)
	}
	return s, true
}

// TakeTimer reports whether a record is a timer of the machine's or has replaced one, and has the machine forget that timer.
func (m *Machine) TakeTimer(raw *kgo.Record) bool {
	e, _ := m.timers.find(idOf(raw.Key))
	if e == nil || raw.Offset < e.ref.Offset() {
		return false
	}
	m.timers.remove(e.id)
	return true
}

// Len returns how many records [Machine.All] yields.
func (m *Machine) Len() int {
	return len(m.timers.places) + m.gates.waiting + m.gates.holding + m.homes.live
}
