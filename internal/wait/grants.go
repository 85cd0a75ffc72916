package wait

import (
	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

// A choice by priority depends on what an owner has read so far, so two owners could choose two jobs for one
// permit. Such a choice is therefore written first, as a grant, and its job is sent once that has been read back. A grant
// only moves its waiter to the front of the line, behind the earlier grants. So it is never void, whoever wrote it and however late.
const (
	// grantsAhead is how many jobs are chosen before they can be sent. An urgent job waits behind those.
	grantsAhead = 128

	// mostKeptTurns is more than an owner can have sent without a mark.
	mostKeptTurns = 2 * roundSteps
)

var (
	turnWasKept   = rare.Mark("a job that was due keeps its turn when the first priority comes")
	grantWasStale = rare.Mark("a grant lands after its job has gone")
)

// grantByPriority chooses the next jobs of a gate at which some have a priority.
func (gs *gates) grantByPriority(g *gate, limit int, r *round) {
	if !g.waiting.hasPriorities() {
		g.goesByGrants = false
		return
	}
	count, cost := g.waiting.grants()
	grantIfItFits := func(e *entry) bool {
		if e == nil || e.cost() > limit-g.taken-cost {
			return false
		}
		count, cost = count+1, cost+e.cost()
		r.add(Step{action: writeGrant, key: g.keyOf(e)})
		g.waiting.move(e.wait, granting)
		return true
	}
	if !g.goesByGrants { // an earlier owner may have sent the jobs that were due until then, with no grant and no mark yet
		g.goesByGrants = true
		for e := g.waiting.oldest(); count < mostKeptTurns && e != nil && e.ref < g.prioritiesFrom; e = g.waiting.oldest() {
			if !grantIfItFits(e) {
				break
			}
			turnWasKept.Reach()
		}
	}
	for count < grantsAhead {
		if e, _ := g.waiting.firstUpTo(wire.MaxPriority); !grantIfItFits(e) {
			return
		}
	}
}

// notePriority comes before a record gives a waiter a priority.
func (g *gate) notePriority(ref Ref) {
	if !g.waiting.hasPriorities() {
		g.prioritiesFrom, g.goesByGrants = ref, false
	}
	g.hadPriorities = true
}

func (gs *gates) applyGrant(key wire.EntryKey, ref Ref) {
	g := gs.byID[key.Gate]
	if gs.waiter(key) == nil && gs.holder(key) == nil {
		grantWasStale.Reach()
		gs.discard(recordID{grantPrefix, key}, ref)
		return
	}
	if gs.grants == nil {
		gs.grants = map[wire.EntryKey]Ref{}
	}
	gs.grants[key] = ref
	if e, rank := g.waiting.locate(key.Wait); e != nil && rank != granted {
		g.waiting.move(key.Wait, granted)
		gs.noteChange(g)
	}
}

// discardGrant has the grant of a job that has left its gate deleted, if there is one.
func (gs *gates) discardGrant(key wire.EntryKey) {
	if ref, found := gs.grants[key]; found {
		delete(gs.grants, key)
		gs.discard(recordID{grantPrefix, key}, ref)
	}
}
