package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
)

// change is a command that does one thing to each job that a filter selects.
type change struct {
	verb, doing, did string // "replay", "Replaying", "Replayed"
	noun             string
	whySkipped       string
	whyNone          string // said if the filter matches nothing
	question         string // with %s for the count; empty if the change destroys nothing
	resume           string // what does the rest, if not the same command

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

func (ch *change) run(ctx context.Context, c *console, apply func(inspect.ChangeOptions) (inspect.ChangeResult, error)) error {
	began := false
	opts := inspect.ChangeOptions{DryRun: ch.dryRun, Progress: func(sofar inspect.ChangeResult) {
		began = true
		c.progress(ch.doing, sofar.Done, sofar.Matched-sofar.Skipped)
	}}
	if ch.question != "" && !ch.yes {
		opts.Confirm = func(jobs int) bool { return c.confirm(ctx, fmt.Sprintf(ch.question, count(jobs, ch.noun))) }
	}
	result, err := apply(opts)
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
