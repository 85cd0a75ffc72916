package wait

import (
	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

var (
	olderCameLate      = rare.Mark("a debounced job comes after a newer one has been sent")
	backoffWasReplaced = rare.Mark("a debounced job is replaced while it waits for its time")
)

// reviewDebounce leaves two waiters at most: the newest, and the first. The first stays
// until the newest is sent, so that the next owner also knows when the wait began.
//
// A job that is delayed or backs off waits here too, as if it were to arrive one quiet before its time.
func (gs *gates) reviewDebounce(g *gate, r *round) (due *entry, more bool) {
	gs.keepLastEnd(g, r)
	var first, newest *entry
	waiters := g.firstWaiters()
	more = len(waiters) < g.waiting.len()
	for i := range waiters {
		switch e := &waiters[i]; {
		case g.hasHeld(e.job), newest != nil && e.job == newest.job:
			r.add(gs.deleteRepeat(g, e))
		case g.heldNewer(e.job) != nil:
			olderCameLate.Reach()
			r.add(gs.skip(g, e, g.heldNewer(e.job), wire.VerdictReplaced))
		case newest != nil && e.job.Compare(newest.job) < 0:
			r.add(gs.skip(g, e, newest, wire.VerdictReplaced))
		case first == nil:
			first, newest = e, e
		case first != newest:
			r.add(gs.skip(g, newest, e, wire.VerdictReplaced))
			newest = e
		case first.at > max(e.at, r.now): // its wait has not begun
			backoffWasReplaced.Reach()
			r.add(gs.skip(g, first, e, wire.VerdictReplaced))
			first, newest = e, e
		default:
			newest = e
		}
	}
	if holder, hasCancelled := g.holders(); more || newest == nil || holder != nil || hasCancelled {
		return nil, more
	}
	at := g.quietEnds(first, newest)
	if at <= r.now {
		return newest, false
	}
	if g.alarmAt <= r.now || at < g.alarmAt { // or else an earlier alarm leads here again
		g.alarmAt = at
		gs.alarms.set(at, wire.EntryKey{Gate: g.id})
	}
	return nil, false
}

func (g *gate) quietEnds(first, newest *entry) int64 {
	return min(newest.at+g.rule.Period.Microseconds(), first.at+g.rule.Most.Microseconds())
}

// dismissOlder keeps a job that was replaced from running in place of a cancelled one.
func (gs *gates) dismissOlder(g *gate, cancelled *entry, r *round) {
	for _, e := range g.firstWaiters() {
		if e.state == waiting && e.job.Compare(cancelled.job) < 0 {
			r.add(gs.dismiss(g, &e, wire.VerdictReplaced))
		}
	}
}

func (g *gate) heldNewer(job wire.Identity) *entry {
	for e := range g.held.all() {
		if e.job.Compare(job) > 0 {
			return e
		}
	}
	return nil
}
