package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

const defaultGates, maxGates = 20, 1000

var errNoGates = errors.New("workers without timers have no gates")

// Gate is one rule and one key, at which jobs take turns.
type Gate struct {
	Type string // "concurrency", "rate", "unique", "debounce" or "ordered"
	Rule string // its name, or the task's kind for "unique" and "debounce"; "" for "ordered"
	Key  string // up to 512 bytes of it

	// Limit and Period are what the rule had when its last job came. The workers' own apply, unless the limit is overridden.
	// Period is a rate's, a unique rule's window, or a debounce's quiet.
	Limit  int
	Period time.Duration

	IsOverridden   bool      // Limit is that of [Inspector.SetLimit]
	ThrottledUntil time.Time // zero unless a handler has closed the gate

	Waiting   int
	Holding   int       // queued or running, or in any state if the permit is for life
	Spent     int       // of a rate, the runs whose period has not ended
	Used      int       // of the limit: the costs of those two together
	HeldSince time.Time // of the oldest holder; zero if there is none

	Holders, Waiters []string // the ids of the first five of each
}

// Gates returns the gates with the most waiters, and then the most holders: 20 if limit is 0,
// and at most 1,000. The first call reads all jobs at gates, and later ones only what is new.
func (in *Inspector) Gates(ctx context.Context, limit int) (gates []Gate, err error) {
	if err := in.checkGates(ctx, limit); err != nil {
		return nil, err
	}
	return in.busiestGates(ctx, cmp.Or(limit, defaultGates), func(g wait.Gate) bool { return g.Rule.Type != rule.Turn })
}

// checkGates comes before a listing of so many.
func (in *Inspector) checkGates(ctx context.Context, limit int) error {
	if limit < 0 || limit > maxGates {
		return fmt.Errorf("the limit %d is not between 1 and %d", limit, maxGates)
	}
	if in.queue.Config.DisableTimers {
		return errNoGates
	}
	_, err := in.queue.CheckTopic(ctx, in.queue.Names.Queue)
	return err
}

func (in *Inspector) busiestGates(ctx context.Context, limit int, wanted func(wait.Gate) bool) (gates []Gate, err error) {
	var busiest []waitlog.Gate
	err = in.queue.Waits.Gates(ctx, func(index *waitlog.Reader) (err error) {
		busiest, err = index.Busiest(ctx, limit, wanted)
		return err
	})
	for _, s := range busiest {
		g := Gate{
			Type: s.Rule.Type.String(), Rule: s.Rule.Name, Key: s.Key, Limit: cmp.Or(s.Override, s.Rule.Limit), Period: s.Rule.Period,
			IsOverridden: s.Override > 0, ThrottledUntil: s.ThrottledUntil, Used: s.Taken,
			Waiting: s.Waiting + s.Due, Holding: s.Holding, HeldSince: s.HeldSince, Holders: s.FirstHolders, Waiters: s.FirstWaiters,
		}
		if s.Rule.Type == rule.Rate {
			g.Spent = s.Remembered
		}
		gates = append(gates, g)
	}
	return gates, err
}
