package step

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
)

// Sleep has the job wait, for so long after it first came to this step. It returns nil in the run that follows.
func Sleep(ctx context.Context, name string, length time.Duration) error {
	s, err := begin(ctx, name, journal.Sleep)
	if err != nil {
		return err
	}
	defer s.end()
	if s.hasEnded() {
		_, err := outcomeOf[noResult](s, s.Recorded)
		return err
	}
	return s.suspend(ctx, s.waitFor(length))
}

// waitFor returns the wait as it was begun, or else a new one.
func (s *current) waitFor(length time.Duration) journal.Step {
	if s.Recorded != nil {
		return *s.Recorded
	}
	wait := s.newStep(journal.Waiting, time.Now())
	wait.Until = wait.StartedAt.Add(length)
	return wait
}

// Signal is a message that a job can wait for, and the type of its value: one declaration, made with
// [NewSignal], for senders and handlers alike. The value is up to 256 KiB of JSON.
type Signal[T any] struct{ name string }

var errEmptySignal = errors.New("the signal is empty; make one with step.NewSignal")

// NewSignal declares a signal. It panics unless the name has 1 to 200 bytes of UTF-8.
func NewSignal[T any](name string) Signal[T] {
	if name = strings.TrimSpace(name); name == "" || len(name) > wire.MaxSignalName || !utf8.ValidString(name) {
		panic(fmt.Sprintf("step: the name of a signal must have 1 to %d bytes of UTF-8, and %.40q does not", wire.MaxSignalName, name))
	}
	return Signal[T]{name: name}
}

// To describes the signal for the job with an id. Send it to the job's queue with [shareq.Queue.Send], or through an outbox.
//
// A signal is kept until a wait takes it or the job ends, and for a day while no job has the id. Give it a
// [shareq.ID] if it may be sent twice: a job takes each id once.
// On a queue that seals, give it the job's [shareq.Tenant], so that its value is erased along with the job's.
func (sig Signal[T]) To(jobID string, value T, opts ...shareq.EnqueueOption) shareq.Spec {
	data, err := steprun.Encode(wire.MaxResultBytes, value)
	if jobID = strings.TrimSpace(jobID); err == nil && (jobID == "" || len(jobID) > wire.MaxNameBytes) {
		err = fmt.Errorf("a job's id has 1 to %d bytes, not %d", wire.MaxNameBytes, len(jobID))
	}
	if sig.name == "" {
		err = errEmptySignal
	}
	if err != nil {
		return steprun.Refuse(fmt.Errorf("step: signal %q: %w", sig.name, err)).(shareq.Spec)
	}
	return shareq.NewTask[[]byte](wire.SignalPrefix+sig.name).Spec(data, append(opts[:len(opts):len(opts)], shareq.Key(jobID))...)
}

// Wait has the job wait for the signal, and returns its value in the run that follows. Each wait takes one,
// the earliest first. It returns [ErrTimeout] if none was sent within the timeout after the job first came to this step.
//
// A signal that was sent in time wins, however late it arrives. So a timeout waits for the queue's backlog.
func (sig Signal[T]) Wait(ctx context.Context, name string, timeout time.Duration) (value T, err error) {
	s, err := begin(ctx, name, journal.Signal)
	if err != nil {
		return value, err
	}
	defer s.end()
	switch {
	case sig.name == "":
		return value, s.refuse(errEmptySignal)
	case !s.hasEnded():
		wait := s.waitFor(timeout)
		wait.Signal = sig.name
		return value, s.suspend(ctx, wait)
	case s.Recorded.State == journal.TimedOut:
		return value, ErrTimeout
	}
	return outcomeOf[T](s, s.Recorded)
}
