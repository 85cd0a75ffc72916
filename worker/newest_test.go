package worker_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware"
)

func TestANewerDebouncedJobReplacesOneThatWaitsForItsTime(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]shareq.EnqueueOption{"delayed": {shareq.After(time.Hour)}, "backing off": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			in := r.readyInspector()
			var runs journal
			r.start(ruledMux(func(_ context.Context, job stepJob) error {
				if runs.note(job); job.Args.Do == "fail" {
					return shareq.RetryAfter(nil, time.Hour)
				}
				return nil
			}, shareq.WithDebounce(keyOf, 50*time.Millisecond, time.Second), shareq.WithStatus(time.Hour)))
			older := r.addKeyed("k", "fail", 1, opts...)[0]
			awaitStatus(t, in, older, "it waits for its time", func(s inspect.JobStatus) bool { return time.Until(s.Due) > time.Minute })
			awaitJob(t, in, r.addKeyed("k", "succeed", 1)[0], inspect.JobSucceeded)
			awaitJob(t, in, older, inspect.JobSkipped)
			r.drain()
			if got, want := len(runs.of(older)), 1-len(opts); got != want {
				t.Errorf("the older job ran %d times, want %d", got, want)
			}
		})
	}
}

func setResult(_ context.Context, job stepJob) error { return job.SetResult(job.Args.Do) }

// wantResult is about the id "job".
func wantResult(t *testing.T, in *inspect.Inspector, want string) {
	t.Helper()
	if got := string(awaitJob(t, in, "job", inspect.JobSucceeded).Result); got != strconv.Quote(want) {
		t.Errorf("the result is %s, want %q", got, want)
	}
}

func TestAJobThatIsSkippedHidesNoResult(t *testing.T) {
	t.Parallel()
	tracked, unique := shareq.WithStatus(time.Hour), shareq.WithUnique(keyOf, time.Hour)
	once := func(r *rig, do string) { r.addKeyed("k", do, 1, shareq.ID("job")) }
	skippingDone := ruledMux(setResult, tracked)
	skippingDone.Use(middleware.SkipDone(middleware.NewMemoryStore(10), nil))
	for name, c := range map[string]struct {
		mux  *shareq.Mux
		send func(r *rig, do string)
	}{
		"unique":   {ruledMux(setResult, tracked, unique), once},
		"SkipDone": {skippingDone, once},
		"a batch's unique member": {ruledMux(setResult, tracked, unique), func(r *rig, do string) {
			r.sendBatch("b", does(do, shareq.ID("job")))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			in := r.readyInspector()
			r.start(c.mux)
			for _, do := range []string{"first", "second"} {
				c.send(r, do)
				wantResult(t, in, "first")
				r.drain()
				wantResult(t, r.inspector(), "first")
			}
		})
	}
}

func TestAnEarlierResultIsNotShownWhileANewerJobWithItsIDWaits(t *testing.T) {
	t.Parallel()
	again := stepTask.Spec(step{Do: "second", Key: "k"}, shareq.ID("job"), shareq.Key("k"))
	blocker := stepTask.Spec(step{Do: "block", Key: "k"}, shareq.Key("k"))
	for name, c := range map[string]struct {
		ordered bool
		rules   []shareq.TaskOption
		specs   []shareq.Spec
	}{
		"at a limit":    {false, []shareq.TaskOption{oneAtOnce}, []shareq.Spec{blocker, again}},
		"in order":      {true, nil, []shareq.Spec{blocker, again}},
		"behind a link": {false, nil, []shareq.Spec{does("back off").Then(again)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.ordered = c.ordered
			in, open := r.readyInspector(), make(chan struct{})
			var runs journal
			r.start(ruledMux(func(ctx context.Context, job stepJob) error {
				switch runs.note(job); {
				case job.Args.Do == "block":
					return block(ctx, open)
				case job.Args.Do == "back off" && job.Attempt == 1:
					return shareq.RetryAfter(nil, time.Hour)
				}
				return setResult(ctx, job)
			}, append(c.rules, shareq.WithStatus(time.Hour))...))
			r.addKeyed("k", "first", 1, shareq.ID("job"))
			wantResult(t, in, "first")
			for _, spec := range c.specs {
				r.send(spec)
				runs.await(t, 2)
			}
			awaitStats(t, in, "it waits", func(s inspect.Stats) bool { return s.WaitingAtGates+s.WaitingTimers == 1 && s.Backlog == 0 })
			if status, err := in.Job(t.Context(), "job"); err != nil || status.State == inspect.JobSucceeded {
				t.Errorf("the job is shown as %+v: %v", status, err)
			}
			close(open)
			_, err := in.RunNow(t.Context(), inspect.Filter{All: true}, inspect.ChangeOptions{})
			kafkatest.Must(t, err)
			wantResult(t, in, "second")
		})
	}
}

func TestCancellingTheTimerOfAUniqueJobFreesItsKeyAndCountsOnce(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		w := r.start(ruledMux(runs.succeed, shareq.WithUnique(keyOf, time.Hour)))
		delayed := r.addKeyed("k", "succeed", 1, shareq.After(time.Hour))
		awaitStats(t, in, "it is a timer", func(s inspect.Stats) bool { return s.WaitingTimers == 1 })
		var cancels errgroup.Group
		for _, operator := range []*inspect.Inspector{in, r.inspector()} {
			cancels.Go(func() error { return operator.Cancel(t.Context(), inspect.Match{ID: delayed[0]}) })
		}
		kafkatest.Must(t, cancels.Wait())
		next := r.addKeyed("k", "succeed", 1)
		r.drain()
		runs.want(t, delayed)
		runs.want(t, next, 1)
		if cancelled := w.metric("shareq_cancelled_jobs_total"); cancelled != 1 {
			t.Errorf("%d jobs are counted as cancelled", cancelled)
		}
	})
}

func TestAwaitPassesOverTheEndOfAnEarlierJobWhileANewerOneWaits(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.ordered = true
		in, open := r.readyInspector(), make(chan struct{})
		r.start(ruledMux(func(ctx context.Context, job stepJob) error {
			if job.Args.Do == "first" {
				_ = block(ctx, open)
			}
			return setResult(ctx, job)
		}, shareq.WithStatus(time.Hour)))
		r.addKeyed("k", "first", 1, shareq.ID("job"), shareq.Key("k"))
		awaitState(t, in, "job", inspect.JobRunning)
		r.addKeyed("k", "between", 1, shareq.Key("k"), shareq.After(3*time.Second))
		r.addKeyed("k", "second", 1, shareq.ID("job"), shareq.Key("k"))
		awaitStats(t, in, "they wait", func(s inspect.Stats) bool { return s.WaitingAtGates == 2 })
		time.AfterFunc(time.Second, func() { close(open) })
		wantResult(t, in, "second")
	})
}
