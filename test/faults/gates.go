package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

// Jobs come in runs of burstJobs with one key, so that the limits bind at any rate.
const (
	burstJobs, keys = 8, 1000

	mostAtOnce, mostInPeriod, period = 2, 3, 200 * time.Millisecond
)

func burstOf(job uint32) uint32 { return job / burstJobs }
func keyOf(job uint32) uint32   { return burstOf(job) % keys }

// The jobs of every tenth burst are duplicates, and those of the next replace each other.
func isUnique(job uint32) bool    { return familyOf(job) == ruled && burstOf(job)%10 == 1 }
func isDebounced(job uint32) bool { return familyOf(job) == ruled && burstOf(job)%10 == 2 }

func limitKey(p plan) string { return strconv.Itoa(int(keyOf(p.Job))) }
func burstKey(p plan) string { return strconv.Itoa(int(burstOf(p.Job))) }

// createGates makes a topic that is compacted again and again. With a lower dirty ratio, the
// cleaner would spend a long trial rewriting its tombstones, and starve the brokers.
func (t *trial) createGates(ctx context.Context) error {
	settings := t.names.GatesTopic().Settings
	settings["segment.ms"], settings["min.compaction.lag.ms"], settings["min.cleanable.dirty.ratio"] = "2000", "0", "0.3"
	return admin.CreateTopic(ctx, t.cluster.client, t.names.Gates, firstPartitions, settings)
}

// checkCompacted guards against a trial in which no owner could have met a compacted log.
func (t *trial) checkCompacted(ctx context.Context) error {
	for record, err := range kafkalog.Topic(ctx, t.cluster.client, t.names.Gates) {
		if err != nil || record.Offset > 0 {
			return err
		}
		break
	}
	return errors.New("the gates' topic has not been compacted")
}

// checkGates adds the jobs that break the rules of gates. Only a job that a fault has repeated
// may exceed a limit, so the others are checked as if there had been no fault.
func (f *findings) checkGates() {
	byKey, bursts := map[uint32][]uint32{}, map[uint32]bool{}
	for _, job := range slices.Sorted(maps.Keys(f.jobs)) {
		if of := familyOf(job); of != ruled && of != ordered {
			continue
		}
		byKey[keyOf(job)] = append(byKey[keyOf(job)], job)
		bursts[burstOf(job)] = bursts[burstOf(job)] || len(f.jobs[job].runs) > 0
	}
	for _, jobs := range byKey {
		switch {
		case familyOf(jobs[0]) == ordered:
			f.checkOrder(jobs)
		case isUnique(jobs[0]):
			f.checkOverlap(jobs, burstOf, 1)
			f.checkDuplicates(jobs)
		case isDebounced(jobs[0]):
			f.checkOverlap(jobs, burstOf, 1)
		default:
			f.checkOverlap(jobs, keyOf, mostAtOnce)
			f.checkRate(jobs)
		}
	}
	skipped := func(job uint32) bool {
		return (isUnique(job) || isDebounced(job)) && len(f.jobs[job].runs) == 0 && bursts[burstOf(job)]
	}
	unrun := len(f.broken[errLost])
	f.broken[errLost] = slices.DeleteFunc(f.broken[errLost], skipped)
	if f.skipped = unrun - len(f.broken[errLost]); f.skipped == unrun {
		delete(f.broken, errLost)
	}
}

// unrepeatedRuns returns the runs of the jobs that no fault has doubled or cut off, by their starts.
func (f findings) unrepeatedRuns(jobs []uint32) (runs []run) {
	for _, job := range jobs {
		if h := f.jobs[job]; len(h.repeated()) == 0 && !slices.ContainsFunc(h.runs, run.cutOff) {
			runs = append(runs, h.runs...)
		}
	}
	slices.SortFunc(runs, func(a, b run) int { return int(a.start.At - b.start.At) })
	return runs
}

func (f findings) checkOverlap(jobs []uint32, gateOf func(job uint32) uint32, most int) {
	running := map[uint32][]run{}
	for _, r := range f.unrepeatedRuns(jobs) {
		gate := gateOf(r.start.Job)
		running[gate] = append(slices.DeleteFunc(running[gate], func(earlier run) bool { return earlier.end.At <= r.start.At }), r)
		if len(running[gate]) > most {
			f.broken[errOverLimit] = append(f.broken[errOverLimit], r.start.Job)
		}
	}
}

func (f findings) checkRate(jobs []uint32) {
	runs := f.unrepeatedRuns(jobs)
	for i := mostInPeriod; i < len(runs); i++ {
		if runs[i].start.At.sub(runs[i-mostInPeriod].start.At) < period {
			f.broken[errOverRate] = append(f.broken[errOverRate], runs[i].start.Job)
		}
	}
}

// checkDuplicates looks for a job that ran although it was enqueued before another of its burst succeeded.
func (f findings) checkDuplicates(jobs []uint32) {
	succeededAt := map[uint32]moment{}
	for _, r := range f.unrepeatedRuns(jobs) {
		h, burst := f.jobs[r.start.Job], burstOf(r.start.Job)
		if h.confirmed() && h.enqueue.At < succeededAt[burst] {
			f.broken[errRanDuplicate] = append(f.broken[errRanDuplicate], r.start.Job)
		}
		if r.end.Type == succeeded {
			succeededAt[burst] = r.end.At
		}
	}
}

// checkOrder allows a fault to repeat a job later, but not to start the next one early.
func (f findings) checkOrder(jobs []uint32) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(job uint32) bool {
		h := f.jobs[job]
		return !h.confirmed() || len(h.runs) == 0 || h.enqueue.Behaviour == crashing
	})
	for i := 1; i < len(jobs); i++ {
		start := f.jobs[jobs[i]].runs[0].start.At
		if !slices.ContainsFunc(f.jobs[jobs[i-1]].runs, func(r run) bool { return r.final() && r.end.At <= start }) {
			f.broken[errOutOfOrder] = append(f.broken[errOutOfOrder], jobs[i])
		}
	}
}
