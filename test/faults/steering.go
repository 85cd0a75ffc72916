package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/tail"
)

const (
	// hearWithin is how long a worker that is cut off may go on starting jobs, with a margin for the ledger's entry.
	hearWithin = tail.StaleAfter + 500*time.Millisecond

	tenantPause, queuePause, betweenPauses = hearWithin + 5*time.Second, time.Second, 3 * time.Second

	tenantHeader, pausedTenant = "tenant", "paused"
)

var trackedTask = shareq.NewTask[plan](task.Kind(), shareq.WithStatus(24*time.Hour))

func isPausedTenants(job uint32) bool { return job%5 == 0 }

// steering is faults, for jobs that have a status, while an operator cancels and pauses.
func steering(ctx context.Context, s *suite) error {
	draw := func(random *rand.Rand) plan {
		if random.IntN(100) > 0 {
			return drawPlan(random)
		}
		return plan{Behaviour: unwanted, Duration: []time.Duration{0, hearWithin + 2*time.Second, time.Hour}[random.IntN(3)]}
	}
	_, err := s.try(ctx, script{queue: "steering", rules: atLeastOnce, steered: true, draw: draw, during: func(ctx context.Context, t *trial) error {
		over, end := context.WithCancel(ctx)
		var pauses errgroup.Group
		pauses.Go(func() error { return t.pauseAgainAndAgain(ctx, over) })
		err := t.rounds(ctx, max(s.faults/3, 1))
		end()
		return errors.Join(err, pauses.Wait())
	}})
	return err
}

// pauseAgainAndAgain finishes the pause that it is in when over ends.
func (t *trial) pauseAgainAndAgain(ctx, over context.Context) error {
	in := t.load.inspector
	pauseFor := func(match inspect.Match, length time.Duration, note func(eventType)) error {
		if err := persist(ctx, func(ctx context.Context) error { return in.Pause(ctx, match) }); err != nil {
			return err
		}
		note(tenantPaused)
		sleep(ctx, length)
		note(tenantResumed)
		return persist(ctx, func(ctx context.Context) error {
			if err := in.Resume(ctx, match); !errors.Is(err, inspect.ErrNotPaused) { // or else an earlier try arrived
				return err
			}
			return nil
		})
	}
	for sleep(over, betweenPauses) {
		err := pauseFor(inspect.Match{Header: map[string]string{tenantHeader: pausedTenant}}, tenantPause, func(what eventType) { t.ledger.record(event{Type: what}) })
		if err = errors.Join(err, pauseFor(inspect.Match{All: true}, queuePause, func(eventType) {})); err != nil {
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
		l.ledger.record(event{Type: withdrawn, Job: job})
	}
}

// readStatuses returns the state that counts for each job.
func (t *trial) readStatuses(ctx context.Context) (states map[uint32]status.State, err error) {
	err = persist(ctx, func(ctx context.Context) error {
		var index status.Index
		states = map[uint32]status.State{}
		for raw, err := range kafkalog.Topic(ctx, t.cluster.client, t.names.Status) {
			if err != nil {
				return err
			}
			record, err := status.Decode(raw)
			job, idErr := strconv.Atoi(record.ID)
			if err = errors.Join(err, idErr); err != nil {
				return err
			}
			index.Apply(raw)
			if offset, _, _ := index.Find(record.ID); offset == raw.Offset {
				states[uint32(job)] = record.State
			}
		}
		return nil
	})
	return states, err
}

// checkSteering adds the jobs that break the rules of pauses and statuses.
func (f findings) checkSteering(events []event, states map[uint32]status.State) {
	var since moment // of the tenant's pause; zero while there is none
	for _, e := range events {
		switch {
		case e.Type == tenantPaused:
			since = e.At
		case e.Type == tenantResumed:
			since = 0
		case e.Type == started && since != 0 && isPausedTenants(e.Job) && e.At > since.add(hearWithin):
			f.broken[errRanPaused] = append(f.broken[errRanPaused], e.Job)
		}
	}
	for job, h := range f.jobs {
		truthful := map[status.State]bool{status.Succeeded: h.has(succeeded), status.Dead: len(h.letters) > 0, status.Cancelled: h.withdrawnAt != 0}
		if h.confirmed() && !truthful[states[job]] {
			f.broken[errFalseStatus] = append(f.broken[errFalseStatus], job)
		}
	}
}
