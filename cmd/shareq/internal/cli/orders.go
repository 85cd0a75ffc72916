package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
)

func addMatchFlags(cmd *cobra.Command, match *inspect.Match) {
	once := func(into *string) flagFunc {
		return func(text string) (err error) {
			if *into != "" {
				return errors.New("it may be given once; run the command for each")
			}
			*into, err = parseName(text)
			return err
		}
	}
	cmd.Flags().Var(once(&match.ID), "id", "only the job with this `id`")
	cmd.Flags().Var(once(&match.Kind), "kind", "only jobs of this `kind`")
	cmd.Flags().Var(once(&match.Tenant), "tenant", "only jobs of this `tenant`")
	cmd.Flags().Var(once(&match.Batch), "batch", "only the members of the batch with this `id`")
	cmd.Flags().VarP(flagFunc(func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if _, given := match.Header[name]; given || !ok || name == "" || value == "" {
			return errors.New("write it as name=value, once for each name")
		}
		if match.Header == nil {
			match.Header = map[string]string{}
		}
		match.Header[name] = value
		return nil
	}), "header", "H", "only jobs with this header, as `name=value`; may be repeated for other names")
}

func namesJobs(m inspect.Match) bool {
	return m.ID != "" || m.Kind != "" || m.Tenant != "" || m.Batch != "" || m.Header != nil
}

type matchJSON struct {
	ID     string            `json:"id,omitempty"`
	Kind   string            `json:"kind,omitempty"`
	Tenant string            `json:"tenant,omitempty"`
	Batch  string            `json:"batch,omitempty"`
	Header map[string]string `json:"header,omitempty"`
	All    bool              `json:"all,omitempty"`
}

type pauseJSON struct {
	Match matchJSON `json:"match"`
	Since time.Time `json:"since"`
}

type orderJSON struct {
	Match         matchJSON `json:"match"`
	Workers       int       `json:"workers"` // that have confirmed it
	SilentWorkers int       `json:"silent_workers"`

	Job *statusJSON `json:"job,omitempty"` // after a cancellation by id
}

func (a *app) jobCancel() *cobra.Command {
	var match inspect.Match
	var yes bool
	cmd := &cobra.Command{
		Use:   "cancel [QUEUE] [ID]",
		Short: "End jobs, whether they are queued, waiting or running",
		Long: `End jobs, whether they are queued, waiting or running.

It covers the jobs that have been enqueued so far, and leaves no dead letter. A running
job has its context ended. It asks first, unless an id names the job.`,
		Example: `  shareq job cancel mail 5MZQ3KXW7TUVJ2HN4RCDYB6EAF
  shareq job cancel mail --kind email.send --tenant acme
  shareq job cancel mail --all --yes`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 || (len(args) == 1 && !namesJobs(match) && !match.All) {
				if err := cmd.Flags().Set("id", args[len(args)-1]); err != nil {
					return usageError{err}
				}
				args = args[:len(args)-1]
			}
			if namesJobs(match) == match.All {
				return usagef("give an id, --kind, --tenant, --batch or --header; or else --all")
			}
			return withInspector(cmd, args, func(ctx context.Context, in *inspect.Inspector) error {
				if match.ID == "" && !yes && !a.confirm(ctx, fmt.Sprintf("Cancel %v for good?", match)) {
					return fmt.Errorf("%w; answer y, or pass --yes", inspect.ErrDeclined)
				}
				if err := in.Cancel(ctx, match); err != nil {
					return err
				}
				return a.reportCancellation(ctx, in, match)
			})
		},
	}
	addMatchFlags(cmd, &match)
	cmd.Flags().BoolVar(&match.All, "all", false, "every job")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "ask no question")
	return cmd
}

