package main

import (
	"context"
	"slices"
	"time"

	"github.com/shareq-go/shareq"
)

// family is the feature that a job uses. It is the top of the job's number, so the load,
// the workers and the checker all know it, and one trial can have many.
type family uint8

const (
	ordinary   family = iota
	gathered          // for a bulk handler
	ruled             // under limits, or else unique or debounced
	ordered           // in an ordered queue, which can have no other family
	batched           // a member, link or callback of a batch
	committed         // through the outbox
	rolledBack        // added to the outbox, in a transaction that is not committed
	bystander         // uses no feature, not even a status, among jobs that do

	familyCount = iota
	familyShift = 28
)

func familyOf(job uint32) family { return family(job >> familyShift) }

type families []family

func (fs families) have(wanted ...family) bool {
	return slices.ContainsFunc(fs, func(f family) bool { return slices.Contains(wanted, f) })
}

// tasks all have the same arguments and handler.
type tasks struct {
	plain, bulk, limited, unique, debounced, bystander shareq.Task[plan]
}

func newTasks(tracked bool) tasks {
	declare := func(kind string, opts ...shareq.TaskOption) shareq.Task[plan] {
		if tracked {
			opts = append(opts, shareq.WithStatus(24*time.Hour))
		}
		return shareq.NewTask[plan](kind, opts...)
	}
	return tasks{
		plain:     declare("planned"),
		bulk:      declare("planned-in-bulk"),
		limited:   declare("limited", shareq.WithConcurrency("key", limitKey, mostAtOnce), shareq.WithRate("key", limitKey, mostInPeriod, period)),
		unique:    declare("unique", shareq.WithUnique(burstKey, time.Second)),
		debounced: declare("debounced", shareq.WithDebounce(burstKey, 100*time.Millisecond, time.Second)),
		bystander: shareq.NewTask[plan]("bystander"),
	}
}

func (t tasks) of(job uint32) shareq.Task[plan] {
	switch {
	case isUnique(job):
		return t.unique
	case isDebounced(job):
		return t.debounced
	case familyOf(job) == ruled:
		return t.limited
	case familyOf(job) == gathered:
		return t.bulk
	case familyOf(job) == bystander:
		return t.bystander
	}
	return t.plain
}

// mux has only the tasks of the families, since a rule or a bulk handler changes how a worker runs.
func (p *process) mux() *shareq.Mux {
	mux, t := shareq.NewMux(), newTasks(p.Tracked)
	t.plain.Handle(mux, p.handle)
	t.bystander.Handle(mux, p.handle)
	if p.Families.have(ruled) {
		for _, task := range []shareq.Task[plan]{t.limited, t.unique, t.debounced} {
			task.Handle(mux, p.handle)
		}
	}
	if p.Families.have(gathered) {
		t.bulk.HandleMany(mux, shareq.Bulk{Size: 50, Wait: 300 * time.Millisecond}, p.handleMany)
	}
	return mux
}

func (p *process) handleMany(ctx context.Context, jobs []shareq.Job[plan]) error {
	errs := make(shareq.JobErrors, len(jobs))
	for i, job := range jobs {
		errs[i] = p.handle(ctx, job)
	}
	return errs
}
