package step

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
)

// current is a step that has begun, and must be ended.
type current struct {
	steprun.Start
	run  *steprun.Run
	name string
	sort journal.Type

	outer     *current    // the step in whose function it has begun, or nil
	isStopped atomic.Bool // a step inside it has stopped the run, so what its function returns is no result
}

func begin(ctx context.Context, name string, sort journal.Type) (*current, error) {
	s := &current{run: steprun.From(ctx), name: strings.TrimSpace(name), sort: sort}
	s.outer, _ = ctx.Value(currentKey{}).(*current)
	if s.run == nil {
		const format = "step %q: the context is not that of a job with steps; declare the task with shareq.WithSteps, and let a worker run it"
		return nil, shareq.Permanent(fmt.Errorf(format, name))
	}
	if s.name == "" || len(s.name) > wire.MaxNameBytes || !utf8.ValidString(s.name) {
		return nil, s.refuse(fmt.Errorf("a name must have 1 to %d bytes of UTF-8", wire.MaxNameBytes))
	}
	var err error
	if s.Start, err = s.run.Begin(s.name); err != nil {
		if _, isRefusal := err.(steprun.Refusal); isRefusal { //nolint:errorlint // a latched error may wrap an earlier refusal
			return nil, s.refuse(err)
		}
		return nil, s.latch(err)
	}
	switch {
	case s.Recorded != nil && s.Recorded.Type != sort:
		err = s.stop(fmt.Errorf("it was recorded as a %s, and is now a %s; give the new step a new name", s.Recorded.Type, sort))
	case s.hasEnded():
		return s, nil
	case s.run.Context.Err() != nil && s.HasGotOn && !shareq.Interrupted(ctx): // the steps before it have used the run's time
		err = s.stop(shareq.Snooze(0))
	case s.run.Context.Err() != nil:
		err = s.stop(runctx.Cause(s.run.Context))
	case sort != journal.Do && isOutcome(context.Cause(ctx)):
		if err = s.cutOff(context.Cause(ctx)); err == nil {
			return s, nil
		}
	default:
		return s, nil
	}
	s.end()
	return nil, err
}

// cutOff records that another step's failure has kept a wait from beginning. A later run could otherwise begin it after the compensation.
func (s *current) cutOff(cause error) error {
	step := s.newStep(journal.Failed, time.Now())
	if s.Recorded != nil && s.Recorded.State == journal.Waiting {
		step = *s.Recorded
		step.NoteStarted()
	} else if s.Recorded != nil { // for the next replay
		step.Children = s.Recorded.Children
	}
	step.State, step.Error, s.Recorded = journal.Failed, s.run.Sealing.SealText(wire.ClipError(cause.Error())), &step
	return s.record(step)
}

// failure takes a step that is open, and returns nil unless it is recorded as failed.
func (s *current) failure(step *journal.Step) error {
	switch {
	case step.Refused:
		return s.refuse(errors.New(step.Error))
	case step.State == journal.Failed:
		return errorOf(step)
	}
	return nil
}

// isOutcome reports whether an error is one that does not stop the run. An errgroup cancels its other steps with such a cause.
func isOutcome(err error) bool { return errors.Is(err, errFailed) || errors.Is(err, ErrTimeout) }

func (s *current) end() { s.run.End(s.Start) }

func (s *current) hasEnded() bool {
	return s.Recorded != nil && s.Recorded.State != journal.Waiting && s.Recorded.State != journal.Reopened
}

func (s *current) newStep(state journal.State, startedAt time.Time) journal.Step {
	return journal.Step{Name: s.name, Type: s.sort, State: state, StartedAt: startedAt.UTC(), After: s.Steps}
}

// stop latches an error, which keeps its meaning for the worker.
func (s *current) stop(err error) error {
	return s.latch(fmt.Errorf("step %.255q: %w", s.name, err))
}

// latch returns the error that has stopped the run, which may be an earlier one.
func (s *current) latch(err error) error {
	for outer := s.outer; outer != nil; outer = outer.outer {
		outer.isStopped.Store(true)
	}
	return s.run.Latch(err, throttlesLonger)
}

// stopOnPanic is deferred around a type's own JSON methods, whose panic would end the process if the step had a goroutine of its own.
func (s *current) stopOnPanic(err *error) {
	if panicked := recover(); panicked != nil {
		*err = s.stop(fmt.Errorf("panic: %v\n%s", panicked, debug.Stack()))
	}
}

// refuse latches a mistake of the handler's. No retry could mend it, and no compensation is to run for it.
func (s *current) refuse(err error) error { return s.stop(shareq.Permanent(err)) }

// decode latches an ordinary failure, since the next deploy may be able to read the result. Its text leaves the result out.
func decode[T any](s *current, data json.RawMessage) (value T, err error) {
	if len(data) == 0 {
		return value, nil
	}
	defer s.stopOnPanic(&err)
	if err = json.Unmarshal(data, &value); err == nil {
		return value, nil
	}
	var zero T
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return zero, s.stop(fmt.Errorf("its result is not a %T: the JSON at %q is not a %v", zero, "."+mismatch.Field, mismatch.Type))
	}
	return zero, s.stop(fmt.Errorf("its result is not a %T: the decoder returned a %T", zero, err))
}

// suspended is a snooze to middleware, and a wait to the worker.
type suspended struct {
	*steprun.Suspension
	snooze error
}

func (s suspended) Unwrap() []error { return []error{s.snooze, s.Suspension} }

// suspend latches a wait. Only a sleep is for a time: the others' homes know when they are over.
func (s *current) suspend(ctx context.Context, wait journal.Step) error {
	if s.Recorded == nil {
		if err := s.run.Reserve(&wait); err != nil {
			return s.refuse(err)
		}
	}
	if o := steprun.ObserverOf(ctx); o != nil {
		o.Wait(ctx, s.name, string(s.sort))
	}
	var length time.Duration
	if s.sort == journal.Sleep {
		length = time.Until(wait.Until)
	}
	return s.latch(suspended{Suspension: &steprun.Suspension{Step: wait}, snooze: shareq.Snooze(length)})
}

// throttlesLonger lets a throttle close its gate although a step beside it has stopped the run first. That step
// has recorded nothing, and comes to the same in the next run.
func throttlesLonger(err, earlier error) bool {
	waitOf := func(err error) time.Duration {
		if throttle, ok := errors.AsType[*rule.ThrottleError](err); ok {
			return throttle.Wait
		}
		return 0
	}
	outcome, _ := shareq.OutcomeOf(earlier)
	return outcome != shareq.Rejected && waitOf(err) > waitOf(earlier)
}
