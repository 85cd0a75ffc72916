package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

func (a *app) timersCommand() *cobra.Command {
	const whySkipped = "running, paused, dead, or due within moments"
	return parent("timers", "List, cancel or hasten jobs that wait for their time",
		a.timersList(),
		a.timersChange(&cobra.Command{
			Use:   "cancel [QUEUE]",
			Short: "Remove waiting jobs, which then never run",
			Example: `  shareq timers cancel mail --id 5MZQ3KXW7TUVJ2HN4RCDYB6EAF
  shareq timers cancel mail --kind email.reminder --since 30d --yes`,
		}, (*inspect.Inspector).CancelTimers, change{
			verb: "cancel", doing: "Cancelling", did: "Cancelled", noun: "waiting job", whySkipped: whySkipped,
			when: "Due", question: "Cancel %s for good?", alwaysAsks: true,
		}),
		a.timersChange(&cobra.Command{
			Use:   "run-now [QUEUE]",
			Short: "End the wait of delayed, snoozed or retrying jobs",
			Long: `End the wait of delayed, snoozed or retrying jobs.

--since and --until bound the time at which a job is due, so a duration counts
forward from now. For the jobs that have failed and are backing off, use --retrying.
In a terminal it says what it matched and asks first, unless --id names the jobs.`,
			Example: `  shareq timers run-now mail --id 5MZQ3KXW7TUVJ2HN4RCDYB6EAF
  shareq timers run-now mail --kind email.send --retrying`,
		}, (*inspect.Inspector).RunTimersNow, change{
			verb: "end the wait of", doing: "Ending the wait of", did: "Ended the wait of", noun: "job", whySkipped: whySkipped,
			when: "Due", question: "Run %s now?",
		}),
	)
}

type timerJSON struct {
	jobJSON
	State string    `json:"state"`
	Due   time.Time `json:"due,omitzero"`
	Error string    `json:"error,omitempty"`

	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
}

func (a *app) timersList() *cobra.Command {
	var filter inspect.Filter
	list := listing[inspect.Timer, timerJSON]{
		plural: "timers",
		header: []string{"DUE", "IN", "ID", "KIND", "STATE", "ATTEMPTS", "LAST ERROR"},
		row: func(t inspect.Timer) []string {
			wait := time.Until(t.Due).Round(time.Second).String()
			if t.State == inspect.TimerPaused {
				wait = "-"
			}
			return []string{
				formatTime(t.Due), wait, t.ID, cmp.Or(t.Kind, "-"),
				string(t.State), strconv.Itoa(t.Attempt), cmp.Or(display.Clip(t.Error, 40), "-"),
			}
		},
		asJSON: func(t inspect.Timer) timerJSON {
			return timerJSON{newJobJSON(t.Message), string(t.State), t.Due.UTC(), t.Error, t.LastCheckpoint}
		},
	}
	cmd := onQueue(&cobra.Command{
		Use:   "list [QUEUE]",
		Short: "List delayed, snoozed and retrying jobs, and the leases of long ones",
		Long: `List delayed, snoozed and retrying jobs, and the leases of long ones.

A delayed job is in the backlog, and not here, until a worker has first fetched it.`,
		Example: `  shareq timers list mail
  shareq timers list mail --kind email.send --until 1h --json`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		if list.wantsPage() {
			return list.printPage(&a.console, func(page inspect.Page) ([]inspect.Timer, string, error) { return in.TimerPage(ctx, filter, page) })
		}
		return list.print(&a.console, in.Timers(ctx, filter))
	})
	addTimerFilter(cmd, &filter)
	list.addFlags(cmd)
	return cmd
}

type timerMethod func(*inspect.Inspector, context.Context, inspect.Filter, inspect.ChangeOptions) (inspect.ChangeResult, error)

func (a *app) timersChange(cmd *cobra.Command, method timerMethod, ch change) *cobra.Command {
	var filter inspect.Filter
	addTimerFilter(cmd, &filter)
	ch.addFlags(cmd)
	return onQueue(cmd, func(ctx context.Context, in *inspect.Inspector) error {
		if !ch.alwaysAsks && takesAll(filter) {
			ch.alwaysAsks = true
			ch.question = "With no filter, this is every waiting job. " + ch.question
		}
		apply := func(ctx context.Context, filter inspect.Filter, opts inspect.ChangeOptions) (inspect.ChangeResult, error) {
			return method(in, ctx, filter, opts)
		}
		return ch.run(ctx, &a.console, filter, apply)
	})
}
