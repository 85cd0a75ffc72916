package web

import (
	"context"
	"fmt"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
)

// action is a change to the jobs of a search, which is counted and confirmed first.
type action struct {
	Name, Label string
	Past        string // as in "3 jobs were replayed"
	Effect      string
	Destroys    bool

	run func(context.Context, *operation, inspect.ChangeOptions) (inspect.ChangeResult, error)
}

var (
	replayAction = &action{
		Name: "replay", Label: "Replay", Past: "replayed", Effect: "Each runs again, with its id and fresh attempts.",
		run: func(ctx context.Context, o *operation, opts inspect.ChangeOptions) (inspect.ChangeResult, error) {
			return o.Queue.inspector.Replay(ctx, o.Listing.filter(o.Search), inspect.ReplayOptions{ChangeOptions: opts, ToQueue: !o.Queue.HasTimers})
		},
	}
	purgeAction = &action{
		Name: "purge", Label: "Purge", Past: "purged", Effect: "They are gone for good, and cannot be replayed.", Destroys: true,
		run: func(ctx context.Context, o *operation, opts inspect.ChangeOptions) (inspect.ChangeResult, error) {
			return o.Queue.inspector.Purge(ctx, o.Listing.filter(o.Search), opts)
		},
	}
	runNowAction = &action{
		Name: "run-now", Label: "Run now", Past: "made due", Effect: "Each runs as soon as a worker is free, with the attempts that it has left.",
		run: func(ctx context.Context, o *operation, opts inspect.ChangeOptions) (inspect.ChangeResult, error) {
			return o.Queue.inspector.RunTimersNow(ctx, o.Listing.filter(o.Search), opts)
		},
	}
	cancelTimersAction = &action{
		Name: "cancel-timers", Label: "Cancel", Past: "cancelled", Effect: "They never run, and leave no dead letter.", Destroys: true,
		run: func(ctx context.Context, o *operation, opts inspect.ChangeOptions) (inspect.ChangeResult, error) {
			return o.Queue.inspector.CancelTimers(ctx, o.Listing.filter(o.Search), opts)
		},
	}
	cancelAction = &action{
		Name: "cancel", Label: "Cancel", Past: "cancelled", Destroys: true, run: cancelEverywhere,
		Effect: "This reaches the matching jobs in every state: queued, running, scheduled, retrying or at a gate, and those that are enqueued before you confirm. " +
			"They never run again, and leave no dead letter.",
	}
)

// Warning is for an action that does more than its name says.
func (o *operation) Warning() string {
	if o.Action == replayAction && !o.Queue.HasTimers {
		return "This queue has no retry topic, so the jobs go back to its own topic. Every group that reads that will run them, and their checkpoints are dropped."
	}
	return ""
}

// maxCounted is how many jobs of each state are counted for a cancellation, which is one write however many it ends.
const maxCounted = 5000

func cancelEverywhere(ctx context.Context, o *operation, opts inspect.ChangeOptions) (result inspect.ChangeResult, err error) {
	match, err := o.Search.match()
	if err != nil {
		return result, err
	}
	var selection inspect.Selection
	var more bool
	if o.Batch != "" {
		match = inspect.Match{Batch: o.Batch}
		selection.Jobs, more, err = countOfBatch(ctx, o.Queue.inspector, o.Batch)
	} else {
		selection, more, err = countMatching(ctx, o.Queue.inspector, o.Search.filter())
		if err == nil && selection.Jobs == 0 && o.Search.ID != "" && o.Search == (search{ID: o.Search.ID}) {
			selection, err = countOne(ctx, o.Queue.inspector, o.Search.ID) // which also finds a chain's later link
		}
	}
	if result.Matched = selection.Jobs; err != nil || (selection.Jobs == 0 && !more) {
		return result, err
	}
	o.update(func(p *operationProgress) { p.AtLeast = more })
	if opts.Preview(selection); !opts.Confirm(selection.Jobs) {
		return result, inspect.ErrDeclined
	}
	if err = o.Queue.inspector.Cancel(ctx, match); err == nil {
		result.Done = selection.Jobs
	}
	return result, err
}

func countOfBatch(ctx context.Context, in *inspect.Inspector, id string) (jobs int, more bool, err error) {
	batch, err := in.Batch(ctx, id)
	return max(0, batch.Size-batch.Ended()), batch.Size < 0, err
}

func countOne(ctx context.Context, in *inspect.Inspector, id string) (inspect.Selection, error) {
	job, err := in.Job(ctx, id)
	if err != nil || job.State.Ended() {
		return inspect.Selection{}, err
	}
	return inspect.Selection{Jobs: 1, Kinds: map[string]int{job.Kind: 1}}, nil
}

func countMatching(ctx context.Context, in *inspect.Inspector, filter inspect.Filter) (s inspect.Selection, more bool, err error) {
	s.Kinds = map[string]int{}
	type identity struct {
		id     string
		source shareq.Position
	}
	seen := map[identity]bool{} // a job's first record may still be in the backlog beside its timer
	add := func(m *shareq.Message, counts bool) {
		if job := (identity{m.ID, m.Source}); counts && !seen[job] {
			seen[job] = true
			s.Jobs++
			s.Kinds[m.Kind]++
		}
	}
	page := inspect.Page{Limit: maxCounted, MaxValueBytes: 1}
	queued, moreQueued, err := in.QueuedJobs(ctx, filter, page)
	if err != nil {
		return s, false, fmt.Errorf("count the queued jobs: %w", err)
	}
	for _, job := range queued {
		add(&job.Message, !job.State.Ended())
	}
	timers, moreTimers, err := in.TimerPage(ctx, filter, page)
	if err != nil {
		return s, false, fmt.Errorf("count the jobs that wait for a time: %w", err)
	}
	for _, timer := range timers {
		add(&timer.Message, timer.State != inspect.TimerDead)
	}
	waiters, moreWaiters, err := in.Waiters(ctx, filter, page)
	for _, waiter := range waiters {
		add(&waiter.Message, true)
	}
	return s, moreQueued+moreTimers+moreWaiters != "", err
}
