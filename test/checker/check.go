// Package checker holds a ledger of what handlers did against the guarantees. The fault suite and both layers
// of the simulation use it. It knows nothing of how shareq works.
package checker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/test/workload"
)

// Strictness is how much a scenario lets the workers get away with.
type Strictness int

// The levels, the most lenient first.
const (
	WithoutTimers Strictness = iota // a job may also be a dead letter for its deliveries
	AtLeastOnce
	Graceful // a run may be cut off, at no cost
	Undisturbed
)

// The rules that a job's history can break.
var (
	ErrLost         = errors.New("neither succeeded nor became a dead letter")
	ErrFalseLetter  = errors.New("became a dead letter for a reason that is not true")
	ErrEarly        = errors.New("ran before it was due")
	ErrRanAgain     = errors.New("ran again, or became a dead letter again, after it had finished")
	ErrCutOff       = errors.New("had a run without a result")
	ErrRestarted    = errors.New("was cut off after a checkpoint, and no later run resumed there")
	ErrRanCancelled = errors.New("started after every worker must have heard of its cancellation")
	ErrRanPaused    = errors.New("started after every worker must have heard of its pause")
	ErrFalseStatus  = errors.New("has a status that is no end, or not true")
	ErrOverLimit    = errors.New("ran beside more jobs of its key than the limit allows")
	ErrOverRate     = errors.New("started sooner than its key's rate allows")
	ErrRanThrottled = errors.New("started although its gate was throttled")
	ErrRanDuplicate = errors.New("ran although it was a duplicate")
	ErrOutOfOrder   = errors.New("started before the job ahead of it had ended")
	ErrAheadOfBatch = errors.New("started before the link or the members that it follows had ended")
	ErrFalseCounts  = errors.New("is a callback with counts that are not true")
	ErrNoCallback   = errors.New("is a callback that never ran")
	ErrRolledBack   = errors.New("ran although its transaction was rolled back")
	ErrAttempt      = errors.New("ran with an attempt number that its failures do not explain")
)

// duePrecision is that of a due time in a record.
const duePrecision = time.Millisecond

// Letter is a dead letter.
type Letter struct {
	Job    uint32
	Reason shareq.Reason
}

// Run is one call of the handler. If its process died in it, end is zero.
type Run struct {
	Start, End             workload.Event
	Restored, checkpointed int64 // steps
}

// Ended reports whether the handler returned.
func (r Run) Ended() bool { return r.End.At != 0 }

// CutOff reports whether the run had no result of its own.
func (r Run) CutOff() bool { return !r.Ended() || r.End.Type == workload.Cancelled }

// final reports whether the job needed no run after this one.
func (r Run) final() bool {
	return r.End.Type == workload.Succeeded || r.End.Type == workload.Refused || r.End.Type == workload.Failed && r.End.Attempt == workload.MaxAttempts
}

// cutsShort reports whether the run started during the one before it, or during the wait that that one asked for.
func (r Run) cutsShort(before Run) bool {
	return r.Start.At.Add(duePrecision) < max(before.End.At, workload.Moment(before.End.Value))
}

// history is all that is known of one job.
type history struct {
	Enqueue workload.Event // zero unless it was confirmed
	Runs    []Run
	Letters []shareq.Reason

	withdrawnAt workload.Moment // zero unless it was cancelled
	signalledAt workload.Moment
	steps       []workload.Event // its children's too
}

// Findings is what the checker makes of a trial.
type Findings struct {
	Jobs   map[uint32]*history
	Broken map[error][]uint32 // the jobs that break each rule

	Skipped int

	// WasDoubled, if set, tells of the jobs that a fault has doubled. The ledger alone does not show
	// that if one of the copies was skipped or cancelled, or failed in a frozen worker.
	WasDoubled func(job uint32) bool

	// HasCosts means that the jobs with limits cost what [workload.CostOf] says, and throttle a limit as they snooze.
	HasCosts bool

	rules Strictness
}

// Check sorts a ledger by job, and finds the rules that each job breaks by itself.
func Check(events []workload.Event, letters []Letter, rules Strictness) Findings {
	f := Findings{Jobs: map[uint32]*history{}, Broken: map[error][]uint32{}, rules: rules}
	of := func(job uint32) *history {
		if f.Jobs[job] == nil {
			f.Jobs[job] = new(history)
		}
		return f.Jobs[job]
	}
	for _, e := range events {
		if e.Type.OfJob() {
			of(e.Job).add(e)
		}
	}
	for _, l := range letters {
		of(l.Job).Letters = append(of(l.Job).Letters, l.Reason)
	}
	for _, job := range slices.Sorted(maps.Keys(f.Jobs)) {
		for _, rule := range f.Jobs[job].breaks(rules) {
			f.Broken[rule] = append(f.Broken[rule], job)
		}
	}
	return f
}

