package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// Result is what a layer has seen of a scenario.
type Result struct {
	Events          []workload.Event
	Letters         []*kgo.Record
	Statuses        []*kgo.Record
	Retries         []*kgo.Record
	ScheduleChanges []checker.ScheduleChange
	Hooked          map[uint32]bool // the jobs for which HandleDeadLetter has succeeded

	// Repeats returns how often faults may have doubled a job. The jobs that
	// a producer has sent twice, and the links after a doubled job, are allowed for here.
	Repeats func(job uint32) int
	// KnowsRepeats means that Repeats is above 0 only for the very jobs that a fault has struck.
	KnowsRepeats bool
}

var errNoHook = errors.New("is a dead letter for which HandleDeadLetter never succeeded")

// PlanOf returns the plan in the value of a job's record. That of a signal has only the job's number.
func PlanOf(value []byte) (p workload.Plan, err error) {
	if json.Unmarshal(value, &p.Job) == nil { // it is a signal
		return p, nil
	}
	err = json.Unmarshal(value, &p)
	return p, err
}

// Check holds a result against the guarantees.
func (s *Scenario) Check(r *Result) (checker.Findings, error) {
	var letters []checker.Letter
	for _, raw := range r.Letters {
		letter, err := wire.ParseLetter(raw)
		p, planErr := PlanOf(workload.NewOpener().Value(&letter.Job))
		if err = errors.Join(err, planErr); err != nil {
			return checker.Findings{}, fmt.Errorf("the dead letter at offset %d: %w", raw.Offset, err)
		}
		letters = append(letters, checker.Letter{Job: p.Job, Reason: shareq.Reason(letter.Reason)})
	}
	found := checker.Check(r.Events, letters, s.Strictness)
	for _, letter := range letters {
		if s.Hook && !r.Hooked[letter.Job] && !s.isCancelled(letter.Job) {
			found.Broken[errNoHook] = append(found.Broken[errNoHook], letter.Job)
		}
	}
	found.Excuse(checker.ErrRestarted, s.isCancelled)
	if r.KnowsRepeats {
		found.WasDoubled = func(job uint32) bool { return r.Repeats(job) > 0 }
	}
	s.excuseTooCostly(found)
	found.HasCosts = s.Costs
	found.CheckGates()
	found.CheckLinks(s.before)
	s.checkRepeatsAndBatches(found, r.Repeats)
	s.checkKeys(found, r.Repeats)
	err := s.checkSteering(found, r)
	for _, rule := range []error{checker.ErrStepRanAgain, checker.ErrFalseOutcome, checker.ErrTwoEnds} {
		found.Excuse(rule, func(job uint32) bool { return s.mayBeMadeTwice(job, r.Repeats) })
	}
	return found, errors.Join(err, s.checkTicks(r), found.Err())
}

// mayBeMadeTwice reports whether a job is a link or a callback that a fault may have made a second time, which is then a job of its own.
func (s *Scenario) mayBeMadeTwice(job uint32, repeats func(job uint32) int) bool {
	first, isLink := s.before[job]
	return (isLink && repeats(first) > 0) || (isCallback(job) && repeats(job) > 0)
}

func (s *Scenario) checkRepeatsAndBatches(found checker.Findings, byFaults func(job uint32) int) {
	resent := map[uint32]int{}
	for _, r := range s.Requests {
		if r.Kind != SendBatch {
			continue
		}
		callback := r.Jobs[len(r.Jobs)-1].Job
		if _, wasSent := resent[callback]; !wasSent {
			resent[callback] = 0
			found.CheckBatch(callback)
			continue
		}
		for _, member := range r.Jobs[:workload.BatchMembers] {
			resent[member.Job]++
		}
	}
	found.CheckRepeats(func(job uint32) int {
		repeats := byFaults(job) + resent[job]
		if first, isLink := s.before[job]; isLink {
			repeats += byFaults(first) + resent[first]
		}
		return repeats
	})
}

// keys returns the unique and debounced jobs, by key.
func (s *Scenario) keys() (keys [][]uint32) {
	byBurst := map[uint32][]uint32{}
	for _, r := range s.Requests {
		for _, p := range r.Jobs {
			if r.Kind == Enqueue && hasLifeRule(p.Job) {
				byBurst[workload.BurstOf(p.Job)] = append(byBurst[workload.BurstOf(p.Job)], p.Job)
			}
		}
	}
	for _, burst := range slices.Sorted(maps.Keys(byBurst)) {
		keys = append(keys, byBurst[burst])
	}
	return keys
}

func (s *Scenario) isCancelled(job uint32) bool {
	return slices.ContainsFunc(s.Requests, func(r Request) bool {
		return r.Kind == Cancel && slices.ContainsFunc(r.Jobs, func(p workload.Plan) bool { return p.Job == job })
	})
}

func (s *Scenario) checkKeys(found checker.Findings, repeats func(job uint32) int) {
	isCalm := s.Strictness == checker.Undisturbed && len(s.Faults) == 0 && !slices.Contains(s.uses, "pauses")
	for _, jobs := range s.keys() {
		if workload.IsDebounced(jobs[0]) && s.Strictness == checker.AtLeastOnce {
			excuseDoubled(found, jobs, repeats)
		}
		// One copy of a doubled job may be skipped, and the other reach the gate only when that has forgotten why.
		found.Excuse(checker.ErrRanDuplicate, func(job uint32) bool { return slices.Contains(jobs, job) && repeats(job) > 0 })
		_, areLinks := s.before[jobs[0]]
		switch {
		case slices.ContainsFunc(jobs, s.isCancelled): // a job that is enqueued in place of a cancelled one runs, whatever became of that
			found.Excuse(checker.ErrRanDuplicate, func(job uint32) bool { return slices.Contains(jobs, job) })
		case workload.IsDebounced(jobs[0]) && (!areLinks || s.Strictness > checker.AtLeastOnce): // a repeat makes a link anew
			found.CheckDebounce(jobs, s.before, isCalm && s.Slots == roomySlots && !s.SmallWindow)
		}
	}
}

// excuseDoubled takes the jobs of a debounced key. One copy of a doubled job may run while the other is replaced, and the
// ledger then shows no repeat. That happens when an owner has chosen the job, and its write arrives after the next owner's choice.
func excuseDoubled(found checker.Findings, jobs []uint32, repeats func(job uint32) int) {
	if slices.ContainsFunc(jobs, func(job uint32) bool { return repeats(job) > 0 }) {
		found.Excuse(checker.ErrOverLimit, func(job uint32) bool { return slices.Contains(jobs, job) })
	}
	older := jobs[:len(jobs)-1]
	found.Excuse(checker.ErrLost, func(job uint32) bool { return slices.Contains(older, job) && repeats(job) > 0 })
}

func (s *Scenario) checkSteering(found checker.Findings, r *Result) error {
	outcomes := map[uint32]checker.Outcome{}
	err := checker.ReadOutcomes(func(yield func(*kgo.Record, error) bool) {
		for _, raw := range r.Statuses {
			if !yield(raw, nil) {
				return
			}
		}
	}, outcomes)
	for _, jobs := range s.keys() {
		if s.SharedIDs && s.Tracked {
			found.CheckSharedID(s.ID(jobs[0]), jobs, outcomes)
		}
	}
	found.CheckSteering(r.Events, outcomes)
	found.Excuse(checker.ErrFalseStatus, func(job uint32) bool {
		first, isLink := s.before[job]
		neverCame := isLink && s.isCancelled(first) && outcomes[job] == checker.Outcome{}
		return !s.Tracked || neverCame
	})
	return err
}
