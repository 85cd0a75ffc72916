package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

func (a *app) jobCommand() *cobra.Command {
	return parent("job", "Show, await, signal or cancel a job", a.jobShow(), a.jobAwait(), a.jobSignal(), a.jobCancel())
}

// onID makes a command take [QUEUE] ID.
func onID(noun string, cmd *cobra.Command, run func(ctx context.Context, in *inspect.Inspector, id string) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(2), cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || strings.TrimSpace(args[len(args)-1]) == "" {
			return usagef("no %s is named; give its id", noun)
		}
		return withInspector(cmd, args[:len(args)-1], func(ctx context.Context, in *inspect.Inspector) error {
			return run(ctx, in, args[len(args)-1])
		})
	}
	return cmd
}

func (a *app) jobShow() *cobra.Command {
	return onID("job", &cobra.Command{
		Use:   "show [QUEUE] ID",
		Short: "Say what has become of a job",
		Long: `Say what has become of a job.

Attempts, progress, result and success are known for a task that is declared WithStatus,
and steps for one that is declared WithSteps.
The exit code is 1 if no topic has a trace of the job.`,
		Example: `  shareq job show mail 5MZQ3KXW7TUVJ2HN4RCDYB6EAF`,
	}, func(ctx context.Context, in *inspect.Inspector, id string) error {
		status, err := in.Job(ctx, id)
		if err != nil {
			return err
		}
		return a.printStatus(status)
	})
}

func (a *app) jobAwait() *cobra.Command {
	var timeout time.Duration
	cmd := onID("job", &cobra.Command{
		Use:   "await [QUEUE] ID",
		Short: "Wait for a job to end, and show it",
		Long: `Wait for a job to end, and show it.

The exit code is 0 only if the job is known to have succeeded, which takes a task that is
declared WithStatus.`,
		Example: `  shareq job await mail 5MZQ3KXW7TUVJ2HN4RCDYB6EAF --timeout 5m --json | jq .result`,
	}, func(ctx context.Context, in *inspect.Inspector, id string) error {
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		status, err := in.Await(ctx, id)
		switch {
		case errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil && status.State != "":
			return fmt.Errorf("the job is still %s after %v", status.State, timeout)
		case err != nil:
			return err
		}
		if err := a.printStatus(status); err != nil || status.State == inspect.JobSucceeded {
			return err
		}
		return fmt.Errorf("the job is %s", status.State)
	})
	cmd.Flags().Var(parsedFlag(&timeout, display.ParseDuration), "timeout", "give up after this `duration` (default: never)")
	return cmd
}
