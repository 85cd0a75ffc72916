package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
)

func (a *app) schedulesCommand() *cobra.Command {
	cmd := onQueue(&cobra.Command{
		Use:   "schedules [QUEUE]",
		Short: "List periodic jobs with their last and next tick; put, delete or run one",
		Example: `  shareq schedules mail
  shareq schedules put mail report/acme '0 9 * * *' report.send '{"team":"sales"}' --zone Europe/Berlin
  shareq schedules run-now mail sales-report`,
	}, a.listSchedules)
	list := onQueue(&cobra.Command{Use: "list [QUEUE]", Short: "List periodic jobs, as `shareq schedules` does"}, a.listSchedules)
	cmd.AddCommand(list, a.schedulesPut(), a.schedulesDelete(), a.schedulesRunNow())
	return cmd
}

type scheduleJSON struct {
	Name        string          `json:"name"`
	Kind        string          `json:"kind,omitempty"`
	State       string          `json:"state"`
	Last        time.Time       `json:"last_tick,omitzero"`
	Next        time.Time       `json:"next_tick,omitzero"`
	Args        json.RawMessage `json:"args,omitempty"`
	ValueBase64 []byte          `json:"value_base64,omitempty"`
	Stored      bool            `json:"stored,omitempty"`
	Expr        string          `json:"when,omitempty"`
	Zone        string          `json:"zone,omitempty"`
	Tenant      string          `json:"tenant,omitempty"`
	Priority    int             `json:"priority,omitempty"`
	PutBy       string          `json:"put_by,omitempty"`
	PutAt       time.Time       `json:"put_at,omitzero"`
	sealJSON
}

func newScheduleJSON(s inspect.Schedule) scheduleJSON {
	schedule := scheduleJSON{
		Name: s.Name, Kind: s.Kind, State: string(s.State), Last: s.Last.UTC(), Next: s.Next.UTC(),
		Stored: s.IsStored, Expr: s.Expr, Zone: s.Zone, Tenant: s.Tenant, Priority: s.Priority, PutBy: s.PutBy, PutAt: s.PutAt.UTC(),
	}
	schedule.sealJSON = newSealJSON(s.Sealed, s.Unopened)
	if isJSON(s.Value) && s.Unopened == nil {
		schedule.Args = s.Value
	} else {
		schedule.ValueBase64 = s.Value
	}
	return schedule
}

func (a *app) listSchedules(ctx context.Context, in *inspect.Inspector) error {
	schedules, err := in.Schedules(ctx)
	if err != nil {
		return err
	}
	if len(schedules) == 0 && !a.json {
		a.notef("No schedule is stored, and no worker has run one.")
	}
	t := a.table("NAME", "KIND", "STATE", "LAST TICK", "NEXT TICK", "WHEN")
	for _, s := range schedules {
		if !a.json {
			t.row(s.Name, cmp.Or(s.Kind, "-"), string(s.State), formatMoment(s.Last), formatMoment(s.Next),
				cmp.Or(strings.TrimSpace(s.Expr+" "+s.Zone), "in code"))
		} else if err := printJSON(&a.console, newScheduleJSON(s)); err != nil {
			return err
		}
	}
	return t.flush()
}

func (a *app) schedulesRunNow() *cobra.Command {
	return &cobra.Command{
		Use:   "run-now [QUEUE] NAME",
		Short: "Enqueue one more job of a schedule, and print its id",
		Long: `Enqueue one more job of a schedule, and print its id.

The job has the arguments that were last put, or that the workers last registered. The ticks stay as they are.`,
		Example:           `  shareq schedules run-now mail sales-report`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("no schedule is named")
			}
			queue, name := args[:len(args)-1], args[len(args)-1]
			return withInspector(cmd, queue, func(ctx context.Context, in *inspect.Inspector) error {
				id, err := in.RunScheduleNow(ctx, name)
				switch {
				case err != nil:
					return err
				case a.json:
					return printJSON(&a.console, enqueuedJSON{id})
				}
				a.printf("%s", id)
				return nil
			})
		},
	}
}
