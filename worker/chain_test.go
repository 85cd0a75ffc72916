package worker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func (r *rig) send(spec shareq.Spec) (id string) {
	r.t.Helper()
	ids, err := r.queue.Send(r.t.Context(), spec)
	kafkatest.Must(r.t, err)
	return ids[0]
}

func TestAChainGoesOnOnlyAfterASuccess(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in, runs := r.readyInspector(), newBatchRuns()
		r.start(ruledMux(runs.handle, oneAtOnce, shareq.WithStatus(time.Hour)))
		id := r.send(does("block").Then(does("fail once").Then(does("die once"))).Then(does("succeed", shareq.ID("last"))))
		runs.await(t, 1)
		awaitState(t, in, "last", inspect.JobWaiting)
		runs.want(t, []string{id + "/then/1"})

		close(runs.release)
		r.drain()
		runs.want(t, []string{id + "/then/1"}, 1, 2)
		runs.want(t, []string{"last"})
		if letter := r.onlyLetter(shareq.ReasonPermanent); letter.ID != id+"/then/2" {
			t.Errorf("the letter is of %s", letter.ID)
		}
		_, err := in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
		kafkatest.Must(t, err)
		awaitState(t, in, "last", inspect.JobSucceeded)
		r.drain()
		runs.want(t, []string{id, "last"}, 1)
	})
}

func TestALinksDelayCountsFromTheLinkBefore(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in, runs := r.readyInspector(), newBatchRuns()
		r.start(stepMux(runs.handle))
		r.send(does("block").Then(does("succeed", shareq.ID("later"), shareq.After(time.Hour))))
		runs.await(t, 1)
		released := time.Now()
		close(runs.release)
		s := awaitStatus(t, in, "later", "the link has a time", func(s inspect.JobStatus) bool { return !s.Due.IsZero() })
		if wait := s.Due.Sub(released); wait < time.Hour-time.Millisecond || wait > time.Hour+kafkatest.Patience {
			t.Errorf("the link waits for %v", wait)
		}
	})
}

func TestALinkCanBeCancelledBeforeItIsEnqueued(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in, runs := r.readyInspector(), newBatchRuns()
		r.start(stepMux(runs.handle))
		r.sendBatch("b", does("block").Then(does("succeed", shareq.ID("unwanted"))).Then(does("succeed", shareq.ID("last"))))
		runs.await(t, 1)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: "unwanted"}))
		awaitHeard(t, in)
		close(runs.release)
		r.drain()
		runs.want(t, []string{"unwanted", "last"})
		runs.wantReports(t, shareq.Batch{ID: "b", Cancelled: 1})
	})
}

func TestACallbackStartsAChainAndAnotherBatch(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		runs := newBatchRuns()
		// A link with its predecessor's unique key is no duplicate of it.
		r.start(ruledMux(func(ctx context.Context, job stepJob) error {
			if job.Args.Do != "fan out" {
				return runs.handle(ctx, job)
			}
			_, err := r.queue.SendBatch(ctx, "second", slices.Values([]shareq.Spec{stepTask.Spec(step{Key: "a"}), stepTask.Spec(step{Key: "b"})}), report)
			return err
		}, shareq.WithUnique(keyOf, 0)))
		_, err := r.queue.SendBatch(t.Context(), "first", slices.Values([]shareq.Spec{does("succeed").Then(does("fail once"))}), report.Then(does("fan out")))
		kafkatest.Must(t, err)
		r.drain()
		runs.wantReports(t, shareq.Batch{ID: "first", Succeeded: 1}, shareq.Batch{ID: "second", Succeeded: 2})
		runs.want(t, []string{"first/0/then/1"}, 1, 2)
	})
}

func TestAJobThatRanEarlierDoesNotStandInForALinkOrACallback(t *testing.T) {
	t.Parallel()
	for name, rule := range map[string]shareq.TaskOption{
		"unique": shareq.WithUnique(keyOf, 0), "debounce": shareq.WithDebounce(keyOf, time.Millisecond, time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			in, runs := r.readyInspector(), newBatchRuns()
			r.start(ruledMux(runs.handle, rule, shareq.WithStatus(time.Hour)))
			r.sendBatch("b", does("block").Then(stepTask.Spec(step{Key: "link"}, shareq.ID("link"))))
			for _, key := range []string{"link", "report"} {
				awaitJob(t, in, r.addKeyed(key, "succeed", 1)[0], inspect.JobSucceeded)
			}
			close(runs.release)
			r.drain()
			runs.want(t, []string{"link", "b/callback"}, 1)
		})
	}
}

func TestALinkHasTheTenantAndPriorityOfTheLinkBefore(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in, started := r.readyInspector(), make(chan string, 10)
		r.start(stepMux(func(_ context.Context, job stepJob) error {
			started <- job.Tenant() + job.Header("shareq-priority")
			return nil
		}))
		first := does("succeed", shareq.Tenant("acme"), shareq.Priority(2))
		r.send(first.Then(does("succeed")).Then(does("succeed", shareq.Tenant("other"))).Then(does("succeed", shareq.ID("last"), shareq.After(year))))
		for _, want := range []string{"acme2", "acme2", "other2"} {
			if got := kafkatest.Receive(t, "a link", started); got != want {
				t.Errorf("a link has %q, want %q", got, want)
			}
		}
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{Tenant: "other"}))
		awaitState(t, in, "last", inspect.JobCancelled)
	})
}
