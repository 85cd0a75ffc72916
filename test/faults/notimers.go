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
	draw := func(random *rand.Rand) plan {
		if random.IntN(20) == 0 {
			return plan{Behaviour: lastChance, Duration: time.Second}
		}
		return drawPlan(random)
	}
	_, err := s.try(ctx, script{queue: "no-timers", rules: withoutTimers, draw: draw, during: func(ctx context.Context, t *trial) error {
		random := rand.New(rand.NewPCG(s.seed, 3))
		if err := t.awaitSuccess(ctx, lastChance); err != nil {
			return err
		}
		var letters []letter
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
		if !slices.ContainsFunc(letters, func(l letter) bool { return l.reason == shareq.ReasonDeliveryLimit }) {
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
func (t *trial) awaitSuccess(ctx context.Context, of behaviour) error {
	return persist(ctx, func(context.Context) error {
		events, err := t.ledger.read(0)
		if err == nil && !slices.ContainsFunc(events, func(e event) bool { return e.Type == succeeded && e.Behaviour == of }) {
			return fmt.Errorf("no %v job has succeeded", of)
		}
		return err
	})
}

// awaitEnds returns the dead letters once each job that was confirmed by a moment has succeeded or is one.
func (t *trial) awaitEnds(ctx context.Context, by moment) (letters []letter, err error) {
	err = persist(ctx, func(ctx context.Context) error {
		events, err := t.ledger.read(0)
		if err == nil {
			letters, err = t.readLetters(ctx)
		}
		if err != nil {
			return err
		}
		found := check(events, letters, t.script.rules)
		for _, job := range found.broken[errLost] {
			if found.jobs[job].enqueue.At <= by {
				return fmt.Errorf("job %d has not ended since %v", job, by)
			}
		}
		return nil
	})
	return letters, err
}
