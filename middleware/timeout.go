package middleware

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/runctx"
)

// Timeout ends the handler's context after d, or never if d is 0. The innermost
// Timeout counts, so a task's own replaces the mux's, whether longer or shorter.
//
// The handler's result stands: an error fails the attempt, and nil is a success
// however late. A handler that ignores its context keeps its slot, so the job never
// runs beside its own retry; the worker reports it. Timeout panics if d is negative.
func Timeout(d time.Duration) shareq.Middleware {
	if d < 0 {
		panic(fmt.Sprintf("middleware: the timeout %v is negative", d))
	}
	return func(next shareq.Handler) shareq.Handler {
		expired := fmt.Errorf("timed out after %v: %w", d, context.DeadlineExceeded)
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			if outer, ok := ctx.Value(timeoutKey{}).(*timeout); ok {
				var release func()
				ctx, release = outer.lift(ctx)
				defer release()
			}
			t := &timeout{parent: ctx, expired: expired}
			if d > 0 {
				var cancel context.CancelFunc
				t.deadline = time.Now().Add(d)
				ctx, cancel = context.WithDeadlineCause(ctx, t.deadline, expired)
				defer cancel()
			}
			ctx = context.WithValue(ctx, timeoutKey{}, t)
			defer context.AfterFunc(ctx, func() { t.report(ctx) })()
			defer t.retire()

			err := next.Handle(ctx, msg)
			if inForce := t.retire(); inForce && err != nil && t.ended(ctx) && !errors.Is(err, expired) {
				return fmt.Errorf("timed out after %v: %w", d, err)
			}
			return err
		})
	}
}

type timeoutKey struct{}

// timeout is one Timeout's hold on one run.
type timeout struct {
	parent   context.Context
	deadline time.Time
	expired  error

	mu      sync.Mutex
	retired bool // the handler has returned, or an inner Timeout has taken over
}

func (t *timeout) ended(ctx context.Context) bool { return errors.Is(context.Cause(ctx), t.expired) }

func (t *timeout) report(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.retired && t.ended(ctx) {
		runctx.ReportOverdue(ctx)
	}
}

func (t *timeout) retire() (wasInForce bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	wasInForce, t.retired = !t.retired, true
	return wasInForce
}

// lift returns ctx without this timeout. What the worker and the middleware in
// between have added stays: values, cancellations and earlier deadlines.
func (t *timeout) lift(ctx context.Context) (lifted context.Context, release func()) {
	t.retire()
	if t.deadline.IsZero() {
		return ctx, func() {}
	}
	lifted, cancel := context.WithCancelCause(withValues{t.parent, context.WithoutCancel(ctx)})
	cancelDeadline := func() {}
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(t.deadline) {
		lifted, cancelDeadline = context.WithDeadline(lifted, deadline)
	}
	stop := context.AfterFunc(ctx, func() {
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			cancel(context.Cause(ctx))
		}
	})
	return lifted, func() { stop(); cancelDeadline(); cancel(nil) }
}

// withValues ends with its Context, and has the values of a descendant of that.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key) // context.Cause finds the cause this way
}
