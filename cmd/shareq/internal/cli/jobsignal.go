package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/wire"
)

type signalledJSON struct {
	ID     string           `json:"id"`
	Signal string           `json:"signal"`
	State  inspect.JobState `json:"state"` // of the job, just before
}

func (a *app) jobSignal() *cobra.Command {
	return &cobra.Command{
		Use:   "signal QUEUE ID NAME [JSON]",
		Short: "Send a signal to a job with steps",
		Long: `Send a signal to a job with steps. NAME is the one given to step.NewSignal, and JSON its value.

A job that is not waiting for the signal keeps it for later. If no unfinished job has the
id, the signal is kept for a day, and the command says so.`,
		Example:           `  shareq job signal orders order-17 shipped '{"carrier":"DHL"}'`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if flag := cmd.Flags().Lookup("queue"); flag.Changed {
				args = append([]string{flag.Value.String()}, args...)
			}
			signal, err := parseSignal(args)
			if err != nil {
				return usageError{err}
			}
			return withInspector(cmd, args[:1], func(ctx context.Context, in *inspect.Inspector) error { return a.signal(ctx, in, signal) })
		},
	}
}

func parseSignal(args []string) (wire.Signal, error) {
	switch {
	case len(args) > 4:
		return wire.Signal{}, errors.New("too many arguments; put single quotes around the JSON")
	case len(args) < 3, strings.IndexAny(strings.TrimSpace(args[2]), `{["`) == 0:
		return wire.Signal{}, errors.New("an argument is missing; the order is QUEUE ID NAME JSON")
	}
	record := wire.Job{Key: []byte(args[1]), Kind: wire.SignalPrefix + args[2]}
	if len(args) == 4 {
		record.Value = []byte(strings.TrimSpace(args[3]))
		if err := checkJSON(record.Value); err != nil {
			return wire.Signal{}, fmt.Errorf("the value is %w; put single quotes around it", err)
		}
	}
	return record.Signal()
}

// signal looks at the job first, since a mistyped id or name would otherwise pass unnoticed.
func (a *app) signal(ctx context.Context, in *inspect.Inspector, signal wire.Signal) error {
	job, err := in.Job(ctx, signal.To)
	if err != nil {
		return err
	}
	if err := in.Signal(ctx, signal.To, signal.Name, signal.Value); err != nil {
		return err
	}
	switch wait := job.WaitsFor(); {
	case job.State == inspect.JobUnknown:
		a.notef("shareq: no unfinished job has this id; the signal is kept for a day, in case one comes")
	case job.State == inspect.JobDead:
		a.notef("shareq: the job is dead; the signal is kept for a day, in case it is replayed")
	case job.State.Ended():
		a.notef("shareq: the job is %s, and will not take the signal", job.State)
	case wait != nil && wait.Signal != "" && wait.Signal != signal.Name:
		a.notef("shareq: the job waits for the signal %q, and keeps this one for later", wait.Signal)
	}
	if a.json {
		return printJSON(&a.console, signalledJSON{ID: signal.To, Signal: signal.Name, State: job.State})
	}
	a.printf("Sent the signal %q to job %q.", signal.Name, signal.To)
	return nil
}
