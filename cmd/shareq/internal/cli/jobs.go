package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"strconv"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/jobview"
)

type listedJSON struct {
	jobJSON
	Position     string      `json:"position"`
	State        string      `json:"state"`
	Cancelling   bool        `json:"cancelling,omitempty"`
	MayHaveEnded bool        `json:"may_have_ended,omitempty"`
	Due          time.Time   `json:"due,omitzero"`
	UpdatedAt    time.Time   `json:"updated_at,omitzero"`
	Reason       string      `json:"reason,omitempty"`
	Error        string      `json:"error,omitempty"`
	Batch        string      `json:"batch,omitempty"`
	Gate         jobGateJSON `json:"gate,omitzero"`
}

var stateNames = []string{
	"queued", "scheduled", "retrying", "paused", "waiting", "running", "succeeded", "dead", "cancelled", "skipped", "purged", "replayed", "all",
}

func (a *app) jobsCommand() *cobra.Command {
	var filter inspect.Filter
	var allStates bool
	list := listing[*jobview.Job, listedJSON]{
		plural: "queued jobs",
		header: []string{"ENQUEUED", "ID", "KIND", "STATE", "ATTEMPTS", "LAST ERROR"},
		row: func(j *jobview.Job) []string {
			state := formatState(inspect.JobState(j.State), j.Cancelling, j.MayHaveEnded)
			return []string{formatTime(j.EnqueuedAt), j.ID, cmp.Or(j.Kind, "-"), state, strconv.Itoa(j.Spent), cmp.Or(display.Clip(j.Error, 40), "-")}
		},
	}
	cmd := onStores(&cobra.Command{
		Use:   "jobs [QUEUE]",
		Short: "List the jobs of the backlog, or those in some states",
		Long: `List the jobs of the backlog, oldest first. With --state, --rule or --key, list jobs wherever they are.

Kafka says how many jobs near the front of a backlog have ended but not which, so those are
marked "or ended". A success is listed only for a task that is declared WithStatus.
--since and --until bound when a job ended, when it is due, or else when it was enqueued.`,
		Example: `  shareq jobs mail --kind email.send --tenant acme --limit 20
  shareq jobs mail --state retrying --state dead
  shareq jobs mail --state all --batch import-42 --json`,
	}, func(ctx context.Context, s stores) error {
		store := jobview.Backlog
		if allStates || filter.States != nil || filter.Rule != "" || filter.Key != "" {
			store, list.plural = jobview.AnyStore, "jobs"
		}
		if allStates {
			filter.States = nil
		}
		list.asJSON = func(j *jobview.Job) listedJSON {
			return listedJSON{
				jobJSON: s.jobJSON(j), Position: j.Position.String(), State: string(j.State), Cancelling: j.Cancelling, MayHaveEnded: j.MayHaveEnded,
				Due: j.Due.UTC(), UpdatedAt: j.UpdatedAt.UTC(), Reason: string(j.Reason), Error: j.Error, Batch: j.Batch, Gate: jobGateJSON(j.Gate),
			}
		}
		return list.printPage(&a.console, s.pages(ctx, inStore(store, filter)))
	})
	addJobFilter(cmd, &filter, "enqueued", -1)
	addChoiceFlag(cmd, "state", "only jobs in this `state`; may be repeated: "+strings.Join(stateNames, ", "), stateNames, func(i int) {
		allStates = allStates || stateNames[i] == "all"
		filter.States = append(filter.States, inspect.JobState(stateNames[i]))
	})
	cmd.Flags().Var(parsedFlag(&filter.Rule, parseName), "rule", "only jobs that wait at the gates of this `rule`, or hold them")
	cmd.Flags().Var(parsedFlag(&filter.Key, parseName), "key", "only jobs that wait at the gates of this `key`, or hold them")
	cmd.Flags().Var(parsedFlag(&list.limit, parsePageSize), "limit", "print at most this `number` (default 100)")
	list.addCursorFlag(cmd)
	return cmd
}
