package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
)

// change is a command that does one thing to each job that a filter selects.
type change struct {
	verb, doing, did string // "replay", "Replaying", "Replayed"
	noun             string
	whySkipped       string
	whyNone          string // said if the filter matches nothing
	resume           string // what does the rest, if not the same command
	when             string // what a job's time is: "Failed" or "Due"
	question         string // with %s for the count
	alwaysAsks       bool   // also in a script, and about jobs that are named by id

	dryRun, yes bool
}

func (ch *change) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&ch.dryRun, "dry-run", false, "count the jobs, and change nothing")
	cmd.Flags().BoolVarP(&ch.yes, "yes", "y", false, "ask no question")
}

type resultJSON struct {
	Matched int  `json:"matched"`
	Done    int  `json:"done"`
	Skipped int  `json:"skipped"`
	DryRun  bool `json:"dry_run"`
}

// changeFunc is an Inspector's method that changes the jobs of a filter.
type changeFunc func(context.Context, inspect.Filter, inspect.ChangeOptions) (inspect.ChangeResult, error)

// takesAll reports whether the command line leaves every job in. No flag takes a blank value, so that was meant.
func takesAll(filter inspect.Filter) bool {
	if slices.Equal(filter.States, anyLetter) {
		filter.States = nil
	}
	return reflect.ValueOf(filter).IsZero()
}

func (ch *change) run(ctx context.Context, c *console, filter inspect.Filter, apply changeFunc) error {
	filter.All = takesAll(filter)
	began := false
	opts := inspect.ChangeOptions{DryRun: ch.dryRun, Progress: func(sofar inspect.ChangeResult) {
		began = true
		c.progress(ch.doing, sofar.Done, sofar.Matched-sofar.Skipped)
	}}
	asks := !ch.yes && (ch.alwaysAsks || (c.attended() && filter.IDs == nil))
	if asks || ch.dryRun {
		opts.Preview = func(selected inspect.Selection) { ch.preview(c, selected) }
	}
	if asks {
		opts.Confirm = func(jobs int) bool { return c.confirm(ctx, fmt.Sprintf(ch.question, count(jobs, ch.noun))) }
	}
	result, err := apply(ctx, filter, opts)
	switch {
	case errors.Is(err, inspect.ErrDeclined):
		return fmt.Errorf("%w; answer y, or pass --yes", err)
	case err != nil && !began:
		return err
	case c.json:
		err = errors.Join(err, printJSON(c, resultJSON{result.Matched, result.Done, result.Skipped, ch.dryRun}))
	case ch.dryRun:
		c.printf("Would %s %s.", ch.verb, count(result.Matched-result.Skipped, ch.noun))
	case err != nil:
		c.printf("%s %d of %s.", ch.did, result.Done, count(result.Matched, ch.noun))
		c.notef("To do the rest, run %s.", cmp.Or(ch.resume, "the same command"))
	default:
		c.printf("%s %s.", ch.did, count(result.Done, ch.noun))
	}
	if err == nil && result.Matched == 0 && ch.whyNone != "" {
		c.notef("%s", ch.whyNone)
	}
	if result.Skipped > 0 {
		c.notef("Skipped %d: %s.", result.Skipped, ch.whySkipped)
	}
	return err
}

// preview says what the filter matched, with times as seen from now: a duration that
// was meant the other way round shows there.
func (ch *change) preview(c *console, selected inspect.Selection) {
	const mostKinds = 5
	kinds := slices.SortedFunc(maps.Keys(selected.Kinds), func(a, b string) int {
		return cmp.Or(cmp.Compare(selected.Kinds[b], selected.Kinds[a]), cmp.Compare(a, b))
	})
	c.notef("This takes %s:", count(selected.Jobs, ch.noun))
	rest := selected.Jobs
	for _, kind := range kinds[:min(len(kinds), mostKinds)] {
		c.notef("  %d of kind %s", selected.Kinds[kind], cmp.Or(kind, "-"))
		rest -= selected.Kinds[kind]
	}
	if rest > 0 {
		c.notef("  %d of %s", rest, count(len(kinds)-mostKinds, "other kind"))
	}
	if formatTime(selected.First) == formatTime(selected.Last) {
		c.notef("%s at %s.", ch.when, formatMoment(selected.First))
	} else {
		c.notef("%s from %s to %s.", ch.when, formatMoment(selected.First), formatMoment(selected.Last))
	}
}
