package wait

import (
	"cmp"
	"container/heap"

	"github.com/shareq-go/shareq/internal/rule"
)

// fairness gives the turns of a fair queue. Each tenant has a gate, and all those are in one partition.
// No limit depends on its choices, so they need no grants: two owners that differ are only less fair for a moment.
type fairness struct {
	next    tenantHeap // those that have a waiter
	lead    lead
	reports []heardReport // since the last decision
	wakeAt  int64
}

// tenant is the state of a gate of the rule [rule.Turn].
type tenant struct {
	gate  *gate
	place int // in the heap, or -1

	slots slotUse

	// These are as of ratedAt.
	ratedAt  int64
	priority int8
	load     float64 // its slots, for its weight
	oldest   Ref     // of its waiters with that priority
}

// rate brings a tenant's place among the others up to date.
func (gs *gates) rate(t *tenant, now int64) {
	next := &gs.fairness.next
	first, priority := t.gate.waiting.firstUpTo(granted)
	if first == nil {
		next.leave(t)
		return
	}
	t.ratedAt, t.priority, t.oldest = now, priority, first.ref
	t.load = t.slots.estimate(t.gate.held.len(), now) / float64(cmp.Or(gs.overrides[t.gate.id].number, 1))
	if t.place < 0 {
		heap.Push(next, t)
	} else {
		heap.Fix(next, t.place)
	}
}

// takeReports comes before the gates that have changed are reviewed.
func (gs *gates) takeReports(now int64) {
	f := &gs.fairness
	for _, report := range f.reports {
		f.lead.hear(&report, now)
		report.tenant.slots.hear(&report, now)
	}
	clear(f.reports)
	f.reports = f.reports[:0]
}

// giveTurns sends jobs while workers are about to have slots for them.
func (gs *gates) giveTurns(r *round) {
	f := &gs.fairness
	f.lead.forgetLost(gs.holder)
	room := f.lead.room(r.now)
	for given := 0; given < min(room, roundSteps) && len(f.next) > 0; {
		t := f.next[0]
		if t.ratedAt != r.now || t.gate.changed != nil { // one that is further back is rated again at its next report
			leave(&gs.changed, &t.gate.changed)
			gs.rate(t, r.now)
			gs.dropIfIdle(t.gate)
			continue
		}
		holder := gs.hold(t.gate, t.gate.waiting.front().wait, r.now)
		f.lead.noteSent(t.gate.keyOf(&holder), holder.details)
		r.add(t.gate.step(send, &holder))
		gs.rate(t, r.now)
		given++
	}
	switch {
	case len(f.next) == 0:
		f.wakeAt = Never
	case room > roundSteps:
		f.wakeAt = r.now
	default:
		f.wakeAt = f.lead.noteFull(r.now)
	}
}

func (f *fairness) nextAt() int64 {
	if len(f.reports) > 0 {
		return 0
	}
	if len(f.next) == 0 {
		return Never
	}
	return f.wakeAt
}

// OldestAwaitingTurn returns the record of the job that has waited longest for a turn in a fair queue, or 0.
func (m *Machine) OldestAwaitingTurn() (oldest Ref) {
	for _, g := range m.gates.byID {
		if e := g.waiting.oldest(); g.rule.Type == rule.Turn && e != nil {
			oldest = min(cmp.Or(oldest, e.ref), e.ref)
		}
	}
	return oldest
}

// tenantHeap has first the highest priority, then the fewest slots for the weight, and then the oldest job.
type tenantHeap []*tenant

func (h *tenantHeap) leave(t *tenant) {
	if t != nil && t.place >= 0 {
		heap.Remove(h, t.place)
	}
}

func (h tenantHeap) Len() int { return len(h) }

func (h tenantHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.load, b.load), cmp.Compare(a.oldest, b.oldest)) < 0
}

func (h tenantHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *tenantHeap) Push(x any) {
	t := x.(*tenant)
	t.place, *h = len(*h), append(*h, t)
}

func (h *tenantHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	t.place, (*h)[last], *h = -1, nil, (*h)[:last]
	return t
}
