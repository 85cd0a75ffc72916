package worker_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

var report = stepTask.Spec(step{Do: "report", Key: "report"})

// batchRuns is a handler that does as a step says, and keeps what callbacks were told.
type batchRuns struct {
	journal
	release chan struct{} // ends the steps that block

	reportsMu sync.Mutex
	reports   []shareq.Batch
}

func newBatchRuns() *batchRuns { return &batchRuns{release: make(chan struct{})} }

func (b *batchRuns) handle(ctx context.Context, job stepJob) error {
	if job.Args.Do == "report" { // so that a test which has seen the run finds its report
		b.reportsMu.Lock()
		defer b.reportsMu.Unlock()
	}
	switch run := b.note(job); {
	case job.Args.Do == "report":
		b.reports = append(b.reports, job.Batch)
	case job.Args.Do == "block":
		return block(ctx, b.release)
	case job.Args.Do == "fail once" && run == 1:
		return errors.New("not yet")
	case job.Args.Do == "die once" && run == 1:
		return shareq.Permanent(errors.New("no"))
	}
	return nil
}

func (b *batchRuns) wantReports(t *testing.T, want ...shareq.Batch) {
	t.Helper()
	b.reportsMu.Lock()
	defer b.reportsMu.Unlock()
	if diff := cmp.Diff(want, b.reports); diff != "" {
		t.Fatalf("the callbacks (-want +got):\n%s", diff)
	}
}

func does(do string, opts ...shareq.EnqueueOption) shareq.Spec {
	return stepTask.Spec(step{Do: do}, opts...)
}

func times(n int, spec shareq.Spec) []shareq.Spec { return slices.Repeat([]shareq.Spec{spec}, n) }

func (r *rig) sendBatch(id string, members ...shareq.Spec) (callbackID string) {
	r.t.Helper()
	callbackID, err := r.queue.SendBatch(r.t.Context(), id, slices.Values(members), report)
	kafkatest.Must(r.t, err)
	return callbackID
}

func awaitBatch(t *testing.T, in *inspect.Inspector, state inspect.BatchState, want shareq.Batch) (s inspect.BatchStatus) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the batch is %+v", s)
		}
	}()
	kafkatest.Eventually(t, "the batch is "+string(state), func() bool {
		var err error
		if s, err = in.Batch(t.Context(), want.ID); !errors.Is(err, inspect.ErrUnknownBatch) {
			kafkatest.Must(t, err)
		}
		return s.State == state && s.Batch == want
	})
	return s
}

func TestACallbackWaitsForEveryMemberHoweverItEnds(t *testing.T) {
	withRig(t, 4, func(t *testing.T, r *rig) {
		in, runs := r.readyInspector(), newBatchRuns()
		mux := stepMux(runs.handle)
		uniqueTask := shareq.NewTask[step]("unique", shareq.WithUnique(keyOf, time.Hour))
		uniqueTask.Handle(mux, runs.handle)
		unreadable := shareq.NewTask[string](stepTask.Kind()).Spec("no step")
		callback := r.sendBatch("b", slices.Concat(
			[]shareq.Spec{does("block"), does("die once"), does("succeed", shareq.After(year)), does("fail once"), unreadable},
			[]shareq.Spec{does("succeed", shareq.Deadline(time.Now().Add(-time.Hour)))},
			times(3, uniqueTask.Spec(step{Key: "k"})), times(200, does("succeed")),
		)...)
		first, second := r.start(mux), r.start(mux)
		counts := shareq.Batch{ID: "b", Succeeded: 202, Dead: 3, Skipped: 2}
		if s := awaitBatch(t, in, inspect.BatchRunning, counts); s.Size != 209 {
			t.Errorf("the size is %d", s.Size)
		}
		awaitState(t, in, callback, inspect.JobWaiting)

		awaitStats(t, in, "the delayed member is a timer", func(s inspect.Stats) bool { return s.WaitingTimers == 1 })
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: "b/2"}))
		_, err := in.Replay(t.Context(), inspect.Filter{IDs: []string{"b/1"}}, inspect.ReplayOptions{})
		kafkatest.Must(t, err)
		counts = shareq.Batch{ID: "b", Succeeded: 203, Dead: 2, Cancelled: 1, Skipped: 2}
		awaitBatch(t, in, inspect.BatchRunning, counts)
		runs.wantReports(t)

		close(runs.release)
		counts.Succeeded++
		awaitBatch(t, in, inspect.BatchDone, counts)
		r.drain()
		runs.wantReports(t, counts)
		if done := first.metric("shareq_batches_done_total") + second.metric("shareq_batches_done_total"); done != 1 || callback != "b/callback" {
			t.Errorf("%d batches are done, by the callback %s", done, callback)
		}
		for _, letter := range r.letters() {
			if letter.Batch.ID != "b" {
				t.Errorf("letter %s is of batch %q", letter.ID, letter.Batch.ID)
			}
		}
	})
}

