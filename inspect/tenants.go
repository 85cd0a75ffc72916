package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// Tenant is one tenant's part in a fair queue.
type Tenant struct {
	Name string // "" for the jobs that have none

	Holding      int       // jobs that have had their turn, and are running or on their way to a slot
	Waiting      int       // for their turn; not those that are delayed, or that a limit holds back
	WaitingSince time.Time // of the oldest of those; zero if there is none

	Weight int
	// These are zero unless the weight was set.
	SetBy string
	SetAt time.Time
}

// SetWeight gives a tenant so many times the slots of one with the default weight of 1, while both have jobs.
// It applies at once, and outlasts deploys. The tenant "" is the jobs that have none. A queue that is not fair ignores it.
func (in *Inspector) SetWeight(ctx context.Context, tenant string, weight int) error {
	switch tenant = strings.TrimSpace(tenant); {
	case in.queue.Config.DisableTimers:
		return errNoGates
	case weight < 1 || weight > rule.MaxWeight:
		return fmt.Errorf("the weight %d is not between 1 and %d", weight, rule.MaxWeight)
	case len(tenant) > wire.MaxNameBytes:
		return fmt.Errorf("the tenant is %d bytes long, and no job's has more than %d", len(tenant), wire.MaxNameBytes)
	case weight == 1: // which needs no record
		weight = 0
	}
	return in.override(ctx, rule.Fairness().ID, tenant, weight)
}

// Tenants returns those of a fair queue with the most waiting jobs, and then the most that hold a turn: 20 if limit is 0,
// and at most 1,000. After the tenants with jobs come those that have only a weight. It costs what [Inspector.Gates] does.
func (in *Inspector) Tenants(ctx context.Context, limit int) (tenants []Tenant, err error) {
	if err := in.checkGates(ctx, limit); err != nil {
		return nil, err
	}
	limit = cmp.Or(limit, defaultGates)
	var gates []waitlog.Gate
	var overrides []wait.Override
	err = in.queue.Waits.Gates(ctx, func(index *waitlog.Reader) (err error) {
		if gates, err = index.Busiest(ctx, limit, func(g wait.Gate) bool { return g.Rule.Type == rule.Turn }); err == nil {
			overrides, err = index.Overrides(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	weighted := map[string]Tenant{}
	for _, o := range overrides {
		if o.Rule.Type == rule.Turn {
			weighted[o.Key] = Tenant{Name: o.Key, Weight: o.Number, SetBy: o.By, SetAt: o.At}
		}
	}
	for _, g := range gates {
		t := cmp.Or(weighted[g.Key], Tenant{Name: g.Key, Weight: 1})
		t.Holding, t.Waiting, t.WaitingSince = g.Holding, g.AwaitingTurn, g.WaitingSince
		tenants = append(tenants, t)
		delete(weighted, g.Key)
	}
	for _, name := range slices.Sorted(maps.Keys(weighted)) {
		tenants = append(tenants, weighted[name])
	}
	return tenants[:min(len(tenants), limit)], nil
}
