package shareq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/runctx"
)

// Bulk says how jobs gather for [Task.HandleMany].
type Bulk struct {
	// Size is the most jobs in one call, from 1 to 10,000.
	Size int

	// Wait is how long the first job of a call waits for the others; the default is a second.
	Wait time.Duration
}

// JobErrors is the result of a bulk handler whose jobs ended differently. It has an
// error for each job, in order, and nil for one that is done.
type JobErrors []error

// Error counts the failures and gives the first.
func (e JobErrors) Error() string { return (&EnqueueError{Errs: e}).Error() }

// HandleMany registers a handler that takes many of the task's jobs in one call and one
// slot. It returns nil if all are done, one error for all, or [JobErrors].
//
// Each job has its own attempts and outcome, and passes through the middleware alone.
// The call's context has the values of the first job's, and ends when those of all have.
// The jobs of a call come from one queue. It panics if the kind already has a handler.
func (t Task[T]) HandleMany(mux *Mux, bulk Bulk, handle func(context.Context, []Job[T]) error, middleware ...Middleware) {
	bulk.Wait = cmp.Or(bulk.Wait, time.Second)
	carriers := sync.Pool{New: func() any { return new(Job[T]) }} // each takes one job as far as its call
	many := &runctx.Bulk{Kind: t.kind, Size: bulk.Size, Wait: bulk.Wait, Call: func(ctx context.Context, gathered []runctx.TypedJob) []error {
		jobs := make([]Job[T], len(gathered))
		for i, job := range gathered {
			carrier := job.(*Job[T])
			jobs[i], *carrier = *carrier, Job[T]{}
			carriers.Put(carrier)
		}
		return errorOfEach(handle(ctx, jobs), len(jobs))
	}}
	t.Handle(mux, func(ctx context.Context, job Job[T]) error {
		carrier := carriers.Get().(*Job[T])
		*carrier = job
		return many.Handle(ctx, carrier)
	}, middleware...)
	registry.Of(mux).Kinds[t.kind].Bulk = new(registry.Bulk(bulk))
}

func errorOfEach(err error, jobs int) []error {
	each, ok := errors.AsType[JobErrors](err)
	if _, marked := errors.AsType[*outcomeError](err); !ok || marked { // a mark around JobErrors is for all
		return slices.Repeat([]error{err}, jobs)
	}
	if len(each) != jobs {
		return slices.Repeat([]error{fmt.Errorf("shareq: the handler returned JobErrors of length %d for %d jobs", len(each), jobs)}, jobs)
	}
	return each
}
