package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shareq-go/shareq/test/workload"
)

// resumption follows a ledger until every worker, every partition and the timers
// have each brought a job to success that was enqueued after some moment.
type resumption struct {
	since      workload.Moment
	fresh      map[uint32]bool
	workers    map[uint8]bool // that have yet to
	partitions map[int32]bool
	timers     bool
	at         workload.Moment // when the last of them did
}

func newResumption(since workload.Moment, partitions int) *resumption {
	r := &resumption{since: since, fresh: map[uint32]bool{}, workers: map[uint8]bool{}, partitions: map[int32]bool{}, timers: true}
	for worker := range uint8(workers) {
		r.workers[worker] = true
	}
	for partition := range int32(partitions) {
		r.partitions[partition] = true
	}
	return r
}

func (r *resumption) complete() bool { return len(r.workers)+len(r.partitions) == 0 && !r.timers }

func (r *resumption) observe(events []workload.Event) {
	for _, e := range events {
		switch {
		case r.complete():
			return
		case e.Type == workload.Enqueued && e.At >= r.since:
			r.fresh[e.Job] = true
		case e.Type == workload.Succeeded && r.fresh[e.Job]:
			delete(r.workers, e.Worker)
			delete(r.partitions, int32(e.Partition))
			r.timers, r.at = r.timers && e.Behaviour != workload.Delayed, e.At
		}
	}
}

func (r *resumption) String() string {
	return fmt.Sprintf("idle are workers %v, partitions %v, timers %t", slices.Sorted(maps.Keys(r.workers)), slices.Sorted(maps.Keys(r.partitions)), r.timers)
}
