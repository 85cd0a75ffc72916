package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

const defaultGates, maxGates = 20, 1000

// Gate is one rule and one key, at which jobs take turns.
type Gate struct {
	Type string // "concurrency", "rate", "unique", "debounce" or "ordered"
	Rule string // its name, or the task's kind for "unique" and "debounce"; "" for "ordered"
	Key  string // up to 512 bytes of it

	// Limit and Period are what the rule had when its last job came. The workers' own apply.
	// Period is a rate's, a unique rule's window, or a debounce's quiet.
	Limit  int
	Period time.Duration

	Waiting   int
	Holding   int       // queued or running, or in any state if the permit is for life
	Spent     int       // of a rate, the runs whose period has not ended
	HeldSince time.Time // of the oldest holder; zero if there is none

	Holders, Waiters []string // the ids of the first five of each
}

// Gates returns the gates with the most waiters, and then the most holders: 20 if limit is 0,
// and at most 1,000. The first call reads all jobs at gates, and later ones only what is new.
func (in *Inspector) Gates(ctx context.Context, limit int) (gates []Gate, err error) {
	if limit < 0 || limit > maxGates {
		return nil, fmt.Errorf("the limit %d is not between 1 and %d", limit, maxGates)
	}
	if err := in.checkGates(ctx); err != nil {
		return nil, err
	}
	var busiest []waitlog.Gate
	err = in.readGates(ctx, func() (err error) {
		busiest, err = in.gates.Busiest(ctx, cmp.Or(limit, defaultGates))
		return err
	})
	for _, s := range busiest {
		g := Gate{
			Type: s.Rule.Type.String(), Rule: s.Rule.Name, Key: s.Key, Limit: s.Rule.Limit, Period: s.Rule.Period,
			Waiting: s.Waiting + s.Due, Holding: s.Holding, HeldSince: s.HeldSince, Holders: s.FirstHolders, Waiters: s.FirstWaiters,
		}
		if s.Rule.Type == rule.Rate {
			g.Spent = s.Remembered
		}
		gates = append(gates, g)
	}
	return gates, err
}

func (in *Inspector) checkGates(ctx context.Context) error {
	if in.cfg.DisableTimers {
		return errors.New("workers without timers have no gates")
	}
	_, err := in.checkTopic(ctx, in.names.Queue)
	return err
}

// readGates calls read, which may use the gates' index, unless there is no topic.
func (in *Inspector) readGates(ctx context.Context, read func() error) error {
	if _, err := admin.CheckTopic(ctx, in.client, in.names.Gates, kmsg.ACLOperationRead); admin.Missing(err) {
		return nil
	} else if err != nil {
		return err
	}
	return readInTurn(ctx, in.gateTurn, read)
}

func (in *Inspector) countGates(ctx context.Context) (counts waitlog.Counts, err error) {
	err = in.readGates(ctx, func() (err error) {
		counts, err = in.gates.Count(ctx)
		return err
	})
	return counts, err
}
