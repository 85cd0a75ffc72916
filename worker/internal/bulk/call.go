package bulk

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/pool"
	"github.com/shareq-go/shareq/worker/internal/usercode"
)

// quickCall is the longest call after which it pays to fetch the next group ahead.
const quickCall = 100 * time.Millisecond

// call runs a bulk handler in a slot, and keeps the slot until the jobs have left their middleware.
func (b *Gatherer) call(g *Group) pool.Result {
	start := time.Now()
	if b.start(g, start); len(g.entries) == 0 {
		close(g.done)
		return pool.Result{}
	}
	b.cfg.Called(g.bulk.Kind, len(g.entries))
	g.entries[0].Lead()
	b.callHandler(g)
	if time.Since(start) > quickCall {
		return pool.Result{Finished: 1}
	}
	return pool.Result{Finished: len(g.entries)}
}

// callHandler gives each job its error, even if the handler panics or ends its goroutine.
func (b *Gatherer) callHandler(g *Group) {
	ctx, cancel := context.WithCancelCause(runctx.WithoutRun(context.WithoutCancel(g.entries[0].Context)))
	context.AfterFunc(g.entries[0].Context, func() { cancel(awaitLastEnd(ctx, g.entries)) })
	jobs := make([]runctx.TypedJob, len(g.entries))
	for i, e := range g.entries {
		jobs[i] = e.Job
	}

	var errs []error
	defer func() {
		if errs == nil {
			err, stack := usercode.NotReturned(recover()), string(debug.Stack())
			text := wire.ClipError(err.Error())
			for _, e := range g.entries {
				text = runctx.Sealing(e.Context).Seal.Redact(text)
			}
			b.cfg.Log.Error("a bulk handler did not return", "kind", g.bulk.Kind, "jobs", len(jobs), "error", text, "stack", stack)
			errs = slices.Repeat([]error{fmt.Errorf("%w\n%s", g.share(err), stack)}, len(jobs))
		}
		cancel(nil)
		g.finish(errs)
	}()
	errs = g.bulk.Call(ctx, jobs, g.share)
}

// share returns an error as every job of a call may keep it. Its text may quote any of them,
// and would outlast the erasure of a sealed job's key if a job with another key, or none, kept it.
func (g *Group) share(err error) error {
	if err == nil {
		return nil
	}
	first := runctx.Sealing(g.entries[0].Context).Seal
	for _, e := range g.entries {
		if seal := runctx.Sealing(e.Context).Seal; (seal == nil) != (first == nil) || (seal != nil && *seal != *first) {
			return usercode.WithText(err, fmt.Sprintf("a call with several tenants' jobs has failed with a %T, whose text is not kept since some are sealed", err))
		}
	}
	return err
}

// awaitLastEnd returns the cause of the last job's context to end. It waits for one
// at a time, so that a call which nothing stops makes no context for the others.
func awaitLastEnd(call context.Context, entries []Entry) error {
	last := entries[0].Context
	for i := 1; i < len(entries) && call.Err() == nil; i++ {
		if ctx := entries[i].Context; ctx.Err() == nil {
			last = ctx
			select {
			case <-ctx.Done():
			case <-call.Done():
			}
		}
	}
	return runctx.Cause(last)
}

func (g *Group) finish(errs []error) {
	var ending sync.WaitGroup
	for i, e := range g.entries {
		e.Finish(errs[i], &ending)
	}
	close(g.done)
	ending.Wait()
	for _, e := range g.entries {
		e.AwaitExit()
	}
}
