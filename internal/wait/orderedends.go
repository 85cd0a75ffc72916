package wait

import (
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// A link, child, callback, tick or replay comes to the gate of its order through a worker, so a fault can give it two entries.
// The second may wait in its key's line until the job's home has forgotten the end, and would then run the recorded steps
// again. So the gate remembers the end of such a job as long as the home does, and deletes its other entries.

// takenBy returns how much of its gate's limit a holder or an end takes.
func (g *gate) takenBy(e *entry) int {
	if e.state == ended && g.rule.Type == rule.Ordered {
		return 0
	}
	return e.cost()
}

// hasEnded reports whether the gate remembers the end of a waiter's job. A waiter that an owner has moved has no details.
func (g *gate) hasEnded(waiter *entry) bool {
	if waiter.details == nil {
		return false
	}
	for e := range g.held.all() {
		if e.state == ended && e.job == waiter.job {
			return true
		}
	}
	return false
}

// forgetOrderedEnds does not wait for an empty line, which a busy key never has. So it first deletes the waiters that the ends cover.
func (gs *gates) forgetOrderedEnds(g *gate, r *round) {
	expired, covered := gs.expiredEnds(g), map[wire.Identity]bool{}
	for _, e := range expired {
		covered[e.job] = true
	}
	var repeats []entry
	for e := range g.waiting.all() {
		if e.details != nil && covered[e.job] {
			repeats = append(repeats, *e)
		}
	}
	for i := range repeats {
		r.add(gs.deleteRepeat(g, &repeats[i]))
	}
	for i := range expired {
		r.add(gs.delete(g, &expired[i]))
	}
}
