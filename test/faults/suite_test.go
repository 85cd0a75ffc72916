package main

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/test/workload"
)

func TestResumptionNeedsFreshJobsEverywhere(t *testing.T) {
	r := newResumption(secondOf(5), 1)
	succeed := func(enqueuedAt int, worker uint8, b workload.Behaviour) {
		job := uint32(enqueuedAt)
		r.observe([]workload.Event{{At: secondOf(enqueuedAt), Type: workload.Enqueued, Job: job}, {At: secondOf(20), Type: workload.Succeeded, Job: job, Worker: worker, Behaviour: b}})
	}
	for worker := range uint8(workers) {
		succeed(6, worker, workload.Quick)
	}
	if succeed(4, 0, workload.Delayed); r.complete() {
		t.Fatal("an old timer counted as a fresh one")
	}
	if succeed(7, 0, workload.Delayed); !r.complete() {
		t.Fatalf("not complete: %v", r)
	}
}

func TestGrowthIsNotFlat(t *testing.T) {
	for after, flat := range map[size]bool{{110, 11}: true, {130, 10}: false, {100, 13}: false, {}: false} {
		if err := checkFlat("test", size{100, 10}, after, 1.2); (err == nil) != flat {
			t.Errorf("%#v: %v", after, err)
		}
	}
}

func TestEveryKindIsSoonDealt(t *testing.T) {
	for _, overlap := range []bool{true, false} {
		d, missing := newDealer(1, nil, overlap), kindNames()
		for range len(kinds) {
			for _, k := range d.deal() {
				missing = slices.DeleteFunc(missing, func(name string) bool { return name == k.name })
			}
		}
		if len(missing) > 0 {
			t.Errorf("with overlap %t, never dealt: %v", overlap, missing)
		}
	}
}

func TestDefectsStillApply(t *testing.T) {
	for name, d := range defects {
		if _, err := d.Apply("../.."); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyFetchesOfWholeBatchesAreSeen(t *testing.T) {
	var stream []byte
	for _, request := range []kmsg.Request{
		&kmsg.ShareFetchRequest{Version: 2, MaxRecords: 1000, ShareAcquireMode: 1},
		&kmsg.ShareFetchRequest{Version: 2, IsRenewAck: true},
		&kmsg.MetadataRequest{Version: 12},
		&kmsg.ShareFetchRequest{Version: 2, MaxRecords: 1000},
	} {
		stream = append(stream, kmsg.NewRequestFormatter(kmsg.FormatterClientID("worker")).AppendRequest(nil, request, 7)...)
	}
	for _, pieces := range []int{1, 7, len(stream)} {
		seen := 0
		w := requestWatcher{onBatchFetch: func() { seen++ }}
		for piece := range slices.Chunk(stream, pieces) {
			w.observe(piece)
		}
		if seen != 1 {
			t.Errorf("in pieces of %d bytes, %d were seen", pieces, seen)
		}
	}
}

func secondOf(n int) workload.Moment { return workload.Moment(time.Duration(n) * time.Second) }
