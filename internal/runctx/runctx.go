// Package runctx is how the worker and middleware speak about one run of a handler,
// through its context. It keeps no state, and any goroutine of the run may call it.
package runctx

import (
	"context"
	"time"

	"github.com/shareq-go/shareq/internal/sealing"
)

// Key is the context key under which the worker offers a Run.
type Key struct{}

// Run is the worker's view of one call of a handler. It is safe for concurrent use.
type Run interface {
	// Overdue notes that the handler has been cancelled, so that the worker can
	// report one that keeps running.
	Overdue()

	// MaxSnooze is the longest snooze that does not make the job a dead letter; 0 for no limit.
	MaxSnooze() time.Duration

	// Interruption is why the worker has cancelled the handler, or nil.
	Interruption() error

	// Group is the group for which the worker reads the job's queue.
	Group() string
}

// Group returns the group of the run which ctx belongs to, or "" outside a worker.
func Group(ctx context.Context) string {
	if run, ok := ctx.Value(Key{}).(Run); ok {
		return run.Group()
	}
	return ""
}

// Cause is why the worker has cancelled the run which ctx belongs to, or else
// [context.Cause], in which an earlier timeout would hide the worker's reason.
func Cause(ctx context.Context) error {
	if run, ok := ctx.Value(Key{}).(Run); ok && run.Interruption() != nil {
		return run.Interruption()
	}
	return context.Cause(ctx)
}

// ReportOverdue says that the run which ctx belongs to should have ended now.
func ReportOverdue(ctx context.Context) {
	if run, ok := ctx.Value(Key{}).(Run); ok {
		run.Overdue()
	}
}

// CapSnooze shortens a wait to the MaxSnooze of the run which ctx belongs to.
func CapSnooze(ctx context.Context, wait time.Duration) time.Duration {
	if run, ok := ctx.Value(Key{}).(Run); ok && run.MaxSnooze() > 0 {
		return min(wait, run.MaxSnooze())
	}
	return wait
}

// Sealer is the part of a [Run] that has its job's keys.
type Sealer interface{ Sealing() *sealing.Job }

// Sealing returns that of the run which ctx belongs to. Outside a worker, nothing is sealed.
func Sealing(ctx context.Context) *sealing.Job {
	if run, ok := ctx.Value(Key{}).(Sealer); ok {
		return run.Sealing()
	}
	return new(sealing.Job)
}
