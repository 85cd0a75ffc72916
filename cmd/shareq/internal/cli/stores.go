package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/letters"
	"github.com/shareq-go/shareq/internal/observe"
	"github.com/shareq-go/shareq/internal/status"
)

// stores is for the commands that show one topic's records as they lie there, and read them as a
// stream. Package inspect shows jobs, wherever they are.
type stores struct {
	queue   *observe.Queue
	letters *letters.Store
	jobs    *jobview.View
}

// onStores is [onQueue] for such a command.
func onStores(cmd *cobra.Command, run func(context.Context, stores) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return withStores(cmd, args, run) }
	return cmd
}

func withStores(cmd *cobra.Command, queueArg []string, run func(context.Context, stores) error) error {
	cfg, err := readQueueArg(cmd, queueArg)
	if err != nil {
		return err
	}
	q, err := observe.Open(observe.Config(cfg))
	if err != nil {
		return usageError{err}
	}
	defer q.Close()
	s := stores{queue: q, letters: letters.New(q)}
	s.jobs = jobview.New(q, s.letters)
	return run(cmd.Context(), s)
}

// inStore returns what the flags have put in a filter, for one store or any.
func inStore(store jobview.Store, f inspect.Filter) *jobview.Filter {
	var states []status.State
	for _, state := range f.States {
		states = append(states, status.State(state))
	}
	return &jobview.Filter{
		Store: store, States: jobview.SetOf(states), IDs: jobview.SetOf(f.IDs), Kinds: jobview.SetOf(f.Kinds), Tenants: jobview.SetOf(f.Tenants),
		Batch: f.Batch, Rule: f.Rule, Key: f.Key, Headers: f.Headers, Since: f.Since, Until: f.Until, Reasons: jobview.SetOf(f.Reasons),
	}
}

func (s stores) pages(ctx context.Context, filter *jobview.Filter) func(inspect.Page) ([]*jobview.Job, string, error) {
	return func(page inspect.Page) ([]*jobview.Job, string, error) {
		jobs, next, err := s.jobs.List(ctx, filter, jobview.Page(page))
		for i, job := range jobs {
			jobs[i] = s.opened(ctx, job)
		}
		return jobs, next, err
	}
}

// opened comes before anything of a job is printed. It may be given nil.
func (s stores) opened(ctx context.Context, job *jobview.Job) *jobview.Job {
	if job == nil {
		return nil
	}
	return job.Opened(ctx, s.queue.Keys)
}

func (s stores) jobJSON(job *jobview.Job) jobJSON {
	shown := jobJSON{
		ID: job.ID, Kind: job.Kind, Tenant: job.Tenant, Queue: s.queue.Names.Queue, Attempts: job.Spent,
		EnqueuedAt: job.EnqueuedAt.UTC(), Source: job.Birth.Position.String(),
	}
	if job.Copy != nil {
		shown = newJobJSON(jobview.Message(s.queue.Names.Queue, job.Copy))
	}
	shown.sealJSON = newSealJSON(job.Seal != nil, job.Unopened)
	return shown
}
