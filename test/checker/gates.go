package checker

import (
	"maps"
	"slices"

	"github.com/shareq-go/shareq/test/workload"
)

// CheckGates adds the jobs that break the rules of gates. Only a job that a fault has repeated
// may exceed a limit, so the others are checked as if there had been no fault.
func (f *Findings) CheckGates() {
	byKey, bursts := map[uint32][]uint32{}, map[uint32]bool{}
	for _, job := range slices.Sorted(maps.Keys(f.Jobs)) {
		if of := workload.FamilyOf(job); of != workload.Ruled && of != workload.Ordered {
			continue
		}
		byKey[workload.KeyOf(job)] = append(byKey[workload.KeyOf(job)], job)
		bursts[workload.BurstOf(job)] = bursts[workload.BurstOf(job)] || len(f.Jobs[job].Runs) > 0
	}
	for _, jobs := range byKey {
		switch {
		case workload.FamilyOf(jobs[0]) == workload.Ordered:
			f.checkOrder(jobs)
		case workload.IsUnique(jobs[0]):
			f.checkOverlap(jobs, workload.BurstOf, 1)
			f.checkDuplicates(jobs)
		case workload.IsDebounced(jobs[0]):
			f.checkOverlap(slices.DeleteFunc(jobs, f.mayHaveUnseenCopy), workload.BurstOf, 1)
		default:
			jobs = slices.DeleteFunc(slices.DeleteFunc(jobs, f.mayHaveUnseenRepeat), f.lostAResult)
			f.checkOverlap(jobs, workload.KeyOf, workload.MostAtOnce)
			f.checkRate(jobs)
			f.checkThrottles(jobs)
		}
	}
	skipped := func(job uint32) bool {
		return (workload.IsUnique(job) || workload.IsDebounced(job)) && len(f.Jobs[job].Runs) == 0 && bursts[workload.BurstOf(job)] ||
			workload.IsDebounced(job) && f.wasReplaced(job)
	}
	f.Excuse(ErrRestarted, func(job uint32) bool { return workload.IsDebounced(job) && f.wasReplaced(job) })
	unrun := len(f.Broken[ErrLost])
	f.Broken[ErrLost] = slices.DeleteFunc(f.Broken[ErrLost], skipped)
	if f.Skipped = unrun - len(f.Broken[ErrLost]); f.Skipped == unrun {
		delete(f.Broken, ErrLost)
	}
}

// mayHaveUnseenCopy reports whether a debounced job has gone back to its gate amid faults. If one of
// them has doubled it on the way, a newer job may have replaced the other copy, which then has no run.
func (f Findings) mayHaveUnseenCopy(job uint32) bool {
	h := f.Jobs[job]
	return f.rules <= AtLeastOnce && (h.Has(workload.Failed) || h.Has(workload.Snoozed))
}

// mayHaveUnseenRepeat reports whether a job has steps, and nothing tells whether a fault has repeated it. If its worker dies
// after it has returned its permits and before its wait is stored, it runs again with those, and the ledger takes that for its next run.
func (f Findings) mayHaveUnseenRepeat(job uint32) bool {
	return f.rules <= AtLeastOnce && f.WasDoubled == nil && f.Jobs[job].HasSteps()
}

// lostAResult reports whether a job has run again without the wait that a run asked for. That is how the ledger
// shows a worker that died after its handler had returned and before it stored the result. The repeat has the same permits.
func (f Findings) lostAResult(job uint32) bool {
	if f.rules > AtLeastOnce || f.WasDoubled != nil {
		return false
	}
	runs := f.Jobs[job].Runs
	for i := 1; i < len(runs); i++ {
		if runs[i].cutsShort(runs[i-1]) {
			return true
		}
	}
	return false
}

// wasReplaced reports whether a debounced job has run and was to run again, and another of its burst has run in its place.
func (f Findings) wasReplaced(job uint32) bool {
	runs := f.Jobs[job].Runs
	if len(runs) == 0 || slices.ContainsFunc(runs, Run.final) {
		return false
	}
	first := workload.BurstOf(job) * workload.BurstJobs
	for other := first; other < first+workload.BurstJobs; other++ {
		isLater := func(r Run) bool { return r.Start.At > runs[0].Start.At }
		if h := f.Jobs[other]; other != job && h != nil && slices.ContainsFunc(h.Runs, isLater) {
			return true
		}
	}
	return false
}

