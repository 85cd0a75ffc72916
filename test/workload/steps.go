package workload

import (
	"context"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/step"
)

// Steps is what a job does in steps, before it does what its behaviour says. Without any, its task has none.
type Steps uint8

// The parts, which can be combined.
const (
	TwoSteps Steps = 1 << iota
	ThreeMoreSteps
	Sleeps
	Waits
	IsSignalled // by whoever enqueues it
	Calls

	// These are of the two children of a call, whose plans have their parent's number.
	PlainChild
	ChildWithSteps
)

// The lengths of the waits.
const (
	SleepLength   = 300 * time.Millisecond
	SignalTimeout = 2 * time.Second
)

// The outcomes of a wait for a signal and of a call. That of a function is at random.
const (
	TimedOut uint32 = iota
	AsSent
	NotAsSent
)

// Go is the signal that jobs wait for. Its value is the job's number.
var Go = step.NewSignal[uint32]("go")

// DrawSteps returns some, with a signal only if the job can be sent one.
func DrawSteps(random *rand.Rand, canBeSignalled bool) Steps {
	steps := TwoSteps | Steps(random.Uint32())&(Sleeps|Waits|Calls)
	if steps&Waits != 0 && canBeSignalled && random.IntN(4) > 0 {
		steps |= IsSignalled
	}
	return steps
}

// IsChild reports whether the plan is that of a child.
func (s Steps) IsChild() bool { return s&(PlainChild|ChildWithSteps) != 0 }

// Step is one of a job's.
type Step struct {
	Number int // no two have the same, not even a child's and its parent's
	Type   journal.Type
	part   Steps
}

// Name returns the step's.
func (s Step) Name() string { return strconv.Itoa(s.Number) }

// The steps that the checker knows by their numbers.
const (
	EffectStep = 0
	SignalStep = 3
	CallStep   = 5
)

// List returns the steps in their order.
func (s Steps) List() []Step {
	all := []Step{
		{EffectStep, journal.Do, TwoSteps}, {1, journal.Do, ThreeMoreSteps}, {2, journal.Sleep, Sleeps}, {SignalStep, journal.Signal, Waits},
		{4, journal.Do, ThreeMoreSteps}, {CallStep, journal.Call, Calls}, {6, journal.Do, ThreeMoreSteps}, {7, journal.Do, TwoSteps},
		{8, journal.Do, ChildWithSteps},
	}
	return slices.DeleteFunc(all, func(one Step) bool { return s&one.part == 0 })
}

// Children returns those that a job calls. Each has its parent's number for a result.
func (t Tasks) Children(parent uint32) []shareq.Spec {
	plain, stepped := Plan{Job: parent, Steps: PlainChild}, Plan{Job: parent, Steps: ChildWithSteps}
	return []shareq.Spec{t.For(plain).Spec(plain), t.For(stepped).Spec(stepped)}
}

// OutcomeOf returns that of a wait or a call which has come back with some values.
func OutcomeOf(job uint32, values ...uint32) uint32 {
	if slices.ContainsFunc(values, func(value uint32) bool { return value != job }) {
		return NotAsSent
	}
	return AsSent
}

// StepValue packs what a handler has got from a step into the Value of an [Event]. The
// source tells apart the two jobs of a batch's member that was sent twice.
func StepValue(source shareq.Position, number int, outcome uint32) int64 {
	return int64(crc32.ChecksumIEEE([]byte(source.String()))>>9)<<40 | int64(number)<<32 | int64(outcome)
}

// StepOf undoes [StepValue]. The key is that of the step in one job.
func StepOf(value int64) (key int64, number int, outcome uint32) {
	return value >> 32, int(uint8(value >> 32)), uint32(value)
}

// Stepper does the steps of real handlers.
type Stepper struct {
	Tasks Tasks
	// Effect, if set, is called in the function of the EffectStep.
	Effect func(context.Context, shareq.Job[Plan]) error
}

// Perform does a job's steps, and then what [Perform] does, unless it is a child.
func (s Stepper) Perform(ctx context.Context, job shareq.Job[Plan], note progressNote) (EventType, time.Duration, error) {
	for _, one := range job.Args.Steps.List() {
		outcome, err := s.perform(ctx, job, one)
		if result, _ := shareq.OutcomeOf(err); result == shareq.Snoozed {
			return Snoozed, 0, err
		}
		if err != nil {
			return Cancelled, 0, err
		}
		note(Stepped, StepValue(job.Source, one.Number, outcome))
	}
	if job.Args.Steps.IsChild() {
		return Succeeded, 0, job.SetResult(job.Args.Job)
	}
	return Perform(ctx, job, note)
}

func (s Stepper) perform(ctx context.Context, job shareq.Job[Plan], one Step) (outcome uint32, err error) {
	number := job.Args.Job
	switch one.Type {
	case journal.Sleep:
		return 0, step.Sleep(ctx, one.Name(), SleepLength)
	case journal.Signal:
		value, err := Go.Wait(ctx, one.Name(), SignalTimeout)
		if errors.Is(err, step.ErrTimeout) {
			return TimedOut, nil
		}
		return OutcomeOf(number, value), err
	case journal.Call:
		results, err := step.Call[uint32](ctx, one.Name(), s.Tasks.Children(number)...)
		if _, hasFailed := errors.AsType[*step.Error](err); hasFailed {
			return NotAsSent, nil
		}
		return OutcomeOf(number, results...), err
	}
	return step.Do(ctx, one.Name(), func(ctx context.Context) (uint32, error) {
		if one.Number == EffectStep && s.Effect != nil {
			return rand.Uint32(), s.Effect(ctx, job)
		}
		return rand.Uint32(), nil
	})
}
