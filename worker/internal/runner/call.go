package runner

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

// quickCall is the longest call after which it pays to fetch the next group ahead.
const quickCall = 100 * time.Millisecond

// call runs a bulk handler in a slot, and keeps the slot until the jobs have left their middleware.
func (r *Runner) call(g *group) pool.Result {
	start := time.Now()
	if r.startGroup(g, start); len(g.entries) == 0 {
		close(g.done)
		return pool.Result{}
	}
	r.metrics.BulkCalled(g.bulk.Kind, len(g.entries))
	g.entries[0].member.slot.parked.Store(false) // it stands for the call, should that get stuck
	r.callHandler(g)
	if time.Since(start) > quickCall {
		return pool.Result{Finished: 1}
	}
	return pool.Result{Finished: len(g.entries)}
}

// callHandler gives each job its error, even if the handler panics or ends its goroutine.
func (r *Runner) callHandler(g *group) {
	ctx, cancel := context.WithCancelCause(runctx.WithoutRun(context.WithoutCancel(g.entries[0].ctx)))
	context.AfterFunc(g.entries[0].ctx, func() { cancel(awaitLastEnd(ctx, g.entries)) })
	jobs := make([]runctx.TypedJob, len(g.entries))
	for i, e := range g.entries {
		jobs[i] = e.job
	}

	var errs []error
	defer func() {
		if errs == nil {
			err, stack := notReturned(recover()), string(debug.Stack())
			r.cfg.Log.Error("a bulk handler did not return", "kind", g.bulk.Kind, "jobs", len(jobs), "error", wire.ClipError(err.Error()), "stack", stack)
			errs = slices.Repeat([]error{fmt.Errorf("%w\n%s", err, stack)}, len(jobs))
		}
		cancel(nil)
		r.finishGroup(g, errs)
	}()
	errs = g.bulk.Call(ctx, jobs)
}

// awaitLastEnd returns the cause of the last job's context to end. It waits for one
// at a time, so that a call which nothing stops makes no context for the others.
func awaitLastEnd(call context.Context, entries []entry) error {
	last := entries[0].ctx
	for i := 1; i < len(entries) && call.Err() == nil; i++ {
		if ctx := entries[i].ctx; ctx.Err() == nil {
			last = ctx
			select {
			case <-ctx.Done():
			case <-call.Done():
			}
		}
	}
	return runctx.Cause(last)
}

func (r *Runner) finishGroup(g *group, errs []error) {
	var failing sync.WaitGroup
	for i, e := range g.entries {
		switch {
		case !e.direct:
			*e.err = errs[i]
		case errs[i] == nil:
			r.finishDirectMember(e.member, &policy.Result{})
		default:
			failing.Go(func() { r.failDirectMember(e.member, errs[i]) })
		}
	}
	close(g.done)
	failing.Wait()
	for _, e := range g.entries {
		if !e.direct {
			e.member.awaitPark()
		}
	}
}