// unrepeatedRuns returns the runs of the jobs that no fault has doubled or cut off, by their starts.
func (f Findings) unrepeatedRuns(jobs []uint32) (runs []Run) {
	for _, job := range jobs {
		if f.WasDoubled != nil && f.WasDoubled(job) {
			continue
		}
		if h := f.Jobs[job]; len(h.Repeated()) == 0 && !slices.ContainsFunc(h.Runs, Run.CutOff) {
			runs = append(runs, h.Runs...)
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return int(a.Start.At - b.Start.At) })
	return runs
}

func (f Findings) checkOverlap(jobs []uint32, gateOf func(job uint32) uint32, most int) {
	running := map[uint32][]Run{}
	for _, r := range f.unrepeatedRuns(jobs) {
		gate := gateOf(r.Start.Job)
		running[gate] = append(slices.DeleteFunc(running[gate], func(earlier Run) bool { return earlier.End.At <= r.Start.At }), r)
		if f.costOf(running[gate]) > most {
			f.Broken[ErrOverLimit] = append(f.Broken[ErrOverLimit], r.Start.Job)
		}
	}
}

func (f Findings) costOf(runs []Run) (cost int) {
	for _, r := range runs {
		if cost++; f.HasCosts && workload.IsLimited(r.Start.Job) {
			cost += workload.CostOf(r.Start.Job) - 1
		}
	}
	return cost
}

func (f Findings) checkRate(jobs []uint32) {
	runs, first := f.unrepeatedRuns(jobs), 0
	for i, r := range runs {
		for r.Start.At.Sub(runs[first].Start.At) >= workload.Period {
			first++
		}
		if f.costOf(runs[first:i+1]) > workload.MostInPeriod {
			f.add(ErrOverRate, r.Start.Job)
		}
	}
}

// checkThrottles allows for the jobs that had passed the gate when the throttle was written. It needs a trial in which no write is slow.
func (f Findings) checkThrottles(jobs []uint32) {
	if !f.HasCosts || f.rules != Graceful {
		return
	}
	runs := f.unrepeatedRuns(jobs)
	for _, throttling := range runs {
		if throttling.End.Type != workload.Snoozed || f.Jobs[throttling.Start.Job].HasSteps() {
			continue
		}
		from, until := throttling.End.At.Add(replacedWithin), workload.Moment(throttling.End.Value).Add(-duePrecision)
		within := slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return r.Start.At < from || r.Start.At >= until })
		if len(within) > workload.MostInPeriod {
			f.add(ErrRanThrottled, within[workload.MostInPeriod].Start.Job)
		}
	}
}

// checkDuplicates looks for a job that ran although it was enqueued before another of its burst succeeded.
func (f Findings) checkDuplicates(jobs []uint32) {
	succeededAt := map[uint32]workload.Moment{}
	for _, r := range f.unrepeatedRuns(jobs) {
		h, burst := f.Jobs[r.Start.Job], workload.BurstOf(r.Start.Job)
		if h.Confirmed() && h.Enqueue.At < succeededAt[burst] {
			f.Broken[ErrRanDuplicate] = append(f.Broken[ErrRanDuplicate], r.Start.Job)
		}
		if r.End.Type == workload.Succeeded {
			succeededAt[burst] = r.End.At
		}
	}
}

// checkOrder allows a fault to repeat a job later, but not to start the next one early.
func (f Findings) checkOrder(jobs []uint32) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(job uint32) bool {
		h := f.Jobs[job]
		return !h.Confirmed() || len(h.Runs) == 0 || h.Enqueue.Behaviour == workload.Crashing
	})
	for i := 1; i < len(jobs); i++ {
		start := f.Jobs[jobs[i]].Runs[0].Start.At
		if !slices.ContainsFunc(f.Jobs[jobs[i-1]].Runs, func(r Run) bool { return r.final() && r.End.At <= start }) {
			f.Broken[ErrOutOfOrder] = append(f.Broken[ErrOutOfOrder], jobs[i])
		}
	}
}