func (a *app) pauseCommand() *cobra.Command {
	var match inspect.Match
	var list bool
	cmd := onQueue(&cobra.Command{
		Use:   "pause [QUEUE]",
		Short: "Start no more of a queue's jobs, or of some, until they are resumed",
		Long: `Start no more of a queue's jobs, or of some, until they are resumed.

Running jobs finish. With no flag the whole queue is paused. Its jobs outlast the topic's
retention only while a worker runs: "shareq doctor" says when one would be removed.`,
		Example: `  shareq pause mail
  shareq pause mail --tenant acme
  shareq pause mail --list`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		switch match.All = !namesJobs(match); {
		case list && !match.All:
			return usagef("--list takes no match")
		case list:
			return a.listPauses(ctx, in)
		}
		if err := in.Pause(ctx, match); err != nil {
			return err
		}
		return a.confirmOrder(ctx, in, "Paused", match)
	})
	addMatchFlags(cmd, &match)
	cmd.Flags().BoolVar(&list, "list", false, "list the pauses, and change nothing")
	return cmd
}

func (a *app) listPauses(ctx context.Context, in *inspect.Inspector) error {
	pauses, err := in.Pauses(ctx)
	if err != nil {
		return err
	}
	if len(pauses) == 0 && !a.json {
		a.notef("Nothing is paused.")
	}
	t := a.table("SINCE", "PAUSED")
	for _, p := range pauses {
		if !a.json {
			t.row(formatMoment(p.Since), p.Match.String())
		} else if err := printJSON(&a.console, pauseJSON{matchJSON(p.Match), p.Since}); err != nil {
			return err
		}
	}
	return t.flush()
}

func (a *app) resumeCommand() *cobra.Command {
	var match inspect.Match
	cmd := onQueue(&cobra.Command{
		Use:   "resume [QUEUE]",
		Short: "End the pause that was made with the same flags",
		Long: `End the pause that was made with the same flags.

If there is none, the exit code is 1 unless nothing at all is paused.`,
		Example: `  shareq resume mail
  shareq resume mail --tenant acme`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		match.All = !namesJobs(match)
		resumeErr := in.Resume(ctx, match)
		if resumeErr != nil && !errors.Is(resumeErr, inspect.ErrNotPaused) {
			return resumeErr
		}
		left, err := in.Pauses(ctx)
		for _, p := range left {
			a.notef("Still paused: %v.", p.Match)
		}
		switch {
		case resumeErr == nil:
			return a.confirmOrder(ctx, in, "Resumed", match)
		case err != nil || len(left) > 0:
			return errors.Join(resumeErr, err)
		}
		a.notef("Nothing is paused.")
		return nil
	})
	addMatchFlags(cmd, &match)
	return cmd
}

// askWorkers asks whether they have heard of an order, which stands whatever they say.
func (a *app) askWorkers(ctx context.Context, in *inspect.Inspector, match inspect.Match) orderJSON {
	workers, err := in.Workers(ctx)
	if err != nil {
		a.notef("Cannot tell whether the workers have heard of it: %v", err)
	}
	a.noteSilent(workers)
	return orderJSON{Match: matchJSON(match), Workers: len(workers.Answered), SilentWorkers: workers.Silent}
}

func (a *app) confirmOrder(ctx context.Context, in *inspect.Inspector, did string, match inspect.Match) error {
	order := a.askWorkers(ctx, in, match)
	if a.json {
		return printJSON(&a.console, order)
	}
	a.printf("%s %v; confirmed by %s.", did, match, count(order.Workers, "worker"))
	return nil
}

// reportCancellation does not say that any job was cancelled unless it has seen that.
func (a *app) reportCancellation(ctx context.Context, in *inspect.Inspector, match inspect.Match) error {
	order := a.askWorkers(ctx, in, match)
	outcome := "Any that is running may still succeed; `shareq jobs --state cancelled` lists the others."
	if match.ID != "" {
		job, err := in.Job(ctx, match.ID)
		switch {
		case err != nil:
			outcome = fmt.Sprintf("Cannot tell what has become of the job: %v", err)
		case job.State == inspect.JobUnknown:
			outcome = "It was not found: " + explainUnknown(job) + "."
		default:
			outcome = "The job's state is: " + formatState(job.State, job.Cancelling, job.MayHaveEnded) + "."
		}
		if err == nil {
			order.Job = new(newStatusJSON(job))
		}
	}
	if a.json {
		return printJSON(&a.console, order)
	}
	a.printf("The cancellation of %v is confirmed by %s.", match, count(order.Workers, "worker"))
	a.printf("%s", outcome)
	return nil
}
