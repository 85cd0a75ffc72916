package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
)

type teardownStepJSON struct {
	Resource string `json:"resource"`
	Name     string `json:"name"`
	Holds    string `json:"holds"`
	KeptFor  string `json:"kept_for,omitempty"`
	Removed  bool   `json:"removed"`
}

func (a *app) teardownCommand() *cobra.Command {
	var opts inspect.TeardownOptions
	var yes bool
	cmd := onQueueAnd(&cobra.Command{
		Use:   "teardown QUEUE",
		Short: "Remove a queue's topics, groups and settings, for good",
		Long: `Remove a queue's topics, groups and settings, for good.

It lists them and asks first. It refuses while workers or unfinished jobs exist, and keeps
what another group or queue uses. Stop the producers before. No variable names the queue.`,
		Example: `  shareq teardown mail --dry-run
  shareq teardown orders --group billing`,
	}, 0, 0, func(ctx context.Context, in *inspect.Inspector, _ []string) error {
		return a.teardown(ctx, in, opts, yes)
	})
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "list what would be removed, and change nothing")
	cmd.Flags().BoolVar(&opts.DiscardJobs, "discard-jobs", false, "go ahead although jobs are unfinished, which are then lost")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "ask no question")
	return cmd
}

func (a *app) teardown(ctx context.Context, in *inspect.Inspector, opts inspect.TeardownOptions, yes bool) error {
	if !yes {
		opts.Confirm = func(steps []inspect.TeardownStep) bool {
			question := "Remove these for good?"
			if opts.DiscardJobs {
				question = "Remove these for good, with any jobs that are unfinished?"
			}
			return printTeardown(&console{out: a.log}, steps) == nil && a.confirm(ctx, question)
		}
	}
	steps, err := in.Teardown(ctx, opts)
	switch {
	case errors.Is(err, inspect.ErrDeclined):
		return fmt.Errorf("%w; answer y, or pass --yes", err)
	case err == nil && len(steps) == 0:
		a.notef("The cluster has nothing of this queue.")
	case err != nil && slices.ContainsFunc(steps, func(s inspect.TeardownStep) bool { return s.Removed }):
		a.notef("To do the rest, run the same command.")
	}
	return errors.Join(err, printTeardown(&a.console, steps))
}

func printTeardown(c *console, steps []inspect.TeardownStep) error {
	t := c.table("RESOURCE", "NAME", "ACTION", "HOLDS")
	for _, step := range steps {
		switch {
		case c.json:
			if err := printJSON(c, teardownStepJSON(step)); err != nil {
				return err
			}
		case step.KeptFor != "":
			t.row(step.Resource, step.Name, "kept, since "+step.KeptFor, step.Holds)
		case step.Removed:
			t.row(step.Resource, step.Name, "removed", step.Holds)
		default:
			t.row(step.Resource, step.Name, "to remove", step.Holds)
		}
	}
	return t.flush()
}
