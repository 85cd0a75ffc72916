package worker_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// shortRetention leaves a worker that competes for the processor seconds to copy a job on.
const shortRetention = 20 * time.Second

// enforceRetention gives topics a short retention, and removes each record as soon as that allows.
// A broker would look only once in five minutes.
func (r *rig) enforceRetention(topics ...string) {
	for _, topic := range topics {
		r.setTopic(topic, "retention.ms", strconv.FormatInt(shortRetention.Milliseconds(), 10))
	}
	var enforcing sync.WaitGroup
	r.t.Cleanup(enforcing.Wait)
	enforcing.Go(func() {
		for ctx := r.t.Context(); ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			ends, endsErr := r.Admin.ListEndOffsets(ctx, topics...)
			young, youngErr := r.Admin.ListOffsetsAfterMilli(ctx, time.Now().Add(-shortRetention).UnixMilli(), topics...)
			if endsErr != nil || youngErr != nil || ends.Error() != nil {
				continue
			}
			before := kadm.Offsets{}
			young.Each(func(first kadm.ListedOffset) { // where none is young, kadm gives an end that it reads afterwards
				before.AddOffset(first.Topic, first.Partition, max(min(first.Offset, ends[first.Topic][first.Partition].Offset), 0), -1)
			})
			_, _ = r.Admin.DeleteRecords(ctx, before) // awaitRemoval shows that it works
		}
	})
}

// awaitRemoval returns when all that a topic has now is gone.
func (r *rig) awaitRemoval(topic string) {
	r.t.Helper()
	ends, err := r.Admin.ListEndOffsets(r.t.Context(), topic)
	kafkatest.Must(r.t, err)
	ends.Each(func(end kadm.ListedOffset) {
		kafkatest.Eventually(r.t, "retention has removed the records", func() bool {
			time.Sleep(200 * time.Millisecond)
			start, err := kafkalog.Start(r.t.Context(), r.Client, topic, end.Partition)
			return err == nil && start >= end.Offset
		})
	})
}

func TestAPauseThatOutlastsRetentionLosesNoJob(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		kafkatest.Must(t, in.Pause(t.Context(), everyJob))
		r.enforceRetention(r.cfg.Queue, r.names().Retry)
		var runs journal
		w := r.start(stepMux(runs.succeed))
		w.awaitReady()
		ids := r.add("wait", 700)
		cancelled := r.add("never", 1)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: cancelled[0]}))
		r.awaitRemoval(r.cfg.Queue)
		r.awaitRemoval(r.names().Retry) // where they were copied to
		runs.want(t, ids)

		kafkatest.Must(t, in.Resume(t.Context(), everyJob))
		r.drain()
		runs.want(t, ids, 1)
		runs.want(t, cancelled)
		if lost := w.metric("shareq_stats_deleted_jobs_total"); lost > 0 {
			t.Errorf("%d jobs are counted as deleted", lost)
		}
	})
}

func TestABacklogThatOutlastsRetentionLosesNoJob(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 1
		r.enforceRetention(r.cfg.Queue)
		var runs journal
		proceed := make(chan struct{})
		r.start(stepMux(func(ctx context.Context, job stepJob) error {
			runs.note(job)
			return block(ctx, proceed)
		})).awaitReady()
		ids := r.add("wait", 700)
		r.awaitRemoval(r.cfg.Queue)
		close(proceed)
		r.drain()
		runs.want(t, ids, 1)
	})
}

func TestAnOrderedQueueThatOutlastsRetentionLosesNoJob(t *testing.T) {
	t.Parallel()
	r := newOrderedRig(t, 1)
	in := r.readyInspector()
	kafkatest.Must(t, in.Pause(t.Context(), everyJob))
	r.enforceRetention(r.cfg.Queue)
	var seen sequences
	r.start(stepMux(seen.succeed)).awaitReady()
	keys := []string{"a", "b", "c", "d"}
	for _, key := range keys {
		r.add("wait", 20, shareq.Key(key)) // each in a batch of its own, since a reader may have fetched one ahead
	}
	r.awaitRemoval(r.cfg.Queue)
	kafkatest.Must(t, in.Resume(t.Context(), everyJob))
	r.drain()
	for _, key := range keys {
		seen.want(t, key, upTo(20)...)
	}
}
