package worker_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/worker"
)

var everyJob = inspect.Match{All: true}

func TestAPausedQueueStartsNothingAndFiresNoTimer(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		gate := make(chan struct{})
		mux := stepMux(func(ctx context.Context, job stepJob) error {
			runs.note(job)
			return block(ctx, gate)
		})
		first := r.start(mux)
		running := r.add("finish", 1)
		runs.await(t, 1)
		delayed := r.add("wait", 1, shareq.After(5*time.Second))
		awaitStats(t, in, "a job waits", func(s inspect.Stats) bool { return s.WaitingTimers == 1 })
		kafkatest.Must(t, in.Pause(t.Context(), everyJob))
		awaitHeard(t, in)
		queued := r.add("wait", 50)
		close(gate)
		first.awaitMetric(1, "shareq_jobs_total", "succeeded")

		second := r.start(mux)
		second.awaitReady()
		awaitStats(t, in, "the timer is due", func(s inspect.Stats) bool { return s.DueTimers == 1 })
		findings, err := in.Diagnose(t.Context())
		kafkatest.Must(t, err)
		var report strings.Builder
		for _, f := range findings {
			report.WriteString(f.Detail + "\n")
		}
		mustContain(t, report.String(), "all jobs have been paused for", "retention may remove its oldest job from")
		awaitStats(t, in, "all still wait", func(s inspect.Stats) bool {
			return s.Paused && s.DueTimers == 1 && s.Backlog+s.RetryBacklog == 50 && s.RetentionUsed > 0 && s.RetentionUsed < 0.01
		})
		runs.want(t, append(queued, delayed...))
		if second.metric("shareq_stats_paused") != 1 {
			t.Error("the metrics do not show the pause")
		}

		kafkatest.Must(t, in.Resume(t.Context(), everyJob))
		r.drain()
		runs.want(t, append(queued, delayed[0], running[0]), 1)
	})
}

func TestAPausedTenantKeepsNobodyWaiting(t *testing.T) {
	const moreThanAWindow = 2500
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		acme := inspect.Match{Header: map[string]string{"tenant": "acme"}}
		kafkatest.Must(t, in.Pause(t.Context(), acme))
		paused := r.add("wait", moreThanAWindow, shareq.Header("tenant", "acme"))
		dropped := r.add("wait", 1, shareq.Header("tenant", "acme"))
		others := append(r.add("run", 5, shareq.Header("tenant", "other")), r.add("run", 5)...)
		var runs journal
		first := r.start(stepMux(runs.succeed))
		runs.await(t, len(others))
		parked := func(jobs int64) func(inspect.Stats) bool {
			return func(s inspect.Stats) bool { return s.PausedJobs == jobs && s.Backlog+s.RetryBacklog+s.DueTimers == 0 }
		}
		awaitStats(t, in, "the tenant's jobs are parked", parked(moreThanAWindow+1))
		first.stop()

		// Neither a new owner nor the end of another pause moves them.
		written := len(r.Records(r.names().Timers))
		second := r.start(stepMux(runs.succeed))
		second.awaitMetric(moreThanAWindow+1, "shareq_timers_paused")
		kafkatest.Must(t, in.Pause(t.Context(), everyJob))
		kafkatest.Must(t, in.Resume(t.Context(), everyJob))
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: dropped[0]}))
		awaitStats(t, in, "the cancelled job is gone", parked(moreThanAWindow))
		if more := len(r.Records(r.names().Timers)) - written; more != 1 {
			t.Errorf("%d more records are in the timers, want one tombstone", more)
		}
		runs.want(t, paused)

		kafkatest.Must(t, in.Resume(t.Context(), acme))
		r.drain()
		runs.want(t, append(paused, others...), 1)
		runs.want(t, dropped)
	})
}

func TestAPauseWithNoWorkerIsUndoneByTheNext(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in, kind := r.readyInspector(), inspect.Match{Kind: stepTask.Kind()}
		kafkatest.Must(t, in.Pause(t.Context(), kind))
		ids := r.add("wait", 3)
		var runs journal
		w := r.start(stepMux(runs.succeed))
		awaitStats(t, in, "the jobs are parked", func(s inspect.Stats) bool { return s.PausedJobs == 3 })
		w.stop()
		kafkatest.Must(t, in.Resume(t.Context(), kind))
		r.start(stepMux(runs.succeed))
		r.drain()
		runs.want(t, ids, 1)
	})
}

func TestAPausedQueueLeavesItsSlotsToTheOthers(t *testing.T) {
	t.Parallel()
	high := newRig(t, 1)
	low := newRigOn(t, high.Cluster, 1)
	in := high.readyInspector()
	kafkatest.Must(t, in.Pause(t.Context(), everyJob))
	paused, others := high.add("wait", 20), low.add("run", 20)
	both := *high
	both.cfg.Queue, both.cfg.DeadLetterTopic, both.cfg.Concurrency = "", "", 2
	both.cfg.Queues = []worker.Queue{{Name: high.cfg.Queue, Priority: 1}, {Name: low.cfg.Queue}}
	var runs journal
	both.start(stepMux(runs.succeed)).awaitReady()
	low.drain()
	runs.want(t, paused)
	kafkatest.Must(t, in.Resume(t.Context(), everyJob))
	high.drain()
	runs.want(t, append(paused, others...), 1)
}

func TestAWorkerThatCannotReadItsOrdersStartsNothing(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, kafkatest.StartFake(t), 1)
	in := r.readyInspector()
	var runs journal
	w := r.start(stepMux(runs.succeed))
	w.awaitReady()
	fault := r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: r.names().Control, Err: kerr.KafkaStorageError, Count: -1})
	kafkatest.Eventually(t, "the view is stale", func() bool { return strings.Contains(askProbe(w.Readiness()), "cancelled or paused") })
	kept, dropped := r.add("run", 1), r.add("never", 1)
	ends, err := kafkalog.ReadEnds(t.Context(), r.Client, r.cfg.Queue)
	kafkatest.Must(t, err)
	mark := control.Cancel(control.Match{ID: dropped[0]}, []kafkalog.Ends{ends}, "", time.Now()) // an inspector could not read the topic either
	mark.Topic = r.names().Control
	kafkatest.Must(t, r.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), mark).FirstErr())
	for range 3 { // each is a fetch of the worker's that has failed, and some 500 ms
		hits := fault.Hits()
		kafkatest.Eventually(t, "the worker tries again", func() bool { return fault.Hits() > hits })
	}
	runs.want(t, append(kept, dropped...))
	fault.Remove()
	r.drain()
	awaitHeard(t, in)
	runs.want(t, kept, 1)
	runs.want(t, dropped)
}

func TestDeletingTheControlTopicResumesNothing(t *testing.T) {
	t.Parallel()
	for name, recreated := range map[string]bool{"deleted": false, "recreated": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			in := r.readyInspector()
			kafkatest.Must(t, in.Pause(t.Context(), everyJob))
			var runs journal
			w := r.start(stepMux(runs.succeed))
			w.awaitReady()
			ids := r.add("wait", 5)
			if r.DeleteTopic(r.names().Control); recreated {
				kafkatest.Must(t, r.setUp())
			}
			kafkatest.Eventually(t, "the worker asks for a restart", func() bool { return w.Live() != nil })
			mustContain(t, w.Live().Error(), r.names().Control, "restart the worker")
			w.stop()
			runs.want(t, ids)
		})
	}
}
