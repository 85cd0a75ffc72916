package checker

import (
	"slices"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/test/workload"
)

// CheckBatch adds a link or callback that started early, and a callback that never ran or had false counts.
func (f Findings) CheckBatch(callback uint32) {
	follows := func(job, earlier uint32) bool {
		runs := f.Jobs[job].Runs
		return len(runs) == 0 || slices.ContainsFunc(f.Jobs[earlier].Runs, func(r Run) bool { return r.final() && r.End.At <= runs[0].Start.At })
	}
	link, inOrder := callback-1, true
	var counts shareq.Batch
	for member := link - workload.BatchMembers; member < link; member++ {
		inOrder = inOrder && follows(callback, member)
		if f.Jobs[member].Has(workload.Succeeded) {
			counts.Succeeded++
		} else {
			counts.Dead++
		}
	}
	if len(f.Jobs[callback].Runs) == 0 {
		f.Broken[ErrNoCallback] = append(f.Broken[ErrNoCallback], callback)
	}
	if !inOrder || !follows(callback, link) || !follows(link, link-1) {
		f.Broken[ErrAheadOfBatch] = append(f.Broken[ErrAheadOfBatch], callback)
	}
	if slices.ContainsFunc(f.Jobs[callback].Runs, func(r Run) bool { return r.Start.Value != workload.CountsValue(counts) }) {
		f.Broken[ErrFalseCounts] = append(f.Broken[ErrFalseCounts], callback)
	}
}
