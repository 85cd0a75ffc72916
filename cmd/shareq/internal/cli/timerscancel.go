package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/status"
)

func (a *app) timersCancel() *cobra.Command {
	var filter inspect.Filter
	ch := change{
		verb: "cancel", doing: "Cancelling", did: "Cancelled", noun: "waiting job", when: "Due", question: "Cancel %s for good?", alwaysAsks: true,
		whySkipped: "due, running or ended; `shareq job cancel` reaches the first two",
	}
	cmd := &cobra.Command{
		Use:   "cancel [QUEUE]",
		Short: "Cancel delayed, retrying and paused jobs",
		Long: `Cancel delayed, retrying and paused jobs.

It cancels each by its id, kind and tenant, as "shareq job cancel" does, up to 100,000 at a time.
Another job that has all three the same ends too.`,
		Example: `  shareq timers cancel mail --id 5MZQ3KXW7TUVJ2HN4RCDYB6EAF
  shareq timers cancel mail --kind email.reminder --since 30d --yes`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return withStores(cmd, args, func(_ context.Context, s stores) error {
				return withInspector(cmd, args, func(ctx context.Context, in *inspect.Inspector) error {
					return ch.run(ctx, &a.console, filter, timerCancellation{stores: s, inspector: in}.run)
				})
			})
		},
	}
	addTimerFilter(cmd, &filter)
	ch.addFlags(cmd)
	return cmd
}

type timerCancellation struct {
	stores
	inspector *inspect.Inspector
}

func (c timerCancellation) run(ctx context.Context, filter inspect.Filter, opts inspect.ChangeOptions) (result inspect.ChangeResult, err error) {
	if err := c.queue.Waits.CheckTimers(ctx); err != nil {
		return result, err
	}
	var selection jobview.Selection
	timers := map[string][]countedTimer{} // by id
	hasTimes := !filter.Since.IsZero() || !filter.Until.IsZero()
	for timer, err := range c.jobs.EachTimer(ctx, timersOf(filter)) {
		if err != nil {
			return result, err
		}
		isParked := timer.Timer.IsPaused() && !hasTimes
		if result.Matched++; timer.State != status.Scheduled && timer.State != status.Retrying && !isParked {
			result.Skipped++
			continue
		}
		timers[timer.ID] = append(timers[timer.ID], countedTimer{kind: timer.Kind, tenant: timer.Tenant, due: timer.Timer.Due})
		if selection.Jobs == control.MaxMarks {
			return result, fmt.Errorf("over %d jobs match; narrow the filter, or use `shareq job cancel` with --kind, --tenant or --header", control.MaxMarks)
		}
		selection.Add(timer.Kind, timer.At)
	}
	if selection.Jobs > 0 && opts.Preview != nil {
		opts.Preview(inspect.Selection(selection))
	}
	switch {
	case selection.Jobs == 0 || opts.DryRun:
		return result, nil
	case opts.Confirm != nil && !opts.Confirm(selection.Jobs):
		return result, inspect.ErrDeclined
	}
	result.Done, err = c.cancel(ctx, timers)
	result.Skipped = result.Matched - result.Done
	return result, err
}

// countedTimer has what tells a job from others with its id.
type countedTimer struct {
	kind, tenant string
	due          time.Time
}

// cancel returns how many of the jobs it has come in time for.
func (c timerCancellation) cancel(ctx context.Context, timers map[string][]countedTimer) (cancelled int, err error) {
	var matches []inspect.Match
	for id, sharing := range timers {
		for _, t := range sharing {
			matches = append(matches, inspect.Match{ID: id, Kind: t.kind, Tenant: t.tenant})
		}
	}
	if err := c.inspector.Cancel(ctx, matches...); err != nil {
		return 0, err
	}
	written := time.Now()
	for ids := range slices.Chunk(slices.Collect(maps.Keys(timers)), jobview.MaxPageSize) {
		jobs, err := c.jobs.Find(ctx, ids, 1)
		if err != nil {
			return 0, fmt.Errorf("the cancellation is written, but what became of the jobs cannot be read: %w", err)
		}
		for _, job := range jobs {
			for _, t := range timers[job.ID] {
				isHidden := job.State != jobview.Unknown && (job.Kind != t.kind || job.Tenant != t.tenant) // by a newer job with its id
				if (isHidden && t.due.After(written)) || (!isHidden && job.State == status.Cancelled) {
					cancelled++
				}
			}
		}
	}
	return cancelled, nil
}
