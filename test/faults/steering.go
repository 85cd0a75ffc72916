package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

const (
	tenantPause, queuePause, betweenPauses = checker.HearWithin + 5*time.Second, time.Second, 3 * time.Second

	tenantHeader, pausedTenant = "tenant", "paused"
)

// drawSteeredPlan has the operator cancel one job in a hundred.
func drawSteeredPlan(random *rand.Rand) workload.Plan {
	if random.IntN(100) > 0 {
		return workload.DrawPlan(random)
	}
	return workload.Plan{Behaviour: workload.Unwanted, Duration: []time.Duration{0, checker.HearWithin + 2*time.Second, time.Hour}[random.IntN(3)]}
}

// pauseAgainAndAgain finishes the pause that it is in when over ends.
func (t *trial) pauseAgainAndAgain(ctx, over context.Context) error {
	in := t.load.inspector
	pauseFor := func(match inspect.Match, length time.Duration, note func(workload.EventType)) error {
		if err := persist(ctx, func(ctx context.Context) error { return in.Pause(ctx, match) }); err != nil {
			return err
		}
		note(workload.TenantPaused)
		idle.Sleep(ctx, length)
		note(workload.TenantResumed)
		return persist(ctx, func(ctx context.Context) error {
			if err := in.Resume(ctx, match); !errors.Is(err, inspect.ErrNotPaused) { // or else an earlier try arrived
				return err
			}
			return nil
		})
	}
	for idle.Sleep(over, betweenPauses) {
		err := pauseFor(inspect.Match{Header: map[string]string{tenantHeader: pausedTenant}}, tenantPause, func(what workload.EventType) { t.ledger.record(workload.Event{Type: what}) })
		if err = errors.Join(err, pauseFor(inspect.Match{All: true}, queuePause, func(workload.EventType) {})); err != nil {
			return err
		}
	}
	return nil
}

// cancel is for a job that Kafka has confirmed. If it fails the job stays, and the drain says so.
func (l *load) cancel(ctx context.Context, job uint32) {
	if persist(ctx, func(ctx context.Context) error {
		return l.inspector.Cancel(ctx, inspect.Match{ID: strconv.Itoa(int(job))})
	}) == nil {
		l.ledger.record(workload.Event{Type: workload.Withdrawn, Job: job})
	}
}

func (t *trial) readStatuses(ctx context.Context) (map[uint32]checker.Outcome, error) {
	outcomes := map[uint32]checker.Outcome{}
	for _, names := range t.allQueues() {
		if err := checker.ReadOutcomes(kafkalog.Topic(ctx, t.cluster.client, names.Status), outcomes); err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}
