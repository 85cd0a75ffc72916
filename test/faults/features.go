package main

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// featureScripts are the scenario faults again, each with some features in its load. The last has
// all but order; a worker with an ordered queue may have no unique or debounced task.
var featureScripts = []script{
	{queue: "queues", families: workload.Families{workload.Ordinary, workload.Gathered}, twoQueues: true},
	{queue: "steering", steered: true},
	{queue: "gates", families: workload.Families{workload.Ruled}},
	{queue: "ordered", families: workload.Families{workload.Ordered}},
	{queue: "batches", batches: true},
	{queue: "outbox", families: workload.Families{workload.Ordinary, workload.Committed, workload.Committed, workload.Committed, workload.RolledBack}},
	{queue: withSteps, steps: allSteps, steered: true},
	{
		queue: "tenants", tenants: true, steps: someSteps, steered: true, batches: true,
		families: workload.Families{workload.Ordinary, workload.Gathered, workload.Ruled},
	},
	{
		queue: "sealed", sealed: true, tenants: true, steps: someSteps, steered: true, batches: true,
		families: workload.Families{workload.Ordinary, workload.Gathered, workload.Ruled, workload.Committed},
	},
	{
		queue: everything, sealed: true, tenants: true, steps: someSteps, twoQueues: true, steered: true, batches: true,
		families: workload.Families{workload.Ordinary, workload.Gathered, workload.Ruled, workload.Committed, workload.Ordinary, workload.Gathered, workload.Ruled, workload.Ordinary, workload.Gathered, workload.Committed, workload.RolledBack},
	},
}

// These scenarios have all of -jobs and -faults.
const everything, withSteps = "everything", "steps"

func underFaults(sc script) scenario {
	return scenario{name: sc.queue, replicated: true, run: func(ctx context.Context, s *suite) error {
		faults, jobs := max(s.faults/3, 1), 0
		if sc.queue == everything || sc.queue == withSteps {
			faults, jobs, sc.bystanders = s.faults, s.jobs, s.bystanders
		}
		if sc.queue == withSteps {
			sc.jobCost, jobs = stepsCost, jobs/stepsCost
		}
		if sc.rules = checker.AtLeastOnce; sc.steered {
			sc.draw = drawSteeredPlan
		}
		sc.during = func(ctx context.Context, t *trial) error { return t.strikeAmidFeatures(ctx, faults, jobs) }
		_, err := s.try(ctx, sc)
		return err
	}}
}

// strikeAmidFeatures injects at least so many faults among at least so many jobs.
func (t *trial) strikeAmidFeatures(ctx context.Context, faults, jobs int) error {
	return t.amidFeatures(ctx, func() error {
		if err := t.rounds(ctx, faults); err != nil {
			return err
		}
		return t.awaitJobs(ctx, jobs)
	})
}

// amidFeatures has the script's batches, pauses and changes go on for as long as act runs.
func (t *trial) amidFeatures(ctx context.Context, act func() error) error {
	over, end := context.WithCancel(ctx)
	var beside errgroup.Group
	if t.script.batches {
		beside.Go(func() error { return t.sendBatches(ctx, over) })
	}
	if t.script.steered {
		beside.Go(func() error { return t.pauseAgainAndAgain(ctx, over) })
	}
	if t.script.tenants && t.script.steered {
		beside.Go(func() error { return t.changeTenancy(ctx, over) })
	}
	err := act()
	end()
	if err == nil && t.script.usesGates() {
		err = persist(ctx, t.checkCompacted)
	}
	return errors.Join(err, beside.Wait())
}

// stepsCost is about how many ordinary jobs the brokers could do in place of one with all steps.
const stepsCost = 10
