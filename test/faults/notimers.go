package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// Without timers a job is lost if its worker is killed or cut off on the record's last
// delivery. No job comes to that delivery without a fault, none of these kills or cuts
// twice, and no job meets two of them. So none may be lost.
var noTimersKinds = []kind{
	{name: "kill-worker", target: aWorker, inject: killWorker},
	{name: "rolling-deploy", target: theQueue, inject: deployAll},
	{name: "cut", target: aWorker, inject: cutOnce},
	{name: "move-leaders", target: theBrokers, inject: moveLeaders},
	{name: "pause-worker", target: aWorker, inject: pauseWorker},
	{name: "deny-dead-letters", target: theQueue, inject: denyLetters},
}

// noTimers strikes workers without timers while many jobs are one delivery from their last.
func noTimers(ctx context.Context, s *suite) error {
	draw := func(random *rand.Rand) workload.Plan {
		if random.IntN(20) == 0 {
			return workload.Plan{Behaviour: workload.LastChance, Duration: time.Second}
		}
		return workload.DrawPlan(random)
	}
	_, err := s.try(ctx, script{queue: "no-timers", rules: checker.WithoutTimers, draw: draw, during: func(ctx context.Context, t *trial) error {
		random := rand.New(rand.NewPCG(s.seed, 3))
		if err := t.awaitSuccess(ctx, workload.LastChance); err != nil {
			return err
		}
		var letters []checker.Letter
		for _, k := range s.series(noTimersKinds) {
			f := t.newFault(k, t.nodes[random.IntN(workers)], random)
			err := f.strike(ctx)
			if err == nil {
				err = t.awaitResumption(ctx)
			}
			if err == nil {
				letters, err = t.awaitEnds(ctx, f.healed)
			}
			if err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(letters, func(l checker.Letter) bool { return l.Reason == shareq.ReasonDeliveryLimit }) {
			return errors.New("no fault brought a job to its last delivery; raise -rate")
		}
		return nil
	}})
	return err
}

// deployAll replaces each worker as soon as the one before has gone.
func deployAll(ctx context.Context, f *fault) error {
	for _, n := range f.trial.nodes {
		if _, err := n.end(ctx, syscall.SIGTERM); err != nil {
			return err
		}
	}
	return nil
}

// awaitSuccess returns once a job of the behaviour has succeeded, so that others are at every stage.
func (t *trial) awaitSuccess(ctx context.Context, of workload.Behaviour) error {
	return persist(ctx, func(context.Context) error {
		events, err := t.ledger.read(0)
		if err == nil && !slices.ContainsFunc(events, func(e workload.Event) bool { return e.Type == workload.Succeeded && e.Behaviour == of }) {
			return fmt.Errorf("no %v job has succeeded", of)
		}
		return err
	})
}

// awaitEnds returns the dead letters once each job that was confirmed by a moment has succeeded or is one.
func (t *trial) awaitEnds(ctx context.Context, by workload.Moment) (letters []checker.Letter, err error) {
	err = persist(ctx, func(ctx context.Context) error {
		events, err := t.ledger.read(0)
		if err == nil {
			letters, err = t.readLetters(ctx)
		}
		if err != nil {
			return err
		}
		found := checker.Check(events, letters, t.script.rules)
		for _, job := range found.Broken[checker.ErrLost] {
			if found.Jobs[job].Enqueue.At <= by {
				return fmt.Errorf("job %d has not ended since %v", job, by)
			}
		}
		return nil
	})
	return letters, err
}
