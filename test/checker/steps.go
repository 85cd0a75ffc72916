package checker

import (
	"errors"
	"maps"
	"slices"

	"github.com/shareq-go/shareq/test/workload"
)

// The rules of jobs with steps.
var (
	ErrStepRanAgain = errors.New("got two outcomes from one step, which has so run again after it was recorded")
	ErrFalseOutcome = errors.New("got a signal or results that were not sent, or a timeout though its signal was in time")
	ErrTwoEnds      = errors.New("has statuses of two different ends")
	ErrEffect       = errors.New("has an effect that did not happen exactly once")
)

// stepBreaks returns the rules that a job's steps break.
func (h *history) stepBreaks() (broken []error) {
	outcomes := map[int64]uint32{}
	for _, e := range h.steps {
		key, number, outcome := workload.StepOf(e.Value)
		if earlier, found := outcomes[key]; found && earlier != outcome {
			broken = append(broken, ErrStepRanAgain)
		}
		outcomes[key] = outcome
		switch {
		case number != workload.SignalStep && number != workload.CallStep:
		case outcome == workload.NotAsSent && h.withdrawnAt == 0, // a cancellation ends its children too
			outcome == workload.TimedOut && h.signalledAt != 0 && h.signalledAt < h.Runs[0].Start.At.Add(workload.SignalTimeout):
			broken = append(broken, ErrFalseOutcome)
		}
	}
	return broken
}

// CheckEnds adds the jobs with steps that have ended in two ways.
func (f Findings) CheckEnds(outcomes map[uint32]Outcome) {
	for _, job := range slices.Sorted(maps.Keys(outcomes)) {
		if outcomes[job].hasTwoEnds {
			f.add(ErrTwoEnds, job)
		}
	}
}

// CheckEffects is given how often each job's effect has happened, for the job that had it most if one was sent twice.
func (f Findings) CheckEffects(effects map[uint32]int) {
	for _, job := range slices.Sorted(maps.Keys(f.Jobs)) {
		if isRecorded := len(f.Jobs[job].steps) > 0; effects[job] > 1 || (isRecorded && effects[job] == 0) {
			f.add(ErrEffect, job)
		}
	}
}

// HasSteps reports whether the job has recorded any.
func (h *history) HasSteps() bool { return len(h.steps) > 0 }
