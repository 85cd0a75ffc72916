package web

import (
	"context"
	"errors"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
)

// action is a change to the jobs of a search, which is counted and confirmed first.
type action struct {
	Name, Label string
	Past        string // as in "3 jobs were replayed"
	Effect      string
	WhySkipped  string // completes "Left out: 3 jobs that"
	Destroys    bool

	needsTimers bool
	run         func(context.Context, *operation, inspect.ChangeOptions) (inspect.ChangeResult, error)
}

var (
	replayAction = &action{
		Name: "replay", Label: "Replay", Past: "replayed", run: replayJobs,
		Effect:     "Each runs again, with its id and fresh attempts. One with steps resumes at the step that failed.",
		WhySkipped: "another replay or a purge took first, whose payload is gone, or that cannot resume",
	}
	startOverAction = &action{
		Name: "start-over", Label: "Start over", Past: "replayed", Destroys: true, needsTimers: true,
		Effect:     "Each runs afresh, with its id. Every step runs again, with a new idempotency key, so what it did before is done a second time.",
		WhySkipped: "another replay or a purge took first, or whose payload is gone",
		run: func(ctx context.Context, o *operation, opts inspect.ChangeOptions) (inspect.ChangeResult, error) {
			return o.Queue.inspector.Replay(ctx, o.filter(), inspect.ReplayOptions{ChangeOptions: opts, StartOver: true})
		},
	}
	purgeAction = &action{
		Name: "purge", Label: "Purge", Past: "purged", Effect: "They are gone for good, and cannot be replayed.", Destroys: true,
		WhySkipped: "a replay or another purge took first",
		run: func(ctx context.Context, o *operation, opts inspect.ChangeOptions) (inspect.ChangeResult, error) {
			return o.Queue.inspector.Purge(ctx, o.filter(), opts)
		},
	}
	runNowAction = &action{
		Name: "run-now", Label: "Run now", Past: "made due", Effect: "Each runs as soon as a worker is free, with the attempts that it has left.",
		WhySkipped: "had moved on, were about to run, are debounced, or that no worker has fetched yet", needsTimers: true,
		run: func(ctx context.Context, o *operation, opts inspect.ChangeOptions) (inspect.ChangeResult, error) {
			return o.Queue.inspector.RunNow(ctx, o.filter(), opts)
		},
	}
	cancelAction = &action{
		Name: "cancel", Label: "Cancel", Past: "cancelled", Destroys: true, needsTimers: true, run: cancelJobs,
		Effect: "They never run again, and leave no dead letter. One that is running is told to stop, and may still succeed. Any other job of this search with one of their ids ends too.",
	}
)

// replayJobs does not fail for the jobs that cannot resume. Its page offers to start them over.
func replayJobs(ctx context.Context, o *operation, opts inspect.ChangeOptions) (inspect.ChangeResult, error) {
	result, err := o.Queue.inspector.Replay(ctx, o.filter(), inspect.ReplayOptions{ChangeOptions: opts, ToQueue: !o.Queue.HasTimers})
	if refusal, ok := errors.AsType[*shareq.RemedyError](err); ok && errors.Is(err, inspect.ErrCannotResume) {
		o.update(func(p *operationProgress) { p.CannotResume = sentence(refusal.Problem) })
		return result, nil
	}
	return result, err
}

// Warning is for an action that does more than its name says.
func (o *operation) Warning() string {
	if o.Action == replayAction && !o.Queue.HasTimers {
		return "This queue has no retry topic, so the jobs go back to its own topic. Every group that reads that will run them, and their checkpoints are dropped."
	}
	if o.Progress().TakesAll {
		return "It takes every job of this search, also one that is not counted here or is enqueued before you confirm."
	}
	return ""
}
