package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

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

// isPausedTenants spares the urgent queue, for which the operator gives no order.
func isPausedTenants(job uint32) bool {
	return job%5 == 0 && !isUrgent(job) && familyOf(job) != bystander
}

// drawSteeredPlan has the operator cancel one job in a hundred.
func drawSteeredPlan(random *rand.Rand) plan {
	if random.IntN(100) > 0 {
		return drawPlan(random)
	}
	return plan{Behaviour: unwanted, Duration: []time.Duration{0, hearWithin + 2*time.Second, time.Hour}[random.IntN(3)]}
}

// mayCancel leaves out the jobs that an order cannot reach yet, and those whose duplicates count on them.
func mayCancel(job uint32) bool {
	return familyOf(job) < committed && !isUrgent(job) && !isUnique(job) && !isDebounced(job)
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

// outcome is what the status that counts says of a job.
type outcome struct {
	state     status.State
	hasResult bool // which is the job's number
}

func (t *trial) readStatuses(ctx context.Context) (map[uint32]outcome, error) {
	outcomes := map[uint32]outcome{}
	for _, names := range t.allQueues() {
		var index status.Index
		for raw, err := range kafkalog.Topic(ctx, t.cluster.client, names.Status) {
			if err != nil {
				return nil, err
			}
			record, err := status.Decode(raw)
			number := strings.TrimSuffix(record.ID, "/callback")
			job, idErr := strconv.Atoi(number)
			if err = errors.Join(err, idErr); err != nil {
				return nil, err
			}
			index.Apply(raw)
			if offset, _, _ := index.Find(record.ID); offset == raw.Offset {
				outcomes[uint32(job)] = outcome{record.State, string(record.Result) == number}
			}
		}
	}
	return outcomes, nil
}

// checkSteering adds the jobs that break the rules of pauses and statuses.
func (f findings) checkSteering(events []event, outcomes map[uint32]outcome) {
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
		truthful := map[status.State]bool{
			status.Succeeded: h.has(succeeded) && outcomes[job].hasResult,
			status.Dead:      len(h.letters) > 0,
			status.Cancelled: h.withdrawnAt != 0,
			status.Skipped:   isUnique(job) || isDebounced(job) || isResentCallback(job), // a status is that of an id's newest job
		}
		if h.confirmed() && familyOf(job) != bystander && !truthful[outcomes[job].state] {
			f.broken[errFalseStatus] = append(f.broken[errFalseStatus], job)
		}
	}
}
