package shareq

import (
	"context"
	"errors"
	"slices"

	"github.com/shareq-go/shareq/internal/runctx"
)

// A Handler runs one attempt at a job. Its error decides what becomes of the
// job: see [OutcomeOf].
type Handler interface {
	Handle(ctx context.Context, msg *Message) error
}

// HandlerFunc is a function that is a [Handler].
type HandlerFunc func(ctx context.Context, msg *Message) error

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, msg *Message) error { return f(ctx, msg) }

// Middleware wraps a [Handler]. Recovery, renewal, retries and dead letters
// belong to the worker, so no order of middleware can lose a job.
type Middleware func(Handler) Handler

// Why a worker ends a handler's context, as [context.Cause] reports it. An error
// that the handler returns afterwards is no failure, and costs no attempt.
var (
	// ErrShutdown means that the job outlasted the shutdown timeout. It will start again.
	ErrShutdown = errors.New("shareq: the worker is shutting down")

	// ErrLockLost means that the worker's lock or lease has ended, so the job may
	// already be running elsewhere.
	ErrLockLost = errors.New("shareq: the worker lost its lock on the job")

	// ErrCancelled means that the job was cancelled. Unless the handler returns nil, the
	// job ends there, with no retry and no dead letter.
	ErrCancelled = errors.New("shareq: the job was cancelled")
)

// Interrupted reports whether the worker has stopped the run that ctx belongs to, for
// [ErrShutdown], [ErrLockLost] or [ErrCancelled]. The handler's error is then no failure,
// whatever [OutcomeOf] says of it, so middleware should not count or report it as one.
func Interrupted(ctx context.Context) bool {
	cause := runctx.Cause(ctx)
	return errors.Is(cause, ErrShutdown) || errors.Is(cause, ErrLockLost) || errors.Is(cause, ErrCancelled)
}

// wrap puts the first middleware outermost.
func wrap(h Handler, middleware []Middleware) Handler {
	for _, m := range slices.Backward(middleware) {
		h = m(h)
	}
	return h
}
