package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

func (a *app) jobCommand() *cobra.Command {
	return parent("job", "Show, await or cancel a job", a.jobShow(), a.jobAwait(), a.jobCancel())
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

Attempts, progress, result and success are known for a task that is declared WithStatus.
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

type statusJSON struct {
	ID           string          `json:"id"`
	Kind         string          `json:"kind"`
	State        string          `json:"state"`
	MayHaveEnded bool            `json:"may_have_ended,omitempty"`
	Tracked      bool            `json:"tracked"`
	EnqueuedAt   time.Time       `json:"enqueued_at,omitzero"`
	UpdatedAt    time.Time       `json:"updated_at,omitzero"`
	Due          time.Time       `json:"due,omitzero"`
	Reason       string          `json:"reason,omitempty"`
	Error        string          `json:"error,omitempty"`
	Done         int64           `json:"done,omitempty"`
	Total        int64           `json:"total,omitempty"`
	Result       json.RawMessage `json:"result,omitempty"`
	Attempts     []attemptJSON   `json:"attempts,omitempty"`
}

type attemptJSON struct {
	Number    int       `json:"number"`
	Worker    string    `json:"worker"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Outcome   string    `json:"outcome,omitempty"`
	Error     string    `json:"error,omitempty"`
}

func newStatusJSON(s inspect.JobStatus) statusJSON {
	status := statusJSON{
		s.ID, s.Kind, string(s.State), s.MayHaveEnded, s.Tracked, s.EnqueuedAt.UTC(), s.UpdatedAt.UTC(), s.Due.UTC(),
		string(s.Reason), s.Error, s.Done, s.Total, s.Result, nil,
	}
	for _, attempt := range s.Attempts {
		status.Attempts = append(status.Attempts, attemptJSON(attempt))
	}
	return status
}

// printStatus returns an error for a job of which there is no trace.
func (a *app) printStatus(s inspect.JobStatus) (err error) {
	if a.json {
		err = printJSON(&a.console, newStatusJSON(s))
	} else if s.State != inspect.JobUnknown {
		err = a.printStatusTable(s)
	}
	if err == nil && s.State == inspect.JobUnknown {
		return fmt.Errorf("no topic has a trace of job %q: it has ended with no status to show that, or was never enqueued", s.ID)
	}
	return err
}

func (a *app) printStatusTable(s inspect.JobStatus) error {
	t := a.table()
	optional := func(label, text string) {
		if text != "" && text != "-" {
			t.row(label, text)
		}
	}
	t.row("ID", s.ID)
	t.row("Kind", cmp.Or(s.Kind, "-"))
	t.row("State", formatState(s.State, s.MayHaveEnded))
	optional("Enqueued", formatMoment(s.EnqueuedAt))
	optional("Updated", formatMoment(s.UpdatedAt))
	optional("Due", formatMoment(s.Due))
	optional("Progress", formatProgress(s.Done, s.Total))
	optional("Reason", string(s.Reason))
	optional("Error", display.Clip(s.Error, 200))
	optional("Result", display.Clip(string(s.Result), 200))
	for _, attempt := range s.Attempts {
		text := formatTime(attempt.StartedAt) + " on " + attempt.Worker
		if !attempt.EndedAt.IsZero() {
			text += ", " + attempt.Outcome + " after " + attempt.EndedAt.Sub(attempt.StartedAt).Round(time.Millisecond).String()
		}
		if attempt.Error != "" {
			text += ": " + display.Clip(attempt.Error, 80)
		}
		t.row("Attempt "+strconv.Itoa(attempt.Number), text)
	}
	return t.flush()
}

func formatState(state inspect.JobState, mayHaveEnded bool) string {
	if mayHaveEnded {
		return string(state) + ", or ended"
	}
	return string(state)
}

func formatProgress(done, total int64) string {
	if done == 0 && total == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", done, total)
}
