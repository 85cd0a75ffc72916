package main

import (
	"context"
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// sendBatches adds a quarter to the rate of jobs.
func (t *trial) sendBatches(ctx, over context.Context) error {
	random := rand.New(rand.NewPCG(t.seed, 2))
	for tick := time.Tick(4 * workload.BatchMembers * time.Second / time.Duration(t.flowRate())); ; {
		callback := t.load.number(workload.Batched, workload.BatchMembers+2)
		var specs []shareq.Spec
		var entries []workload.Event
		for job := callback - workload.BatchMembers - 1; job <= callback; job++ {
			p := workload.DrawPlan(random)
			if job >= callback-2 { // the chain goes on, and no job waits from its sending
				p = workload.Plan{Behaviour: []workload.Behaviour{workload.Quick, workload.Flaky}[random.IntN(2)]}
			}
			// A fault can make a link or a callback a second time, which is then a job with a journal of its own.
			if p.Job = job; job < callback-1 {
				p.Steps = t.load.steps(job)
			}
			e, opts := t.load.describe(p)
			if job == callback {
				opts = opts[1:] // its id is made from the batch's
			}
			specs, entries = append(specs, t.load.tasks.For(p).Spec(p, opts...)), append(entries, e)
		}
		members := specs[:workload.BatchMembers]
		members[workload.BatchMembers-1] = members[workload.BatchMembers-1].Then(specs[workload.BatchMembers])
		send := func(ctx context.Context) error {
			_, err := t.load.queue.SendBatch(ctx, strconv.Itoa(int(callback)), slices.Values(members), specs[workload.BatchMembers+1])
			return err
		}
		if err := persist(ctx, send); err != nil {
			return err
		}
		for _, e := range entries {
			t.ledger.record(e)
		}
		t.callbacks = append(t.callbacks, callback)
		if mayRepeat := t.script.rules == checker.AtLeastOnce; mayRepeat && workload.IsResentCallback(callback) {
			if err := persist(ctx, send); err != nil {
				return err
			}
		}
		select {
		case <-over.Done():
			log.Printf("%d batches are sent", len(t.callbacks))
			return nil
		case <-tick:
		}
	}
}
