package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

// ErrUnknownLimit means that a name fits no concurrency limit or rate that a worker of the queue has had, or both.
var ErrUnknownLimit = errors.New("the name does not fit one limit")

// Limit is a number that was set for one key of a rule, in place of the code's.
type Limit struct {
	Type  string // "concurrency" or "rate"
	Rule  string
	Key   string
	Limit int    // of a rate, in the period that the code gives it
	SetBy string // as given to [WithUser]
	SetAt time.Time
}

// SetLimit gives one key of the concurrency limit or the rate with a name a number of its own. That applies at once,
// also to the jobs that wait, and outlasts deploys. Jobs that have a permit keep it. A waiting job
// that costs more than the new limit becomes a dead letter when its turn comes.
//
// The key is as the rule's key function returns it, and "" if there is none. If no worker has
// ever started with the name, the error matches [ErrUnknownLimit].
func (in *Inspector) SetLimit(ctx context.Context, name, key string, limit int) error {
	if limit < 1 {
		return fmt.Errorf("the limit %d is less than 1; to start no jobs, pause them", limit)
	}
	ids, err := in.findLimits(ctx, name, key)
	if err != nil {
		return err
	}
	if len(ids) > 1 {
		problem := fmt.Sprintf("the workers have both a concurrency limit and a rate named %.80q", ids[0].Name)
		return admin.Remedy(ErrUnknownLimit, problem, "give each a name of its own")
	}
	return in.override(ctx, ids[0], key, limit)
}

// ClearLimit undoes [Inspector.SetLimit], so that the code's number applies again. To repeat it does no harm.
func (in *Inspector) ClearLimit(ctx context.Context, name, key string) error {
	if _, err := in.findLimits(ctx, name, ""); err != nil {
		return err
	}
	// A deploy may have changed the rule's type or its keys since the limit was set.
	for _, of := range []rule.Type{rule.Concurrency, rule.Rate} {
		if err := in.override(ctx, rule.ID{Type: of, Name: strings.TrimSpace(name)}, key, 0); err != nil {
			return err
		}
	}
	return nil
}

// findLimits returns the one or two rules with a name, if a job of theirs can have a key.
func (in *Inspector) findLimits(ctx context.Context, name, key string) (ids []rule.ID, err error) {
	if in.queue.Config.DisableTimers {
		return nil, errNoGates
	}
	view, err := in.queue.Orders.Read(ctx)
	if err != nil {
		return nil, err
	}
	name, all := strings.TrimSpace(name), view.Limits()
	declared, found := all[name]
	switch {
	case !found && len(all) == 0:
		return nil, admin.Remedy(ErrUnknownLimit, "no worker has started with a concurrency limit or a rate", "start one that has")
	case !found:
		remedy := fmt.Sprintf("use one of %.80q", slices.Sorted(maps.Keys(all)))
		return nil, admin.Remedy(ErrUnknownLimit, fmt.Sprintf("no worker has started with a limit named %.80q", name), remedy)
	case len(key) > rule.MaxKeyBytes:
		return nil, fmt.Errorf("the key is %d bytes long, and no job's has more than %d", len(key), rule.MaxKeyBytes)
	case key != "" && !declared.HasKeys:
		return nil, admin.Remedy(nil, fmt.Sprintf("the limit %.80q has no key function, so all its jobs have one gate", name), "leave the key empty")
	}
	if declared.Concurrency {
		ids = append(ids, rule.ID{Type: rule.Concurrency, Name: name})
	}
	if declared.Rate || len(ids) == 0 {
		ids = append(ids, rule.ID{Type: rule.Rate, Name: name})
	}
	return ids, nil
}

// override takes 0 to remove one.
func (in *Inspector) override(ctx context.Context, id rule.ID, key string, number int) error {
	spread, err := in.queue.Orders.Spread(ctx, in.queue.Names.Gates)
	if err != nil {
		return err
	}
	record := wait.Override{Rule: id, Key: key, Number: number, By: userOf(ctx), At: time.Now()}.Record(spread)
	return in.queue.Waits.Write(ctx, in.queue.Names.Gates, record.Partition, record)
}

// Limits returns those that [Inspector.SetLimit] has set, by rule and key. It costs what [Inspector.Gates] does.
func (in *Inspector) Limits(ctx context.Context) (limits []Limit, err error) {
	if err := in.checkGates(ctx, 0); err != nil {
		return nil, err
	}
	var overrides []wait.Override
	err = in.queue.Waits.Gates(ctx, func(index *waitlog.Reader) (err error) {
		overrides, err = index.Overrides(ctx)
		return err
	})
	for _, o := range overrides {
		if o.Rule.Type.IsLimit() {
			limits = append(limits, Limit{Type: o.Rule.Type.String(), Rule: o.Rule.Name, Key: o.Key, Limit: o.Number, SetBy: o.By, SetAt: o.At})
		}
	}
	slices.SortFunc(limits, func(a, b Limit) int {
		return cmp.Or(strings.Compare(a.Rule, b.Rule), strings.Compare(a.Key, b.Key), strings.Compare(a.Type, b.Type))
	})
	return limits, err
}
