package usercode

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/seal"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// Opener opens the sealed jobs of one queue, for which it may wait for the user's keys. It is safe for concurrent use.
type Opener struct {
	Keys *sealing.Keyring

	log     *slog.Logger
	waited  func()
	warning rate.Sometimes
}

// NewOpener returns one that calls waited each time that a job must wait for a key.
func NewOpener(keys *sealing.Keyring, log *slog.Logger, waited func()) *Opener {
	return &Opener{Keys: keys, log: log, waited: waited, warning: rate.Sometimes{Interval: time.Minute}}
}

// Open returns a sealed job's arguments. Its error is [policy.ErrErased], or what a handler would return: a snooze
// while the key cannot be had, or a permanent one for bytes that are damaged.
func (o *Opener) Open(ctx context.Context, subject *sealing.Subject, value []byte) (*sealing.Job, []byte, error) {
	job := &sealing.Job{Keys: o.Keys, Seal: subject}
	plain, err := job.OpenValue(ctx, value)
	switch unavailable, isUnavailable := errors.AsType[*sealing.UnavailableError](err); {
	case isUnavailable:
		return nil, nil, fmt.Errorf("%w: %w", shareq.Snooze(unavailable.Wait()), err)
	case errors.Is(err, seal.ErrErased):
		return nil, nil, policy.ErrErased
	case err != nil:
		return nil, nil, shareq.Permanent(err)
	}
	return job, plain, nil
}

// Seal returns the value of a job that the worker makes. If it cannot, it counts and logs that as a wait.
func (o *Opener) Seal(ctx context.Context, subject sealing.Subject, plain []byte) (sealed []byte, ok bool) {
	sealed, err := o.Keys.SealValue(ctx, subject, plain)
	if err != nil && ctx.Err() == nil {
		o.noteWait(err)
	}
	return sealed, err == nil
}

// NoteWait reports whether an error is for want of a key, and if so counts and logs it.
func (o *Opener) NoteWait(err error) bool {
	unavailable, ok := errors.AsType[*sealing.UnavailableError](err)
	if ok {
		o.noteWait(unavailable.Cause)
	}
	return ok
}

func (o *Opener) noteWait(cause error) {
	o.waited()
	o.warning.Do(func() { o.log.Warn("sealed jobs wait for a key", "error", cause) })
}

// WithText returns an error with the meaning of a user's, and a text that may be stored.
func WithText(cause error, text string) error { return sealedError{cause: cause, text: text} }

type sealedError struct {
	cause error
	text  string
}

func (e sealedError) Error() string { return e.text }
func (e sealedError) Unwrap() error { return e.cause }
