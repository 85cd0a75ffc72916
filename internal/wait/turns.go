package wait

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// turnSteps is about how many verdicts one gate gives at a time, so that a busy gate holds up no other.
const turnSteps = 128

var jobEnteredTwice = rare.Mark("a job has two entries at one gate")

func (gs *gates) next(hasRoom bool) int64 {
	pending := gs.changed.Len() + len(gs.cancelled) + len(gs.resends) + len(gs.cleanups) + len(gs.expired) + len(gs.staleCursors)
	if pending > 0 || gs.hasNewCursor || (hasRoom && gs.due.Len() > 0) {
		return 0
	}
	return min(gs.alarms.next(), gs.raises.next(), gs.fairness.nextAt())
}

// reviewAll does all that must come before the gates take turns.
func (gs *gates) reviewAll(r *round) {
	gs.hasDecided = true
	gs.storeCursors(r)
	gs.takeReports(r.now)
	gs.resend(r)
	r.repeat(func() bool { return gs.dismissCancelled(r) })
	r.repeat(func() bool { return gs.ringAlarm(r) })
	r.repeat(func() bool { return gs.reviewChanged(r) })
	gs.giveTurns(r)
	gs.raiseHolders(r)
}

func (gs *gates) cleanUp(r *round) {
	r.repeat(func() bool { return gs.reviewExpired(r) })
	if len(gs.cleanups) == 0 {
		return
	}
	inOrder := func(a, b Step) int { // so that a seed fixes a simulation
		return cmp.Or(bytes.Compare(a.key.Wait[:], b.key.Wait[:]), cmp.Compare(a.action, b.action), cmp.Compare(a.prefix, b.prefix))
	}
	for _, s := range slices.SortedFunc(maps.Values(gs.cleanups), inOrder) {
		r.add(s)
	}
	gs.cleanups = nil
}

// resend leaves out the jobs that the log has since shown to be sent again.
func (gs *gates) resend(r *round) {
	for _, key := range gs.resends {
		if e := gs.holder(key); e != nil && e.state == sending {
			r.add(gs.byID[key.Gate].step(send, e))
		}
	}
	gs.resends = nil
}

// ringAlarm reports false if no alarm is due. One is for the end of a rate's period, a debounce's quiet or a throttle.
func (gs *gates) ringAlarm(r *round) bool {
	if gs.alarms.next() > r.now {
		return false
	}
	a := gs.alarms.take()
	if t, found := gs.throttles[a.key.Gate]; found && t.until <= r.now {
		gs.discardThrottle(a.key.Gate)
	}
	if g := gs.byID[a.key.Gate]; g != nil {
		if e := g.held.find(a.key.Wait); e != nil && e.state == ended && e.at == a.at {
			r.add(gs.delete(g, e))
		}
		gs.noteChange(g)
	}
	return true
}

func (gs *gates) reviewChanged(r *round) bool {
	if gs.changed.Len() == 0 {
		return false
	}
	gs.review(gs.changed.Front().Value.(*gate), r)
	return true
}

// review gives a gate's verdicts, which need no room. It returns the waiter that is due, if any, and has the gate wait for its turn.
func (gs *gates) review(g *gate, r *round) (due *entry) {
	leave(&gs.changed, &g.changed)
	var more bool
	switch isRemoved := g.rule.Limit == unlimited; {
	case g.batch != nil:
		due, more = gs.reviewBatch(g, r)
	case g.tenant != nil:
		gs.rate(g.tenant, r.now)
	case g.rule.Type == rule.Unique && !isRemoved:
		due, more = gs.reviewUnique(g, r)
	case g.rule.Type == rule.Debounce && !isRemoved:
		due, more = gs.reviewDebounce(g, r)
	default:
		due, more = gs.reviewLimit(g, r)
	}
	if due == nil {
		leave(&gs.due, &g.due)
		gs.forgetEnds(g, r)
	} else if g.due == nil {
		g.due = gs.due.PushBack(g)
	}
	if !gs.dropIfIdle(g) && more {
		gs.noteChange(g)
	}
	return due
}

