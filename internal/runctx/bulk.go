package runctx

import (
	"context"
	"time"
)

// TypedJob is a shareq.Job of some type, which only its own [Bulk] knows.
type TypedJob interface{ IdempotencyKey() string }

// Bulk is a handler that takes many jobs in one call.
type Bulk struct {
	Kind string
	Size int
	Wait time.Duration

	// Call returns an error for each job. It takes the jobs over, so none may be given twice.
	// An error that is for all of them passes through share.
	Call func(ctx context.Context, jobs []TypedJob, share func(error) error) []error
}

// MemberKey is the context key under which the worker offers a Member.
type MemberKey struct{}

// Member is a run that may share its handler's call with others.
type Member interface {
	// Join returns the job's result once the call has ended, or the cause of ctx if that
	// ends before the call begins. A direct job's result goes straight to the worker instead.
	Join(ctx context.Context, bulk *Bulk, job TypedJob) error
}

// Handle runs a job with others if the run that ctx belongs to allows that, and else alone.
func (b *Bulk) Handle(ctx context.Context, job TypedJob) error {
	if member, ok := ctx.Value(MemberKey{}).(Member); ok {
		return member.Join(ctx, b, job)
	}
	return b.CallAlone(ctx, job)
}

// CallAlone makes a call with one job.
func (b *Bulk) CallAlone(ctx context.Context, job TypedJob) error {
	return b.Call(ctx, []TypedJob{job}, func(err error) error { return err })[0]
}

// WithoutRun returns a context that belongs to no one job's run.
func WithoutRun(ctx context.Context) context.Context { return withoutRun{ctx} }

type withoutRun struct{ context.Context }

func (c withoutRun) Value(key any) any {
	switch key.(type) {
	case Key, MemberKey:
		return nil
	}
	return c.Context.Value(key)
}
