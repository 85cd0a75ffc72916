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
// error for each job, in the order in which the handler has left its slice, and nil for one that is
// done. If it is empty, all are done.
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
	many := &runctx.Bulk{Kind: t.kind, Size: bulk.Size, Wait: bulk.Wait, Call: func(ctx context.Context, gathered []runctx.TypedJob, share func(error) error) []error {
		jobs := make([]Job[T], len(gathered))
		for i, job := range gathered {
			carrier := job.(*Job[T])
			jobs[i], *carrier = *carrier, Job[T]{}
			jobs[i].Run.place = i + 1
			carriers.Put(carrier)
		}
		err := handle(ctx, jobs)
		if _, perJob := errors.AsType[JobErrors](err); !perJob {
			return slices.Repeat([]error{share(err)}, len(jobs))
		}
		return inGivenOrder(errorOfEach(err, len(jobs), share), func(i int) int { return jobs[i].Run.place })
	}}
	t.Handle(mux, func(ctx context.Context, job Job[T]) error {
		carrier := carriers.Get().(*Job[T])
		*carrier = job
		return many.Handle(ctx, carrier)
	}, middleware...)
	registry.Of(mux).Kinds[t.kind].Bulk = new(registry.Bulk(bulk))
}

// errorOfEach returns what a bulk handler's error means for each place in its slice.
func errorOfEach(err error, jobs int, share func(error) error) []error {
	if _, found := errors.AsType[JobErrors](err); !found {
		return slices.Repeat([]error{share(err)}, jobs)
	}
	switch err := err.(type) { //nolint:errorlint // it takes the error apart, one layer at a time
	case JobErrors:
		if len(err) == 0 {
			return make([]error, jobs)
		}
		if len(err) != jobs {
			return slices.Repeat([]error{fmt.Errorf("shareq: the handler returned JobErrors of length %d for %d jobs", len(err), jobs)}, jobs)
		}
		return err
	case *outcomeError: // a mark around JobErrors is for all
	case interface{ Unwrap() error }:
		return errorOfEach(err.Unwrap(), jobs, share)
	case interface{ Unwrap() []error }: // an error beside JobErrors, such as a failed commit, is for all
		each := make([]error, jobs)
		for _, part := range err.Unwrap() {
			for i, own := range errorOfEach(part, jobs, share) {
				each[i] = errors.Join(each[i], own)
			}
		}
		return each
	}
	return slices.Repeat([]error{share(err)}, jobs)
}

var errJobsOverwritten = errors.New("shareq: the handler has moved jobs and overwritten others, so its JobErrors cannot be matched to them")

// inGivenOrder undoes a handler's sorting of its jobs. placeOf returns the place, from 1, at which
// the job that is now at an index was given; 0 if the handler has put another value there.
func inGivenOrder(errs []error, placeOf func(index int) int) []error {
	moved, failed := false, false
	for i, err := range errs {
		moved = moved || (placeOf(i) != i+1 && placeOf(i) != 0)
		failed = failed || err != nil
	}
	if !moved || !failed {
		return errs
	}
	given, taken := make([]error, len(errs)), make([]bool, len(errs))
	for i, err := range errs {
		index := placeOf(i) - 1
		if index < 0 || index >= len(errs) || taken[index] {
			return slices.Repeat([]error{errJobsOverwritten}, len(errs))
		}
		given[index], taken[index] = err, true
	}
	return given
}