// takeTurn lets one job through the gate that has waited longest. It reports false if none is due, or there is no room.
func (gs *gates) takeTurn(r *round) bool {
	if gs.due.Len() == 0 {
		return false
	}
	g := gs.due.Front().Value.(*gate)
	waiter := gs.review(g, r)
	if waiter == nil {
		return true
	}
	if !r.room.Take() {
		return false
	}
	holder := gs.hold(g, waiter.wait, r.now)
	s := g.step(send, &holder)
	s.paced = true
	if g.batch != nil {
		s.action, s.at, s.batch = complete, r.now, &doneBatch{Batch: g.batch.counts(), callback: holder.job}
	}
	r.add(s)
	if g.rule.Type == rule.Debounce && g.rule.Limit != unlimited && g.waiting.len() > 0 {
		r.add(gs.skip(g, g.waiting.front(), &holder, wire.VerdictReplaced))
	}
	leave(&gs.due, &g.due)
	gs.review(g, r)
	return true
}

func (g *gate) step(a action, e *entry) Step {
	return Step{action: a, key: g.keyOf(e), Ref: e.ref, rule: g.rule}
}

// dismiss takes a waiter out of its gate, and returns the step that sends its job with a verdict.
func (gs *gates) dismiss(g *gate, e *entry, verdict string) Step {
	s := g.step(dismiss, e)
	s.verdict = verdict
	gs.remove(g, e.wait)
	if gs.dismissing == nil {
		gs.dismissing = map[[12]byte]int{}
	}
	gs.dismissing[g.id]++
	return s
}

func (gs *gates) noteDismissed(gate [12]byte) {
	if gs.dismissing[gate]--; gs.dismissing[gate] <= 0 {
		delete(gs.dismissing, gate)
	}
}

// skip is dismiss for a job that gives way to another.
func (gs *gates) skip(g *gate, e, other *entry, verdict string) Step {
	// A member that was sent twice has not ended while its other copy goes on. After that copy's
	// end it has, since the batch may have been forgotten and sent anew.
	if other.state != ended && e.job.IsSameMember(other.job) {
		verdict = wire.VerdictResent
	}
	sameJob, doubled := e.job.Name == other.job.Name, e.job.IsSameLink(other.job)
	s := gs.dismiss(g, e, verdict)
	s.sameJob, s.doubled = sameJob, doubled
	return s
}

// delete takes an entry out of its gate, and returns the step that deletes its record.
func (gs *gates) delete(g *gate, e *entry) Step {
	s := g.step(deleteEntry, e)
	gs.remove(g, e.wait)
	return s
}

// deleteRepeat is delete for the second entry of a job, which a fault has made.
func (gs *gates) deleteRepeat(g *gate, e *entry) Step {
	jobEnteredTwice.Reach()
	return gs.delete(g, e)
}

// firstWaiters returns copies of as many as one review may decide about.
func (g *gate) firstWaiters() (waiters []entry) {
	for e := range g.waiting.all() {
		if waiters = append(waiters, *e); len(waiters) == turnSteps {
			break
		}
	}
	return waiters
}

// comesSoon leaves out the waiters beyond a gate's part of the room, which would only push out others.
func (gs *gates) comesSoon(raw *kgo.Record, room int) bool {
	const mostAhead = 64
	key, _ := entryKeyOf(raw)
	g := gs.byID[key.Gate]
	if g == nil || raw.Value == nil {
		return false
	}
	place := g.waiting.place(key.Wait)
	if g.rule.Type == rule.Unique || g.rule.Type == rule.Debounce {
		return place >= 0
	}
	free := min(gs.limitOf(g), roundSteps) - g.held.len()
	if g.rule.Type == rule.Ordered {
		free = 1 - g.taken
	}
	if g.tenant != nil {
		free = roundSteps / max(len(gs.fairness.next), 1)
	}
	return place >= 0 && place < max(free, 0)+min(room/max(gs.contended, 1), mostAhead)
}