func TestACallbackRunsOnce(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in, runs := r.readyInspector(), newBatchRuns()
		w := r.start(stepMux(runs.handle))
		r.sendBatch("empty")
		r.drain()
		empty := shareq.Batch{ID: "empty"}
		runs.wantReports(t, empty)

		// A sender fails after the members, which all end before any callback comes.
		members := []shareq.Spec{does("succeed"), does("die once"), does("succeed")}
		for i, member := range []string{"succeed", "die once", "succeed"} {
			record, _, err := stepTask.Record(t.Context(), r.queue, step{Do: member}, shareq.ID("b/"+strconv.Itoa(i)))
			kafkatest.Must(t, err)
			record.Headers = append(record.Headers, (&wire.BatchRole{Batch: wire.Batch{ID: "b"}, Index: i}).MemberHeaders()...)
			r.Produce(record)
		}
		r.drain()
		awaitBatch(t, in, inspect.BatchOpen, shareq.Batch{ID: "b", Succeeded: 2, Dead: 1})
		members[1] = does("succeed", shareq.After(year))
		r.sendBatch("b", members...)
		counts := shareq.Batch{ID: "b", Succeeded: 2, Dead: 1}
		awaitBatch(t, in, inspect.BatchDone, counts)
		awaitStats(t, in, "the delayed member is a timer", func(s inspect.Stats) bool { return s.WaitingTimers == 1 })
		err := in.Cancel(t.Context(), inspect.Match{All: true})
		kafkatest.Must(t, err)
		r.drain()
		runs.wantReports(t, empty, counts)

		// Another owner meets a replayed member, and both batches again.
		w.stop()
		r.start(stepMux(runs.handle))
		_, err = in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
		kafkatest.Must(t, err)
		r.sendBatch("empty")
		r.sendBatch("b", times(3, does("succeed"))...)
		r.drain()
		runs.wantReports(t, empty, counts)
		runs.want(t, []string{"b/0", "b/1", "b/2"}, 1, 1, 1)
		awaitBatch(t, in, inspect.BatchDone, counts)
	})
}

func TestAMemberThatIsDeliveredTwiceCountsOnce(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in, runs := r.readyInspector(), newBatchRuns()
		r.sendBatch("b", does("succeed"), does("block"))
		for _, record := range r.Records(r.cfg.Queue) { // the callback too
			r.Produce(&kgo.Record{Topic: record.Topic, Key: record.Key, Value: record.Value, Headers: record.Headers})
		}
		r.start(stepMux(runs.handle))
		kafkatest.Eventually(t, "both members have started twice", func() bool { return len(runs.of("b/0"))+len(runs.of("b/1")) == 4 })
		awaitBatch(t, in, inspect.BatchRunning, shareq.Batch{ID: "b", Succeeded: 1})
		close(runs.release)
		r.drain()
		runs.wantReports(t, shareq.Batch{ID: "b", Succeeded: 2})
	})
}

func TestAUniqueMemberThatIsSentTwiceDoesNotEndItself(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in, runs := r.readyInspector(), newBatchRuns()
		w := r.start(ruledMux(runs.handle, shareq.WithUnique(keyOf, 0)))
		r.sendBatch("b", does("block"))
		r.sendBatch("b", does("block"))
		w.awaitMetric(1, "shareq_skipped_jobs_total", "resent")
		awaitBatch(t, in, inspect.BatchRunning, shareq.Batch{ID: "b"})
		close(runs.release)
		r.drain()
		runs.wantReports(t, shareq.Batch{ID: "b", Succeeded: 1})
	})
}

func TestABatchThatIsSentAgainKeepsItsCallbacksSuccess(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in, runs := r.readyInspector(), newBatchRuns()
		w := r.start(ruledMux(runs.handle, shareq.WithStatus(time.Hour)))
		awaitJob(t, in, r.sendBatch("b", does("succeed")), inspect.JobSucceeded)
		id := r.sendBatch("b", does("succeed"))
		w.awaitMetric(1, "shareq_skipped_jobs_total", wire.VerdictDuplicate)
		r.drain()
		awaitJob(t, in, id, inspect.JobSucceeded)
		runs.wantReports(t, shareq.Batch{ID: "b", Succeeded: 1})
	})
}

