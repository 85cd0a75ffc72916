package cli

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

type queuedJSON struct {
	jobJSON
	Position     string    `json:"position"`
	State        string    `json:"state"`
	MayHaveEnded bool      `json:"may_have_ended,omitempty"`
	Due          time.Time `json:"due,omitzero"`
	Error        string    `json:"error,omitempty"`
}

func (a *app) jobsCommand() *cobra.Command {
	var filter inspect.Filter
	list := listing[inspect.QueuedJob, queuedJSON]{
		plural: "queued jobs",
		header: []string{"ENQUEUED", "ID", "KIND", "STATE", "ATTEMPTS", "LAST ERROR"},
		row: func(j inspect.QueuedJob) []string {
			return []string{formatTime(j.EnqueuedAt), j.ID, cmp.Or(j.Kind, "-"), formatState(j.State, j.MayHaveEnded), strconv.Itoa(j.Attempt), cmp.Or(display.Clip(j.Error, 40), "-")}
		},
		asJSON: func(j inspect.QueuedJob) queuedJSON {
			return queuedJSON{newJobJSON(j.Message), j.Position.String(), string(j.State), j.MayHaveEnded, j.Due.UTC(), j.Error}
		},
	}
	cmd := onQueue(&cobra.Command{
		Use:   "jobs [QUEUE]",
		Short: "List the jobs of the backlog, oldest first",
		Long: `List the jobs of the backlog, oldest first.

Kafka says how many jobs near the front have ended but not which, so those are marked
"or ended". Jobs that wait for their time are in "shareq timers list".`,
		Example: `  shareq jobs mail
  shareq jobs mail --kind email.send -H tenant=acme --limit 20`,
	}, func(ctx context.Context, in *inspect.Inspector) error {
		return list.printPage(&a.console, func(page inspect.Page) ([]inspect.QueuedJob, string, error) { return in.QueuedJobs(ctx, filter, page) })
	})
	addJobFilter(cmd, &filter, "enqueued", -1)
	cmd.Flags().Var(parsedFlag(&list.limit, parsePageSize), "limit", "print at most this `number` (default 100)")
	list.addCursorFlag(cmd)
	return cmd
}
