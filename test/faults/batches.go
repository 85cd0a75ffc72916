package main

import (
	"context"
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/shareq-go/shareq"
)

// A batch's jobs have numbers in a row: its members, the second link of the last member, and the callback.
const batchMembers = 50

// isResentCallback holds for every fifth batch, which is sent twice, as after a sender's crash.
func isResentCallback(job uint32) bool {
	return familyOf(job) == batched && job%(1<<familyShift)%(5*(batchMembers+2)) == 0
}

// sendBatches adds a quarter to the rate of jobs.
func (t *trial) sendBatches(ctx, over context.Context) error {
	random := rand.New(rand.NewPCG(t.seed, 2))
	for tick := time.Tick(4 * batchMembers * time.Second / time.Duration(t.rate)); ; {
		callback := t.load.number(batched, batchMembers+2)
		var specs []shareq.Spec
		var entries []event
		for job := callback - batchMembers - 1; job <= callback; job++ {
			p := drawPlan(random)
			if job >= callback-2 { // the chain goes on, and no job waits from its sending
				p = plan{Behaviour: []behaviour{quick, flaky}[random.IntN(2)]}
			}
			p.Job = job
			e, opts := t.load.describe(p)
			if job == callback {
				opts = opts[1:] // its id is made from the batch's
			}
			specs, entries = append(specs, t.load.tasks.plain.Spec(p, opts...)), append(entries, e)
		}
		members := specs[:batchMembers]
		members[batchMembers-1] = members[batchMembers-1].Then(specs[batchMembers])
		send := func(ctx context.Context) error {
			_, err := t.load.queue.SendBatch(ctx, strconv.Itoa(int(callback)), slices.Values(members), specs[batchMembers+1])
			return err
		}
		if err := persist(ctx, send); err != nil {
			return err
		}
		for _, e := range entries {
			t.ledger.record(e)
		}
		if t.callbacks = append(t.callbacks, callback); isResentCallback(callback) {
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

func countsValue(b shareq.Batch) int64 { return int64(b.Succeeded)<<16 | int64(b.Dead) }

// checkBatch adds a link or callback that started early, and a callback that never ran or had false counts.
func (f findings) checkBatch(callback uint32) {
	follows := func(job, earlier uint32) bool {
		runs := f.jobs[job].runs
		return len(runs) == 0 || slices.ContainsFunc(f.jobs[earlier].runs, func(r run) bool { return r.final() && r.end.At <= runs[0].start.At })
	}
	link, inOrder := callback-1, true
	var counts shareq.Batch
	for member := link - batchMembers; member < link; member++ {
		inOrder = inOrder && follows(callback, member)
		if f.jobs[member].has(succeeded) {
			counts.Succeeded++
		} else {
			counts.Dead++
		}
	}
	if len(f.jobs[callback].runs) == 0 {
		f.broken[errNoCallback] = append(f.broken[errNoCallback], callback)
	}
	if !inOrder || !follows(callback, link) || !follows(link, link-1) {
		f.broken[errAheadOfBatch] = append(f.broken[errAheadOfBatch], callback)
	}
	if slices.ContainsFunc(f.jobs[callback].runs, func(r run) bool { return r.start.Value != countsValue(counts) }) {
		f.broken[errFalseCounts] = append(f.broken[errFalseCounts], callback)
	}
}
