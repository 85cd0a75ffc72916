package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

type deletedJSON struct {
	Name string `json:"deleted"`
}

func (a *app) schedulesPut() *cobra.Command {
	spec, zone := jobSpec{args: []byte("{}")}, ""
	cmd := onQueueAnd(&cobra.Command{
		Use:   "put QUEUE NAME WHEN KIND [JSON]",
		Short: "Store a schedule, or replace the one with its name",
		Long: `Store a schedule, or replace the one with its name.

WHEN is a cron expression or an interval such as 15m. The next tick moves only if
WHEN or the zone has changed, and then it counts from now.`,
		Example: `  shareq schedules put mail report/acme '0 9 * * mon-fri' report.send '{"team":"sales"}' --zone Europe/Berlin --tenant acme
  shareq schedules put mail sweep 15m inbox.sweep`,
	}, 3, 4, func(ctx context.Context, in *inspect.Inspector, args []string) error {
		return a.putSchedule(ctx, in, spec, zone, args)
	})
	cmd.Flags().StringVar(&zone, "zone", "", "the time `zone` of a cron expression (default UTC)")
	spec.addFlags(cmd)
	return cmd
}

func (a *app) putSchedule(ctx context.Context, in *inspect.Inspector, spec jobSpec, zone string, args []string) error {
	when, err := display.ParseSchedule(args[1], zone)
	if err != nil {
		return usageError{err}
	}
	if spec.kind = strings.TrimSpace(args[2]); spec.kind == "" || strings.IndexAny(spec.kind, "{[") == 0 {
		return usagef("the kind is missing; the order is QUEUE NAME WHEN KIND JSON")
	}
	if len(args) > 3 {
		spec.args = []byte(strings.TrimSpace(args[3]))
		if err := checkJSON(spec.args); err != nil {
			return usagef("the arguments are %w; put single quotes around them", err)
		}
	}
	task, opts, err := spec.task()
	if err != nil {
		return usageError{err}
	}
	if err := in.PutSchedule(ctx, args[0], when, task.Spec(spec.args, opts...)); err != nil {
		return err
	}
	schedule, err := in.Schedule(ctx, args[0])
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(&a.console, newScheduleJSON(schedule))
	}
	a.printf("Stored the schedule %q. Its next tick is at %s.", schedule.Name, formatMoment(schedule.Next))
	return nil
}

func (a *app) schedulesDelete() *cobra.Command {
	return onQueueAnd(&cobra.Command{
		Use:   "delete QUEUE NAME",
		Short: "Delete a stored schedule, or what is left of one that the code no longer has",
	}, 1, 1, func(ctx context.Context, in *inspect.Inspector, args []string) error {
		name := strings.TrimSpace(args[0])
		if err := in.DeleteSchedule(ctx, name); err != nil {
			return err
		}
		if a.json {
			return printJSON(&a.console, deletedJSON{Name: name})
		}
		a.printf("Deleted the schedule %q. The jobs of its past ticks go on.", name)
		return nil
	})
}
