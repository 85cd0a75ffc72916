package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/status"
)

func (a *app) timersCommand() *cobra.Command {
	return parent("timers", "List, cancel or hasten jobs that wait for their time", a.timersList(), a.timersCancel(), a.timersRunNow())
}

type timerJSON struct {
	jobJSON
	State string    `json:"state"`
	Due   time.Time `json:"due,omitzero"`
	Error string    `json:"error,omitempty"`

	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
}

// timerStates is all that a timer's job can be in, but cancelled.
var timerStates = []inspect.JobState{
	inspect.JobScheduled, inspect.JobRetrying, inspect.JobQueued, inspect.JobRunning, inspect.JobPaused, inspect.JobDead,
}

func timersOf(filter inspect.Filter) *jobview.Filter {
	if filter.States == nil {
		filter.States = timerStates
	}
	return inStore(jobview.Timers, filter)
}

// describeTimer returns what a job's timer is for, and its time if it has one.
func describeTimer(job *jobview.Job) (state string, due time.Time) {
	switch job.State {
	case status.Scheduled, status.Retrying:
		return "waiting", job.At
	case status.Queued:
		return "due", job.At
	case status.Paused:
		return "paused", time.Time{}
	}
	return string(job.State), job.At
}

func (s stores) eachTimer(ctx context.Context, filter inspect.Filter) iter.Seq2[*jobview.Job, error] {
	return func(yield func(*jobview.Job, error) bool) {
		for timer, err := range s.jobs.EachTimer(ctx, timersOf(filter)) {
			if !yield(s.opened(ctx, timer.Job), err) {
				return
			}
		}
	}
}

func (a *app) timersList() *cobra.Command {
	var filter inspect.Filter
	list := listing[*jobview.Job, timerJSON]{
		plural: "timers",
		header: []string{"DUE", "IN", "ID", "KIND", "STATE", "ATTEMPTS", "LAST ERROR"},
		row: func(t *jobview.Job) []string {
			state, due := describeTimer(t)
			wait := time.Until(due).Round(time.Second).String()
			if due.IsZero() {
				wait = "-"
			}
			return []string{formatTime(due), wait, t.ID, cmp.Or(t.Kind, "-"), state, strconv.Itoa(t.Spent), cmp.Or(display.Clip(t.Error, 40), "-")}
		},
	}
	cmd := onStores(&cobra.Command{
		Use:   "list [QUEUE]",
		Short: "List delayed, snoozed and retrying jobs, and the leases of long ones",
		Long: `List delayed, snoozed and retrying jobs, and the leases of long ones.

A delayed job is in the backlog, and not here, until a worker has first fetched it.`,
		Example: `  shareq timers list mail
  shareq timers list mail --kind email.send --until 1h --json`,
	}, func(ctx context.Context, s stores) error {
		if err := s.queue.Waits.CheckTimers(ctx); err != nil {
			return err
		}
		list.asJSON = func(t *jobview.Job) timerJSON {
			state, due := describeTimer(t)
			return timerJSON{jobJSON: s.jobJSON(t), State: state, Due: due.UTC(), Error: t.Error, Checkpoint: jobview.Checkpoint(t.Copy)}
		}
		if list.wantsPage() {
			return list.printPage(&a.console, s.pages(ctx, timersOf(filter)))
		}
		return list.print(&a.console, s.eachTimer(ctx, filter))
	})
	addTimerFilter(cmd, &filter)
	list.addFlags(cmd)
	return cmd
}

func (a *app) timersRunNow() *cobra.Command {
	var filter inspect.Filter
	ch := change{
		verb: "end the wait of", doing: "Ending the wait of", did: "Ended the wait of", noun: "job", when: "Due", question: "Run %s now?",
		whySkipped: "due within moments, debounced, or not yet fetched by a worker",
	}
	cmd := onQueue(&cobra.Command{
		Use:   "run-now [QUEUE]",
		Short: "End the wait of delayed, snoozed or retrying jobs",
		Long: `End the wait of delayed, snoozed or retrying jobs.

--since and --until bound the time at which a job is due, so a duration counts
forward from now. For the jobs that have failed and are backing off, use --retrying.
In a terminal it says what it matched and asks first, unless --id names the jobs.`,
		Example: `  shareq timers run-now mail --id 5MZQ3KXW7TUVJ2HN4RCDYB6EAF
  shareq timers run-now mail --kind email.send --retrying`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		if takesAll(filter) {
			ch.alwaysAsks, ch.question = true, "With no filter, this is every waiting job. "+ch.question
		}
		return ch.run(ctx, &a.console, filter, in.RunNow)
	})
	addTimerFilter(cmd, &filter)
	ch.addFlags(cmd)
	return cmd
}
