package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
)

// strictness is how much a scenario lets the workers get away with.
type strictness int

const (
	withoutTimers strictness = iota // a job may also be a dead letter for its deliveries
	atLeastOnce
	graceful // a run may be cut off, at no cost
	undisturbed
)

// The rules that a job's history can break.
var (
	errLost         = errors.New("neither succeeded nor became a dead letter")
	errFalseLetter  = errors.New("became a dead letter for a reason that is not true")
	errEarly        = errors.New("ran before it was due")
	errRanAgain     = errors.New("ran again, or became a dead letter again, after it had finished")
	errCutOff       = errors.New("had a run without a result")
	errRestarted    = errors.New("was cut off after a checkpoint, and no later run resumed there")
	errRanCancelled = errors.New("started after every worker must have heard of its cancellation")
	errRanPaused    = errors.New("started after every worker must have heard of its pause")
	errFalseStatus  = errors.New("has a status that is no end, or not true")
	errOverLimit    = errors.New("ran beside more jobs of its key than the limit allows")
	errOverRate     = errors.New("started sooner than its key's rate allows")
	errRanDuplicate = errors.New("ran although it was a duplicate")
	errOutOfOrder   = errors.New("started before the job ahead of it had ended")
	errAheadOfBatch = errors.New("started before the link or the members that it follows had ended")
	errFalseCounts  = errors.New("is a callback with counts that are not true")
	errNoCallback   = errors.New("is a callback that never ran")
	errRolledBack   = errors.New("ran although its transaction was rolled back")
	errAttempt      = errors.New("ran with an attempt number that its failures do not explain")
)

// duePrecision is that of a due time in a record.
const duePrecision = time.Millisecond

type letter struct {
	job    uint32
	reason shareq.Reason
}

// run is one call of the handler. If its process died in it, end is zero.
type run struct {
	start, end             event
	restored, checkpointed int64 // steps
}

func (r run) ended() bool  { return r.end.At != 0 }
func (r run) cutOff() bool { return !r.ended() || r.end.Type == cancelled }

// final reports whether the job needed no run after this one.
func (r run) final() bool {
	return r.end.Type == succeeded || r.end.Type == refused || r.end.Type == failed && r.end.Attempt == maxAttempts
}

// history is all that is known of one job.
type history struct {
	enqueue event // zero unless it was confirmed
	runs    []run
	letters []shareq.Reason

	withdrawnAt moment // zero unless it was cancelled
}

// findings is what the checker makes of a trial.
type findings struct {
	jobs   map[uint32]*history
	broken map[error][]uint32 // the jobs that break each rule

	skipped int
}

func check(events []event, letters []letter, rules strictness) findings {
	f := findings{jobs: map[uint32]*history{}, broken: map[error][]uint32{}}
	of := func(job uint32) *history {
		if f.jobs[job] == nil {
			f.jobs[job] = new(history)
		}
		return f.jobs[job]
	}
	for _, e := range events {
		if e.Type.ofJob() {
			of(e.Job).add(e)
		}
	}
	for _, l := range letters {
		of(l.job).letters = append(of(l.job).letters, l.reason)
	}
	for _, job := range slices.Sorted(maps.Keys(f.jobs)) {
		for _, rule := range f.jobs[job].breaks(rules) {
			f.broken[rule] = append(f.broken[rule], job)
		}
	}
	return f
}

func (h *history) add(e event) {
	switch e.Type {
	case enqueued:
		h.enqueue = e
	case withdrawn:
		h.withdrawnAt = e.At
	case started:
		h.runs = append(h.runs, run{start: e})
	default:
		open := func(r run) bool { return !r.ended() && r.start.Process == e.Process && r.start.Run == e.Run }
		switch i := slices.IndexFunc(h.runs, open); {
		case i < 0:
		case e.Type == restored:
			h.runs[i].restored = e.Value
		case e.Type == checkpointed:
			h.runs[i].checkpointed = e.Value
		default:
			h.runs[i].end = e
		}
	}
}

func (h *history) confirmed() bool { return h.enqueue.At != 0 }

func (h *history) has(end eventType) bool {
	return slices.ContainsFunc(h.runs, func(r run) bool { return r.end.Type == end })
}

