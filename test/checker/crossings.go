package checker

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/test/workload"
)

// The rules that only a simulation can hold, since it knows more than the ledger says.
var (
	ErrMultiplied   = errors.New("finished more often than its faults explain")
	ErrCrashLoop    = errors.New("has killed more processes than a few copies of it would")
	ErrNewestUnrun  = errors.New("is the newest of its debounced key, and never ran")
	ErrRanReplaced  = errors.New("started again although a newer job of its debounced key was waiting")
	ErrHiddenResult = errors.New("shares its id with a job that ran, whose end the status does not show")
)

// replacedWithin is how long a job takes to reach its gate in a trial with free slots and no fault.
const replacedWithin = 700 * time.Millisecond

// mostCrashes is what six copies of a job cost, each of which is a dead letter after seven.
const mostCrashes = 6 * 7

func (f Findings) add(rule error, job uint32) { f.Broken[rule] = append(f.Broken[rule], job) }

// Excuse takes back what the jobs for which excused is true have been found to break of a rule.
func (f Findings) Excuse(rule error, excused func(job uint32) bool) {
	if f.Broken[rule] = slices.DeleteFunc(f.Broken[rule], excused); len(f.Broken[rule]) == 0 {
		delete(f.Broken, rule)
	}
}

// CheckRepeats is given how often faults may have repeated each job.
func (f Findings) CheckRepeats(allowed func(job uint32) int) {
	for _, job := range slices.Sorted(maps.Keys(f.Jobs)) {
		h := f.Jobs[job]
		if len(h.Repeated()) > allowed(job) {
			f.add(ErrMultiplied, job)
		}
		if h.Enqueue.Behaviour == workload.Crashing && len(h.Runs) > mostCrashes {
			f.add(ErrCrashLoop, job)
		}
	}
}

// CheckLinks is given the job before each later link of a chain. In an ordered queue such a link
// takes its turn with the jobs of its own key, which need not be its chain's.
func (f Findings) CheckLinks(before map[uint32]uint32) {
	var keyed []uint32
	for _, job := range slices.Sorted(maps.Keys(f.Jobs)) {
		if of := workload.FamilyOf(job); of == workload.Ordered || of == workload.Rekeyed {
			keyed = append(keyed, job)
		}
		first, isLink := before[job]
		if runs := f.Jobs[job].Runs; isLink && len(runs) > 0 {
			if at := f.succeededAt(first); at == 0 || at > runs[0].Start.At {
				f.add(ErrAheadOfBatch, job)
			}
		}
	}
	f.checkOverlap(keyed, workload.KeyOf, 1)
}

// succeededAt returns when a job first did, or zero.
func (f Findings) succeededAt(job uint32) (first workload.Moment) {
	if h := f.Jobs[job]; h != nil {
		for _, r := range h.Runs {
			if r.End.Type == workload.Succeeded && (first == 0 || r.End.At < first) {
				first = r.End.At
			}
		}
	}
	return first
}

// CheckDebounce takes the jobs of one debounced key, none of which was cancelled or paused. A link counts from the
// success of the job before it. isPrompt means that every job has found a free slot, and met no fault.
func (f Findings) CheckDebounce(jobs []uint32, before map[uint32]uint32, isPrompt bool) {
	readyAt := func(job uint32) workload.Moment {
		if first, isLink := before[job]; isLink {
			return f.succeededAt(first)
		}
		return f.Jobs[job].Enqueue.At
	}
	newest := slices.MaxFunc(jobs, func(a, b uint32) int { return cmp.Compare(readyAt(a), readyAt(b)) })
	for _, job := range jobs {
		if job != newest && readyAt(newest).Sub(readyAt(job)) < 2*duePrecision {
			return // either may count as the newer
		}
	}
	if len(f.Jobs[newest].Runs) == 0 {
		f.add(ErrNewestUnrun, newest)
	}
	for _, job := range jobs {
		runs := f.Jobs[job].Runs
		for i := 1; isPrompt && job != newest && i < len(runs); i++ {
			due := workload.Moment(runs[i-1].End.Value)
			waitedLong := due.Sub(runs[i-1].End.At) > 1100*time.Millisecond // a shorter wait is spent with the permit
			if waitedLong && readyAt(newest).Add(replacedWithin) < due {
				f.add(ErrRanReplaced, job)
			}
		}
	}
}

// CheckSharedID takes the jobs of one unique or debounced key that were all enqueued with one id, and that id's outcome.
// It leaves each with the outcome that [Findings.CheckSteering] allows to any such job.
func (f Findings) CheckSharedID(id uint32, jobs []uint32, outcomes map[uint32]Outcome) {
	shown, isTrue := outcomes[id], false
	for _, job := range jobs {
		h := f.Jobs[job]
		isTrue = isTrue || h.withdrawnAt != 0 ||
			(shown.state == status.Succeeded && shown.hasResult && h.Has(workload.Succeeded)) ||
			(shown.state == status.Dead && len(h.Letters) > 0)
		outcomes[job] = Outcome{state: status.Skipped}
	}
	if !isTrue {
		f.add(ErrHiddenResult, id)
	}
}
