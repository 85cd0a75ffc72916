package step

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
)

// Do runs a function, unless the step is recorded, and returns once its result would survive the process.
// The result is up to 256 KiB of JSON, and comes back decoded from that on every run, the first too.
//
// An ordinary error or a panic has the job retried by its task's policy, with attempts counted from the last recorded
// step. A [shareq.Snooze] costs none. A [shareq.Permanent] error, or that of the last attempt, is recorded and
// comes back as an [*Error]. The function does run again if a fault comes before the step is recorded; see [Key].
func Do[T any](ctx context.Context, name string, run func(context.Context) (T, error)) (result T, err error) {
	s, err := begin(ctx, name, journal.Do)
	if err != nil {
		return result, err
	}
	defer s.end()
	defer s.stopOnPanic(&err)
	if s.Recorded != nil {
		return outcomeOf[T](s, s.Recorded)
	}
	step := s.newStep(journal.Succeeded, time.Now())
	value, err := perform(ctx, s, run)
	_, isEmpty := any(value).(noResult)
	switch {
	case s.isStopped.Load():
		return result, s.run.Latched()
	case err != nil && !s.isFinal(ctx, err):
		return result, s.stop(err)
	case err != nil:
		step.State, step.Error = journal.Failed, wire.ClipError(fmt.Sprint(err)) // which survives a typed nil
	case !isEmpty:
		step.Result, err = steprun.Encode(wire.MaxResultBytes, value)
	}
	if step.State == journal.Succeeded && err != nil { // the journal must say that the function has run, or a replay could resume before it
		step.State, step.Refused, step.Error = journal.Failed, true, wire.ClipError("its result cannot be recorded: "+err.Error())
	}
	step.Result, step.Error = s.run.Sealing.SealJSON(sealing.Step, step.Result), s.run.Sealing.SealText(step.Error)
	if err := s.run.Reserve(&step); err != nil && !step.Refused {
		step.State, step.Refused, step.Result, step.Error = journal.Failed, true, nil, err.Error()
	}
	if err := s.record(step); err != nil {
		return result, err
	}
	return outcomeOf[T](s, &step)
}

type noResult struct{}

// Run is [Do] for a function that has no result.
func Run(ctx context.Context, name string, run func(context.Context) error) error {
	_, err := Do(ctx, name, func(ctx context.Context) (noResult, error) { return noResult{}, run(ctx) })
	return err
}

func outcomeOf[T any](s *current, recorded *journal.Step) (result T, err error) {
	step, err := s.open(recorded)
	if err != nil {
		return result, err
	}
	if err := s.failure(step); err != nil {
		return result, err
	}
	return decode[T](s, step.Result)
}

// perform makes a failure of a panic, which would end the process if the step had a goroutine of its own.
func perform[T any](ctx context.Context, s *current, run func(context.Context) (T, error)) (value T, err error) {
	ctx = context.WithValue(ctx, currentKey{}, s)
	if o := steprun.ObserverOf(ctx); o != nil {
		var done func(error)
		ctx, done = o.Do(ctx, s.name)
		defer func() { done(err) }()
	}
	hasReturned := false
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		} else if !hasReturned {
			err = s.stop(errors.New("it has ended its goroutine"))
		}
	}()
	value, err = run(ctx)
	hasReturned = true
	return value, err
}

// isFinal reports whether a failure is the step's outcome. One that the worker or another step has caused is not:
// a step that runs beside one which has stopped the run may well have had its context cancelled for that.
// But one that is cancelled for another's final failure fails for good too, or no run would get to the compensation.
func (s *current) isFinal(ctx context.Context, err error) bool {
	if latched := s.run.Latched(); shareq.Interrupted(ctx) || (latched != nil && (errors.Is(err, latched) || ctx.Err() != nil)) {
		return false
	}
	outcome, _ := shareq.OutcomeOf(err)
	return isOutcome(context.Cause(ctx)) || outcome == shareq.Rejected || (outcome == shareq.Failed && s.IsLastTry)
}

func (s *current) record(step journal.Step) error {
	step.EndedAt = time.Now().UTC()
	crash := steprun.CrasherOf(s.run.Context)
	if crash != nil && crash(s.key(), false) {
		return s.stop(shareq.ErrLockLost)
	}
	if err := s.run.Record(step); err != nil {
		return s.stop(fmt.Errorf("record it: %w", err))
	}
	if crash != nil && crash(s.key(), true) {
		return s.stop(shareq.ErrLockLost)
	}
	return nil
}

type currentKey struct{}

// Key returns the idempotency key of the step whose function was given ctx: 32 hexadecimal digits, which are the same each
// time that it runs, also after a replay that resumes. Another step, another group, or a later job with the id, has another. Outside a step it is "".
func Key(ctx context.Context) string {
	s, ok := ctx.Value(currentKey{}).(*current)
	if !ok {
		return ""
	}
	return s.key()
}

func (s *current) key() string {
	var text []byte
	for _, part := range [...]string{runctx.Group(s.run.Context), s.run.Job.ID, s.run.Origin(), s.name} {
		text = wire.AppendField(text, []byte(part))
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}
