package worker_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

// unknownHeaders are what a later release might add after a marker.
var unknownHeaders = []kgo.RecordHeader{
	{Key: "shareq-later", Value: []byte("first")},
	{Key: "shareq-later", Value: []byte("\x00\xff second")},
}

// newerCopy returns a record for the retry topic, as a later release might write it.
func (r *rig) newerCopy(id, version string) *kgo.Record {
	r.t.Helper()
	record, _, err := stepTask.Record(r.t.Context(), r.queue, step{Do: id}, shareq.ID(id))
	kafkatest.Must(r.t, err)
	record.Topic = r.names().Retry
	record.Headers = slices.Concat(record.Headers, []kgo.RecordHeader{
		{Key: "shareq-copy", Value: []byte(version)},
		{Key: "shareq-source", Value: []byte(r.cfg.Queue + "/0/0")},
		{Key: "shareq-enqueued-at", Value: []byte("2020-01-02T15:04:05Z")},
		{Key: "shareq-attempts", Value: []byte("0")},
		{Key: "shareq-due", Value: []byte{}},
	}, unknownHeaders)
	return record
}

// liveTimers returns the records that the timers hold.
func (r *rig) liveTimers() []*kgo.Record {
	r.t.Helper()
	var records []*kgo.Record
	for entry, err := range waitlog.Timers(r.t.Context(), r.Client, r.names().Timers) {
		kafkatest.Must(r.t, err)
		records = append(records, entry.Record)
	}
	return records
}

// wantUnknownHeaders checks that each record has them once, in order, after the marker.
func wantUnknownHeaders(t *testing.T, what, marker string, records []*kgo.Record) {
	t.Helper()
	if len(records) == 0 {
		t.Errorf("%s is missing", what)
	}
	for _, record := range records {
		var got []kgo.RecordHeader
		afterMarker := false
		for _, h := range record.Headers {
			afterMarker = afterMarker || h.Key == marker
			if afterMarker && h.Key == unknownHeaders[0].Key {
				got = append(got, h)
			}
		}
		if diff := cmp.Diff(unknownHeaders, got); diff != "" {
			t.Errorf("the unknown headers of %s (-want +got):\n%s", what, diff)
		}
	}
}

func TestUnknownHeadersSurviveARetryALeaseAndADeadLetter(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Lease = 4 * time.Second
		gate := make(chan struct{})
		w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
			if job.Header(unknownHeaders[0].Key) != "" {
				t.Error("the handler was given a header that the producer did not set")
			}
			if job.Attempt == 1 {
				return shareq.RetryAfter(nil, 1100*time.Millisecond) // too long to wait under the lock
			}
			if err := block(ctx, gate); err != nil {
				return err
			}
			return shareq.Permanent(errors.New("it is bad"))
		}))
		w.awaitReady()
		r.Produce(r.newerCopy("job", "1"))

		w.awaitMetric(1, "shareq_timers_leases")
		wantUnknownHeaders(t, "the retry", "shareq-copy", r.Records(r.names().Retry)[1:])
		wantUnknownHeaders(t, "the lease", "shareq-copy", r.liveTimers())
		close(gate)
		r.drain()
		wantUnknownHeaders(t, "the letter", "shareq-dead-letter", r.Records(r.cfg.DeadLetterTopic))
	})
}

func TestACopyOfANewerVersionIsLeftForANewerWorker(t *testing.T) {
	const workers = 6 // one after another, which is more than the delivery limit
	withRig(t, 1, func(t *testing.T, r *rig) {
		var runs journal
		newer := r.newerCopy("newer", "3")
		for i := range workers {
			w := r.start(stepMux(runs.succeed))
			w.awaitReady()
			if i == 0 {
				r.Produce(newer)
			}
			known := r.newerCopy(kafkatest.Name(), "1")
			r.Produce(known)
			kafkatest.Eventually(t, "the copy behind it has run", func() bool { return len(runs.of(string(known.Key))) > 0 })
			w.stop()
		}
		runs.want(t, []string{"newer"})
		r.noLetters()

		isSame := func(record *kgo.Record) bool {
			return cmp.Equal(record.Key, newer.Key) && cmp.Equal(record.Value, newer.Value) && cmp.Equal(record.Headers, newer.Headers)
		}
		timers := r.liveTimers()
		for _, record := range append(r.Records(r.names().Retry), timers...) {
			if string(record.Key) == "newer" && !isSame(record) {
				t.Errorf("the copy was changed, to the value %q and the headers %q", record.Value, record.Headers)
			}
		}
		progress, err := admin.ReadProgress(t.Context(), r.Client, r.names().Retry, r.names().Retry)
		kafkatest.Must(t, err)
		if !slices.ContainsFunc(timers, isSame) && progress[0].Backlog() == 0 {
			t.Error("the copy is neither a timer nor waiting in the retry topic")
		}
	})
}
