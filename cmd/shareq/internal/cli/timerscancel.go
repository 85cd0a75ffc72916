package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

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
	jobsByID := map[string]int{}
	type identity struct{ id, kind, tenant string }
	seen := map[identity]bool{}
	var matches []inspect.Match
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
		if key := (identity{timer.ID, timer.Kind, timer.Tenant}); !seen[key] { // other jobs may have the id
			seen[key], matches = true, append(matches, inspect.Match{ID: key.id, Kind: key.kind, Tenant: key.tenant})
		}
		if jobsByID[timer.ID]++; len(matches) > control.MaxMarks {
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
	result.Done, err = c.cancel(ctx, matches, jobsByID)
	result.Skipped = result.Matched - result.Done
	return result, err
}

// cancel returns how many of the jobs it has come in time for.
func (c timerCancellation) cancel(ctx context.Context, matches []inspect.Match, jobsByID map[string]int) (cancelled int, err error) {
	if err := c.inspector.Cancel(ctx, matches...); err != nil {
		return 0, err
	}
	for ids := range slices.Chunk(slices.Collect(maps.Keys(jobsByID)), jobview.MaxPageSize) {
		jobs, err := c.jobs.Find(ctx, ids, 1)
		if err != nil {
			return 0, fmt.Errorf("the cancellation is written, but what became of the jobs cannot be read: %w", err)
		}
		for _, job := range jobs {
			if job.State == status.Cancelled {
				cancelled += jobsByID[job.ID]
			}
		}
	}
	return cancelled, nil
}