func (h *history) breaks(rules strictness) (broken []error) {
	hold := func(rule error, holds bool) {
		if !holds && !slices.Contains(broken, rule) {
			broken = append(broken, rule)
		}
	}
	hold(errLost, !h.confirmed() || h.has(succeeded) || len(h.letters) > 0 || h.withdrawnAt != 0)
	for _, reason := range h.letters {
		hold(errFalseLetter, h.bearsOut(reason, rules))
	}
	for i, r := range h.runs {
		hold(errRolledBack, familyOf(r.start.Job) != rolledBack)
		hold(errEarly, r.start.At >= moment(h.enqueue.Value))
		hold(errRanCancelled, h.withdrawnAt == 0 || r.start.At <= h.withdrawnAt.add(hearWithin))
		// A second copy of the job may start from further back, but this one must go on.
		resumes := func(later run) bool { return later.restored >= r.checkpointed }
		hold(errRestarted, !r.cutOff() || r.checkpointed == 0 || slices.ContainsFunc(h.runs[i+1:], resumes))
	}
	if rules <= atLeastOnce {
		return broken
	}

	hold(errRanAgain, len(h.letters) <= 1)
	failures := 0
	for i, r := range h.runs {
		hold(errCutOff, !r.cutOff() || rules == graceful && r.ended())
		hold(errAttempt, int(r.start.Attempt) == failures+1)
		if r.end.Type == failed {
			failures++
		}
		if i > 0 {
			before := h.runs[i-1]
			hold(errRanAgain, !before.final())
			hold(errEarly, r.start.At.add(duePrecision) >= max(before.end.At, moment(before.end.Value)))
		}
	}
	return broken
}

// bearsOut reports whether the runs justify a dead letter.
func (h *history) bearsOut(reason shareq.Reason, rules strictness) bool {
	switch reason {
	case shareq.ReasonPermanent:
		return h.has(refused)
	case shareq.ReasonExhausted:
		return slices.ContainsFunc(h.runs, func(r run) bool { return r.end.Type == failed && r.final() })
	case shareq.ReasonCrashed:
		return len(h.runs) > 0 && h.runs[0].start.Behaviour == crashing
	case shareq.ReasonDeliveryLimit: // the ledger has no entry for a delivery that started no run
		return rules == withoutTimers
	default:
		return false
	}
}

// repeated returns the runs that finished the job, if another did so later.
func (h *history) repeated() []run {
	var finals []run
	for _, r := range h.runs {
		if r.final() {
			finals = append(finals, r)
		}
	}
	return finals[:max(len(finals)-1, 0)]
}

func (h *history) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%v, confirmed at %v in partition %d, letters %v", h.enqueue.Behaviour, h.enqueue.At, h.enqueue.Partition, h.letters)
	for _, r := range h.runs {
		fmt.Fprintf(&text, "\n\t\t%v attempt %d in worker %d, process %d", r.start.At, r.start.Attempt, r.start.Worker, r.start.Process)
		if r.restored+r.checkpointed > 0 {
			fmt.Fprintf(&text, ", from step %d to %d", r.restored, r.checkpointed)
		}
		if r.ended() {
			fmt.Fprintf(&text, ": %v at %v", r.end.Type, r.end.At)
		}
	}
	return text.String()
}

// err names each broken rule, with the histories of a few jobs.
func (f findings) err() error {
	var problems []error
	for rule, jobs := range f.broken {
		var examples strings.Builder
		for sample := range slices.Chunk(jobs, len(jobs)/5+1) {
			fmt.Fprintf(&examples, "\n\tjob %d: %v", sample[0], f.jobs[sample[0]])
		}
		problems = append(problems, fmt.Errorf("each of %d jobs %w, such as%s", len(jobs), rule, &examples))
	}
	if len(f.jobs) == 0 {
		problems = append(problems, errors.New("the ledger has no job"))
	}
	return errors.Join(problems...)
}

func count(events []event, of eventType) (n int) {
	for _, e := range events {
		if e.Type == of {
			n++
		}
	}
	return n
}

// checkFaultsBit guards against a quota too generous to be a fault.
func checkFaultsBit(events []event, injected []*fault) error {
	if slices.ContainsFunc(injected, func(f *fault) bool { return f.name == quotaFault }) && count(events, throttled) == 0 {
		return errors.New("the quota throttled no response; raise -rate")
	}
	return nil
}
