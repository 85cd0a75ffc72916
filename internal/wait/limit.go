package wait

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// headerCost is on the record of an entry or an end whose job costs more than 1. A release without costs passes over it.
const headerCost = "shareq-cost"

var jobWasTooCostly = rare.Mark("a job costs more than its whole limit")

func costHeaders(cost int32) []kgo.RecordHeader {
	if cost <= 1 {
		return nil
	}
	return []kgo.RecordHeader{{Key: headerCost, Value: strconv.AppendInt(nil, int64(cost), 10)}}
}

// costOf returns 0 for a record that has none.
func costOf(raw *kgo.Record) int32 {
	if value := headerValue(raw, headerCost); value != nil {
		cost, _ := strconv.ParseUint(string(value), 10, 31)
		return int32(cost)
	}
	return 0
}

// limitOf returns the limit that is in force at a gate. An override counts no more once its rule is removed.
func (gs *gates) limitOf(g *gate) int {
	if o, found := gs.overrides[g.id]; found && g.rule.Limit != unlimited {
		return o.number
	}
	return max(g.rule.Limit, 1)
}

// reviewLimit is for the gate of a concurrency limit, a rate or an order, and of any rule that has been removed.
//
// Jobs are sent in the order of the log, so two owners that overlap choose the same: first those with a grant, as
// their grants came, and then the others. The first must fit before any other goes, or cheap jobs would starve a costly one.
func (gs *gates) reviewLimit(g *gate, r *round) (due *entry, more bool) {
	if g.waiting.len() == 0 || gs.throttledUntil(g) > r.now {
		return nil, false
	}
	limit := gs.limitOf(g)
	next, rank := g.waiting.oldest(), int8(0)
	if g.rule.Type != rule.Ordered {
		gs.grantByPriority(g, limit, r)
		next, rank = g.waiting.firstUpTo(granted)
	}
	switch {
	case g.rule.Type == rule.Ordered && g.hasEnded(next):
		r.add(gs.deleteRepeat(g, next))
		return nil, true
	case next.cost() > limit:
		r.add(gs.dismissTooCostly(g, next, limit))
		return nil, true
	case g.taken+next.cost() > limit:
		gs.watchForInversion(g, r.now)
		return nil, false
	case rank == granting, g.goesByGrants && rank != granted, gs.awaitsCursor(next):
		return nil, false
	}
	return next, false
}

func (gs *gates) dismissTooCostly(g *gate, e *entry, limit int) Step {
	jobWasTooCostly.Reach()
	const format = "the job costs %d, and the whole limit of %v is %d for its key; raise the limit and replay the job, or split it"
	message := fmt.Sprintf(format, e.cost(), g.rule.ID, limit)
	s := gs.dismiss(g, e, string(shareq.ReasonBadCost))
	s.message = &message
	return s
}

// withError returns a job's record as one that is to be a dead letter.
func withError(record *kgo.Record, reason, message string) *kgo.Record {
	job, _ := wire.ParseCopy(record) // the worker that wrote it could read it
	job.Verdict, job.Error = reason, message
	return job.Record("")
}

// dueWithinLimit counts the waiters that an owner would send at once, given what is taken of the limit.
func (gs *gates) dueWithinLimit(g *gate, taken int) (due int) {
	limit := gs.limitOf(g)
	if !g.hasCosts || limit == unlimited {
		return min(g.waiting.len(), max(limit-taken, 0))
	}
	for e := range g.waiting.all() {
		if e.cost() <= limit { // or else it is due for its verdict
			if taken += e.cost(); taken > limit {
				break
			}
		}
		due++
	}
	return due
}
