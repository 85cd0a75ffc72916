package exact

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// checkChoice holds a step of a gates' owner against the log, all of which that owner has just read. The ledger
// hardly shows these mistakes: a worker holds back the jobs of a gate that it has throttled, and two owners seldom overlap.
func (o *owner) checkChoice(step *wait.Step) {
	if o.holds != wait.Gates || !step.IsPaced() {
		return
	}
	entry := o.at(step.Ref.Offset())
	if entry == nil || entry.Key[0] != 'e' {
		return
	}
	job, _ := wire.ParseCopy(step.Plan(entry).Stages[0][0].Record.(plan.Raw).Record)
	key, _ := wire.ParseEntryKey(entry.Key[1:])
	if !slices.ContainsFunc(job.Permits, func(p wire.Permit) bool { return p.Key == key && p.Rule.Type.IsLimit() }) {
		return
	}
	hasGrant := false
	for _, raw := range o.records {
		hasGrant = hasGrant || (raw.Key[0] == 'g' && string(raw.Key[1:]) == string(entry.Key[1:]))
		if throttle, found := o.throttles[raw]; found && throttle.Permit.Key.Gate == key.Gate && throttle.Until.After(o.now) && o.isLatest(raw) {
			o.fail("job %d is sent through a gate that is throttled for another %v", o.planOf(job.Value).Job, throttle.Until.Sub(o.now))
		}
	}
	if job.Priority > 0 && !hasGrant { // a lower one may have been raised to 0, for a job that waits for its permit
		o.fail("job %d is chosen by its priority, and has no grant", o.planOf(job.Value).Job)
	}
}

// isLatest reports whether no later record has the same key.
func (l *log) isLatest(raw *kgo.Record) bool {
	return !slices.ContainsFunc(l.from(raw.Offset+1), func(later *kgo.Record) bool { return string(later.Key) == string(raw.Key) })
}