func (h *history) add(e workload.Event) {
	switch e.Type {
	case workload.Enqueued:
		h.Enqueue = e
	case workload.Withdrawn:
		h.withdrawnAt = e.At
	case workload.Signalled:
		h.signalledAt = e.At
	case workload.Stepped:
		h.steps = append(h.steps, e)
	case workload.Started:
		h.Runs = append(h.Runs, Run{Start: e})
	default:
		open := func(r Run) bool { return !r.Ended() && r.Start.Process == e.Process && r.Start.Run == e.Run }
		switch i := slices.IndexFunc(h.Runs, open); {
		case i < 0:
		case e.Type == workload.Restored:
			h.Runs[i].Restored = e.Value
		case e.Type == workload.Checkpointed:
			h.Runs[i].checkpointed = e.Value
		default:
			h.Runs[i].End = e
		}
	}
}

func (h *history) Confirmed() bool { return h.Enqueue.At != 0 }

func (h *history) Has(end workload.EventType) bool {
	return slices.ContainsFunc(h.Runs, func(r Run) bool { return r.End.Type == end })
}

func (h *history) breaks(rules Strictness) (broken []error) {
	hold := func(rule error, holds bool) {
		if !holds && !slices.Contains(broken, rule) {
			broken = append(broken, rule)
		}
	}
	hold(ErrLost, !h.Confirmed() || h.Has(workload.Succeeded) || len(h.Letters) > 0 || h.withdrawnAt != 0)
	for _, rule := range h.stepBreaks() {
		hold(rule, false)
	}
	for _, reason := range h.Letters {
		hold(ErrFalseLetter, h.bearsOut(reason, rules))
	}
	for i, r := range h.Runs {
		hold(ErrRolledBack, workload.FamilyOf(r.Start.Job) != workload.RolledBack)
		hold(ErrEarly, r.Start.At >= workload.Moment(h.Enqueue.Value))
		hold(ErrRanCancelled, h.withdrawnAt == 0 || r.Start.At <= h.withdrawnAt.Add(HearWithin))
		// A second copy of the job may start from further back, but this one must go on.
		resumes := func(later Run) bool { return later.Restored >= r.checkpointed }
		hold(ErrRestarted, !r.CutOff() || r.checkpointed == 0 || slices.ContainsFunc(h.Runs[i+1:], resumes))
	}
	if rules <= AtLeastOnce {
		return broken
	}

	hold(ErrRanAgain, len(h.Letters) <= 1)
	failures := 0
	for i, r := range h.Runs {
		hold(ErrCutOff, !r.CutOff() || rules == Graceful && r.Ended())
		hold(ErrAttempt, int(r.Start.Attempt) == failures+1)
		if r.End.Type == workload.Failed {
			failures++
		}
		if i > 0 {
			before := h.Runs[i-1]
			hold(ErrRanAgain, !before.final())
			hold(ErrEarly, !r.cutsShort(before))
		}
	}
	return broken
}

// bearsOut reports whether the runs justify a dead letter.
func (h *history) bearsOut(reason shareq.Reason, rules Strictness) bool {
	switch reason {
	case shareq.ReasonPermanent:
		return h.Has(workload.Refused)
	case shareq.ReasonExhausted:
		return slices.ContainsFunc(h.Runs, func(r Run) bool { return r.End.Type == workload.Failed && r.final() })
	case shareq.ReasonCrashed:
		return len(h.Runs) > 0 && h.Runs[0].Start.Behaviour == workload.Crashing
	case shareq.ReasonDeliveryLimit: // the ledger has no entry for a delivery that started no run
		return rules == WithoutTimers
	default:
		return false
	}
}

// Repeated returns the runs that finished the job, if another did so later.
func (h *history) Repeated() []Run {
	var finals []Run
	for _, r := range h.Runs {
		if r.final() {
			finals = append(finals, r)
		}
	}
	return finals[:max(len(finals)-1, 0)]
}

func (h *history) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%v, confirmed at %v in partition %d, letters %v", h.Enqueue.Behaviour, h.Enqueue.At, h.Enqueue.Partition, h.Letters)
	for _, r := range h.Runs {
		fmt.Fprintf(&text, "\n\t\t%v attempt %d in worker %d, process %d", r.Start.At, r.Start.Attempt, r.Start.Worker, r.Start.Process)
		if r.Restored+r.checkpointed > 0 {
			fmt.Fprintf(&text, ", from step %d to %d", r.Restored, r.checkpointed)
		}
		if r.Ended() {
			fmt.Fprintf(&text, ": %v at %v", r.End.Type, r.End.At)
		}
	}
	return text.String()
}

// Err names each broken rule, with the histories of a few jobs.
func (f Findings) Err() error {
	var problems []error
	for rule, jobs := range f.Broken {
		var examples strings.Builder
		for sample := range slices.Chunk(jobs, len(jobs)/5+1) {
			fmt.Fprintf(&examples, "\n\tjob %d: %v", sample[0], f.Jobs[sample[0]])
		}
		problems = append(problems, fmt.Errorf("each of %d jobs %w, such as%s", len(jobs), rule, &examples))
	}
	if len(f.Jobs) == 0 {
		problems = append(problems, errors.New("the ledger has no job"))
	}
	return errors.Join(problems...)
}

// Count counts the events of a type.
func Count(events []workload.Event, of workload.EventType) (n int) {
	for _, e := range events {
		if e.Type == of {
			n++
		}
	}
	return n
}
