package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

type tenantJSON struct {
	Name         string    `json:"tenant"`
	Holding      int       `json:"holding"`
	Waiting      int       `json:"waiting"`
	WaitingSince time.Time `json:"waiting_since,omitzero"`
	Weight       int       `json:"weight"`
	SetBy        string    `json:"set_by,omitempty"`
	SetAt        time.Time `json:"set_at,omitzero"`
}

type weightJSON struct {
	Tenant string `json:"tenant"`
	Weight int    `json:"weight"`
}

func (a *app) tenantsCommand() *cobra.Command {
	var limit int
	cmd := onQueue(&cobra.Command{
		Use:   "tenants [QUEUE]",
		Short: "List the tenants of a fair queue that hold its slots and wait for them, or set a weight",
		Example: `  shareq tenants jobs
  shareq tenants set-weight jobs acme 3`,
	}, func(ctx context.Context, in *inspect.Inspector) error { return a.listTenants(ctx, in, limit) })
	cmd.Flags().Var(parsedFlag(&limit, parsePageSize), "limit", "print at most this `number` (default 20)")
	cmd.AddCommand(onQueueAnd(&cobra.Command{
		Use:   "set-weight QUEUE TENANT NUMBER",
		Short: "Give a tenant so many times the slots of one with the default weight of 1",
	}, 2, 2, a.setWeight))
	return cmd
}

func (a *app) listTenants(ctx context.Context, in *inspect.Inspector, limit int) error {
	tenants, err := in.Tenants(ctx, limit)
	if err != nil {
		return err
	}
	if len(tenants) == 0 && !a.json {
		a.notef("No tenant has a job that holds or awaits a turn. Jobs take turns only in a fair queue.")
	}
	t := a.table("TENANT", "HOLDING", "WAITING", "LONGEST WAIT", "WEIGHT", "SET BY")
	for _, tenant := range tenants {
		tenant.WaitingSince, tenant.SetAt = tenant.WaitingSince.UTC(), tenant.SetAt.UTC()
		if !a.json {
			t.row(tenantRow(tenant)...)
		} else if err := printJSON(&a.console, tenantJSON(tenant)); err != nil {
			return err
		}
	}
	return t.flush()
}

func tenantRow(t inspect.Tenant) []string {
	longestWait := "-"
	if !t.WaitingSince.IsZero() {
		longestWait = max(time.Since(t.WaitingSince), 0).Round(time.Second).String()
	}
	name := cmp.Or(display.Clip(t.Name, 40), "(none)")
	return []string{name, strconv.Itoa(t.Holding), strconv.Itoa(t.Waiting), longestWait, strconv.Itoa(t.Weight), cmp.Or(t.SetBy, "-")}
}

func (a *app) setWeight(ctx context.Context, in *inspect.Inspector, args []string) (err error) {
	set := weightJSON{Tenant: strings.TrimSpace(args[0])}
	if set.Weight, err = display.ParseNumber(args[1]); err != nil {
		return usagef("the weight %w", err)
	}
	if err := in.SetWeight(ctx, set.Tenant, set.Weight); err != nil {
		return err
	}
	if a.json {
		return printJSON(&a.console, set)
	}
	a.printf("The tenant %q now has the weight %d.", set.Tenant, set.Weight)
	return nil
}