func TestCancellingABatchSparesItsCallbackAndOtherBatches(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in, runs := r.readyInspector(), newBatchRuns()
		r.start(ruledMux(runs.handle, oneAtOnce))
		r.sendBatch("b", stepTask.Spec(step{Key: "other"}), does("block"), does("block"), does("succeed", shareq.After(year)), does("block").Then(does("succeed")))
		r.sendBatch("b2", stepTask.Spec(step{Do: "block", Key: "b2"}))
		awaitBatch(t, in, inspect.BatchRunning, shareq.Batch{ID: "b", Succeeded: 1})
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{Batch: " b "}))
		cancelled := shareq.Batch{ID: "b", Succeeded: 1, Cancelled: 4}
		kafkatest.Eventually(t, "the callback has run", func() bool { return len(runs.of("b/callback")) > 0 })
		close(runs.release)
		r.drain()
		runs.wantReports(t, cancelled, shareq.Batch{ID: "b2", Succeeded: 1})
		r.noLetters()
	})
}

func TestAMemberThatCrashesItsProcessIsCountedAsDead(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		runs := newBatchRuns()
		r.start(stepMux(runs.handle)).awaitReady()
		r.sendBatch("b", does("succeed", shareq.After(year)))
		member, err := wire.ParseJob(r.Records(r.cfg.Queue)[0])
		kafkatest.Must(t, err)
		member.Due = time.Time{}
		r.Produce((&wire.Copy{Job: member, Suspicion: 5}).Record(r.names().Retry)) // as its last crash leaves it
		kafkatest.Eventually(t, "the callback has run", func() bool { return len(runs.of("b/callback")) > 0 })
		runs.wantReports(t, shareq.Batch{ID: "b", Dead: 1})
		r.onlyLetter(shareq.ReasonCrashed)
	})
}

func TestAnOrderedQueueHasBatchesAndChains(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.ordered = true
		runs, key := newBatchRuns(), shareq.Key("k")
		_, err := r.queue.SendBatch(t.Context(), "b", slices.Values([]shareq.Spec{does("fail once", key).Then(does("succeed", key)), does("die once", key)}), does("report", key))
		kafkatest.Must(t, err)
		r.start(stepMux(runs.handle))
		kafkatest.Eventually(t, "the callback has run", func() bool { return len(runs.of("b/callback")) > 0 })
		runs.wantReports(t, shareq.Batch{ID: "b", Succeeded: 1, Dead: 1})
		runs.want(t, []string{"b/0/then/1"}, 1)
	})
}

func TestWithoutTimersABatchOrChainIsADeadLetterThatSaysWhy(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.DisableTimers = true
		runs := newBatchRuns()
		r.sendBatch("b", does("succeed"))
		r.send(does("succeed").Then(does("succeed")))
		r.start(stepMux(runs.handle)).awaitMetric(3, "shareq_dead_letters_total")
		for _, letter := range r.letters() {
			mustContain(t, letter.Error, "DisableTimers")
			runs.want(t, []string{letter.ID})
		}
	})
}

func TestAWorkerThatIsDeniedTheGatesAtItsFirstBatchGoesOn(t *testing.T) {
	t.Parallel()
	for name, denial := range map[string]func(gates string) (*kerr.Error, kfake.Fault){
		"the topic": func(gates string) (*kerr.Error, kfake.Fault) {
			return kerr.TopicAuthorizationFailed, kfake.Fault{Topic: gates, Keys: []kmsg.Key{kmsg.Metadata}}
		},
		"the group": func(gates string) (*kerr.Error, kfake.Fault) {
			return kerr.GroupAuthorizationFailed, kfake.Fault{Group: gates}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, runs := newRigOn(t, kafkatest.StartFake(t), 1), newBatchRuns()
			w := r.start(stepMux(runs.handle))
			w.awaitReady()
			var allowed atomic.Bool
			refusal, fault := denial(r.names().Gates)
			fault.Err, fault.Count, fault.When = refusal, -1, func(kmsg.Request) bool { return !allowed.Load() }
			r.Fake.Fault(fault)

			r.sendBatch("b", does("succeed"))
			kafkatest.Eventually(t, "the probe names the ACL", func() bool {
				kafkatest.Must(t, w.Live())
				return strings.Contains(askProbe(w.Readiness()), "an ACL is missing")
			})
			allowed.Store(true)
			r.drain()
			runs.wantReports(t, shareq.Batch{ID: "b", Succeeded: 1})
		})
	}
}
