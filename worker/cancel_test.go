package worker_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

const year = 365 * 24 * time.Hour

// readyInspector returns an inspector of a queue that has all its topics.
func (r *rig) readyInspector() *inspect.Inspector {
	r.t.Helper()
	in := r.inspector()
	_, err := in.Setup(r.t.Context(), inspect.SetupOptions{})
	kafkatest.Must(r.t, err)
	return in
}

func awaitStats(t *testing.T, in *inspect.Inspector, what string, holds func(inspect.Stats) bool) {
	t.Helper()
	kafkatest.Eventually(t, what, func() bool {
		stats, err := in.Stats(t.Context())
		return err == nil && holds(stats)
	})
}

// awaitHeard returns once the only worker has read every order.
func awaitHeard(t *testing.T, in *inspect.Inspector) {
	t.Helper()
	kafkatest.Eventually(t, "the worker has heard", func() bool {
		roll, err := in.Workers(t.Context())
		return err == nil && len(roll.Answered) == 1
	})
}

func TestACancelledJobNeverRunsAgainWhereverItIs(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		cancel := func(ids []string) {
			kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: ids[0]}))
		}
		unfetched, bystanders := r.add("succeed", 1), r.add("succeed", 5)
		cancel(unfetched)

		var runs journal
		causes := make(chan error, 2)
		w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
			runs.note(job)
			switch job.Args.Do {
			case "fail":
				return shareq.RetryAfter(nil, time.Hour)
			case "hang", "finish anyway":
				causes <- block(ctx, nil)
				if job.Args.Do == "hang" && shareq.Interrupted(ctx) {
					return shareq.Permanent(errors.New("which leaves no letter"))
				}
			}
			return nil
		}))
		delayed, backingOff := r.add("succeed", 1, shareq.After(year)), r.add("fail", 1)
		running, finishing := r.add("hang", 1), r.add("finish anyway", 1)
		runs.await(t, len(bystanders)+3)
		awaitStats(t, in, "two jobs wait", func(s inspect.Stats) bool { return s.WaitingTimers == 2 })
		for _, ids := range [][]string{delayed, backingOff, running, finishing} {
			cancel(ids)
		}
		for range 2 {
			if cause := kafkatest.Receive(t, "a handler's end", causes); !errors.Is(cause, shareq.ErrCancelled) {
				t.Errorf("a handler was stopped by %v", cause)
			}
		}
		r.drain()
		runs.want(t, append(unfetched, delayed...))
		runs.want(t, append(bystanders, backingOff[0], running[0], finishing[0]), 1)
		r.noLetters()
		if cancelled, succeeded := w.metric("shareq_cancelled_jobs_total"), w.metric("shareq_jobs_total", "succeeded"); cancelled != 4 || succeeded != 6 {
			t.Errorf("%d jobs are counted as cancelled and %d as succeeded", cancelled, succeeded)
		}
	})
}

func TestACancelledJobStaysSoWhenItsWorkerIsKilled(t *testing.T) {
	t.Parallel()
	for _, leased := range []bool{false, true} {
		t.Run(map[bool]string{false: "locked", true: "leased"}[leased], func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.cfg.Lease = map[bool]time.Duration{false: time.Minute, true: 4 * time.Second}[leased]
			in, ids := r.readyInspector(), r.add("ignore its context", 1)
			c := r.children()
			c.alwaysEvict = true
			child := c.spawn()
			kafkatest.Eventually(t, "the job runs", func() bool {
				roll, _ := in.Workers(t.Context())
				return len(roll.Answered) == 1 && roll.Answered[0].Running == 1
			})
			kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: ids[0]}))
			awaitHeard(t, in)
			awaitStats(t, in, "the job has a lease", func(s inspect.Stats) bool { return !leased || s.Leases == 1 })
			child.kill()

			var runs journal
			w := r.start(stepMux(runs.succeed))
			w.awaitMetric(1, "shareq_cancelled_jobs_total")
			r.drain()
			runs.want(t, ids)
			r.noLetters()
		})
	}
}

func TestAJobThatComesAfterACancelRuns(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		enqueue := func(do string, opts ...shareq.EnqueueOption) {
			_, err := stepTask.Enqueue(t.Context(), r.queue, step{Do: do}, append(opts, shareq.ID("meeting"))...)
			kafkatest.Must(t, err)
		}
		ran := make(chan string, 9)
		r.start(stepMux(func(_ context.Context, job stepJob) error {
			ran <- job.Args.Do
			if job.Attempt == 1 {
				return shareq.RetryAfter(nil, 1100*time.Millisecond) // its copy must be as new as it is
			}
			return shareq.Permanent(errors.New("a bug"))
		}))
		wantTwoRuns := func() {
			t.Helper()
			r.drain()
			if len(ran) != 2 || <-ran != "new" || <-ran != "new" {
				t.Fatalf("the runs are not two of the new job; %d are left", len(ran))
			}
		}
		enqueue("old", shareq.After(year))
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: "meeting"}))
		enqueue("new")
		wantTwoRuns()

		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{All: true}))
		awaitHeard(t, in)
		_, err := in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
		kafkatest.Must(t, err)
		wantTwoRuns()
	})
}

func TestACancelSparesTheJobsOfARecreatedTopic(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		r.add("old", 3)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{All: true}))
		r.DeleteTopic(r.cfg.Queue)
		r.CreateTopic(r.cfg.Queue, 1)
		var err error
		r.queue, err = shareq.NewQueue(r.NewClient(), r.cfg.Queue)
		kafkatest.Must(t, err)
		ids := r.add("new", 3)
		var runs journal
		r.start(stepMux(runs.succeed))
		r.drain()
		runs.want(t, ids, 1)
	})
}

func TestACancelReachesTheTicksOfASchedule(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		var runs journal
		causes := make(chan error, 100)
		mux := stepMux(func(ctx context.Context, job stepJob) error {
			runs.note(job)
			causes <- block(ctx, nil)
			return nil
		})
		kafkatest.Must(t, stepTask.Schedule(mux, "tick", shareq.Every(time.Second), step{}))
		r.cfg.ShutdownTimeout = time.Millisecond
		r.start(mux)
		runs.await(t, 1)
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{Kind: stepTask.Kind()}))
		if cause := kafkatest.Receive(t, "the tick's end", causes); !errors.Is(cause, shareq.ErrCancelled) {
			t.Errorf("the tick was stopped by %v", cause)
		}
		runs.await(t, 4)
	})
}

func TestACancelTakesOneJobOutOfItsGroup(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		calls := make(chan []stepJob, 9)
		mux := shareq.NewMux()
		stepTask.HandleMany(mux, shareq.Bulk{Size: 3, Wait: time.Hour}, func(_ context.Context, jobs []stepJob) error {
			calls <- jobs
			return nil
		})
		w := r.start(mux)
		ids := r.add("gather", 2)
		kafkatest.Eventually(t, "both have gathered", func() bool {
			roll, _ := in.Workers(t.Context())
			return len(roll.Answered) == 1 && roll.Answered[0].Running == 2
		})
		kafkatest.Must(t, in.Cancel(t.Context(), inspect.Match{ID: ids[0]}))
		w.awaitMetric(1, "shareq_cancelled_jobs_total")
		r.add("gather", 2)
		for _, job := range kafkatest.Receive(t, "the call", calls) {
			if job.ID == ids[0] {
				t.Error("the cancelled job is in the call")
			}
		}
		r.drain()
	})
}
