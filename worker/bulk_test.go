package worker_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware"
	"github.com/shareq-go/shareq/worker"
)

// calls is a journal that also has the size of each call of a bulk handler.
type calls struct {
	journal
	sizeLock sync.Mutex
	sizes    []int
}

func (c *calls) mux(bulk shareq.Bulk, handle func(context.Context, []stepJob) error, middleware ...shareq.Middleware) *shareq.Mux {
	mux := shareq.NewMux()
	stepTask.HandleMany(mux, bulk, func(ctx context.Context, jobs []stepJob) error {
		c.sizeLock.Lock()
		c.sizes = append(c.sizes, len(jobs))
		c.sizeLock.Unlock()
		for _, job := range jobs {
			c.note(job)
		}
		return handle(ctx, jobs)
	}, middleware...)
	return mux
}

func (c *calls) wantSizes(t *testing.T, want ...int) {
	t.Helper()
	c.sizeLock.Lock()
	defer c.sizeLock.Unlock()
	if !slices.Equal(c.sizes, want) {
		t.Errorf("the calls had %v jobs, want %v", c.sizes, want)
	}
}

func succeedAll(context.Context, []stepJob) error { return nil }

// countEntries returns a middleware that counts the jobs on their way in.
func countEntries(count *atomic.Int64) shareq.Middleware {
	return func(next shareq.Handler) shareq.Handler {
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			count.Add(1)
			return next.Handle(ctx, msg)
		})
	}
}

func TestJobsGatherInFullGroupsThatEachTakeOneSlot(t *testing.T) {
	inBothModes(t, withRig, 2, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 2
		ids := r.add("row", 2000)
		var c calls
		var entered, active, most atomic.Int64
		r.start(c.mux(shareq.Bulk{Size: 200, Wait: time.Hour}, func(context.Context, []stepJob) error {
			most.Store(max(most.Load(), active.Add(1)))
			defer active.Add(-1)
			time.Sleep(200 * time.Millisecond)
			return nil
		}, countEntries(&entered)))
		r.drain()
		c.want(t, ids, 1)
		c.wantSizes(t, slices.Repeat([]int{200}, 10)...)
		if entered.Load() != 2000 || most.Load() > 2 {
			t.Errorf("the middleware saw %d jobs, and %d calls ran at once", entered.Load(), most.Load())
		}
	})
}

func TestOnlyTheMemberThatFailsSuffers(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		fine, flaky, bad := r.add("fine", 3), r.add("flaky", 1), r.add("bad", 1)
		r.Produce(&kgo.Record{Topic: r.cfg.Queue, Value: []byte("{"), Headers: []kgo.RecordHeader{{Key: "shareq-kind", Value: []byte("step")}}})
		var c calls
		r.start(c.mux(shareq.Bulk{Size: 5, Wait: 3 * time.Second}, func(_ context.Context, jobs []stepJob) error {
			errs := make(shareq.JobErrors, len(jobs))
			for i, job := range jobs {
				switch {
				case job.Args.Do == "flaky" && job.Attempt == 1:
					errs[i] = errors.New("not yet")
				case job.Args.Do == "bad":
					errs[i] = shareq.Permanent(errors.New("no"))
				}
			}
			return errs
		}))
		r.drain()
		c.wantSizes(t, 5, 1) // the retry is a lone job, which runs after the wait
		c.want(t, slices.Concat(fine, bad), 1)
		c.want(t, flaky, 1, 2)
		reasons := map[shareq.Reason]string{}
		for _, l := range r.letters() {
			reasons[l.Reason] += l.ID
		}
		if len(reasons) != 2 || reasons[shareq.ReasonPermanent] != bad[0] || reasons[shareq.ReasonUndecodable] != r.cfg.Queue+"/0/5" {
			t.Errorf("letters: %v", reasons)
		}
	})
}

func TestABulkHandlerThatDoesNotReturnFailsAllItsJobs(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency, r.cfg.Retry.MaxAttempts = 1, 3
		ids := r.add("row", 4)
		var c calls
		r.start(c.mux(shareq.Bulk{Size: 4, Wait: time.Hour}, func(_ context.Context, jobs []stepJob) error {
			switch jobs[0].Attempt {
			case 1:
				runtime.Goexit()
			case 2:
				return shareq.JobErrors{nil}
			}
			panic("out of range")
		}))
		r.drain()
		c.want(t, ids, 1, 2, 3)
		if letters := r.letters(); len(letters) != 4 || !strings.HasPrefix(letters[3].Error, "panic: out of range") {
			t.Errorf("letters: %+v", letters)
		}
	})
}

func TestAMemberThatKillsItsProcessIsTheOnlyDeadLetter(t *testing.T) {
	kafkatest.Heavy(t)
	t.Parallel()
	r := newRig(t, 1)
	r.cfg.Lease = 4 * time.Second
	ids, killer := r.add("quick", 9), r.add("exit", 1)[0]
	c := r.children()
	c.env, c.alwaysEvict = []string{childBulk + "=true"}, true
	c.respawnUntilDrained()
	if l := r.onlyLetter(shareq.ReasonCrashed); l.ID != killer {
		t.Errorf("letter = %+v", l)
	}
	if done := c.count("done"); len(done) != len(ids) {
		t.Errorf("%d of %d jobs are done", len(done), len(ids))
	}
}

func TestAShutdownRunsTheJobsThatHaveGathered(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		ids := r.add("row", 3)
		var c calls
		var entered atomic.Int64
		w := r.start(c.mux(shareq.Bulk{Size: 100, Wait: time.Hour}, succeedAll, countEntries(&entered)))
		kafkatest.Eventually(t, "the jobs gather", func() bool { return entered.Load() == 3 })
		w.stop()
		r.drain()
		c.want(t, ids, 1)
	})
}

func TestAShutdownThatCutsOffACallCostsNoAttempt(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.ShutdownTimeout = time.Millisecond
		ids := r.add("row", 3)
		var c calls
		w := r.start(c.mux(shareq.Bulk{Size: 3, Wait: time.Hour}, func(ctx context.Context, _ []stepJob) error {
			if <-ctx.Done(); !shareq.Interrupted(ctx) {
				t.Errorf("the call ended for %v", context.Cause(ctx))
			}
			return ctx.Err()
		}))
		c.await(t, 3)
		w.stop()
		r.start(c.mux(shareq.Bulk{Size: 3, Wait: time.Hour}, succeedAll))
		r.drain()
		c.want(t, ids, 1, 1)
	})
}

func TestACallLastsUntilTheContextsOfAllItsJobsHaveEnded(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Retry.MaxAttempts = 1
		r.add("row", 3)
		cancels, started, ended := make(chan context.CancelFunc, 4), make(chan struct{}), make(chan struct{})
		var c calls
		r.start(c.mux(shareq.Bulk{Size: 4, Wait: 5 * time.Second}, func(ctx context.Context, _ []stepJob) error {
			close(started)
			defer close(ended)
			return block(ctx, nil)
		}, func(next shareq.Handler) shareq.Handler {
			return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				cancels <- cancel
				return next.Handle(ctx, msg)
			})
		}))
		kafkatest.Receive(t, "the job that leaves its group", cancels)()
		kafkatest.Receive(t, "the call", started)
		kafkatest.Receive(t, "the second job", cancels)()
		select {
		case <-ended:
			t.Fatal("the call has ended with one job's context")
		case <-time.After(200 * time.Millisecond):
		}
		kafkatest.Receive(t, "the third job", cancels)()
		r.drain()
		c.wantSizes(t, 2)
	})
}

func TestMiddlewareThatEndsAJobKeepsItOutOfTheCall(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		var c calls
		r.start(c.mux(shareq.Bulk{Size: 1}, succeedAll, middleware.SkipDone(middleware.NewMemoryStore(10), nil), middleware.Timeout(time.Minute)))
		for range 2 {
			r.add("row", 1, shareq.ID("a"))
			r.drain()
		}
		c.wantSizes(t, 1)
	})
}

func TestAGroupLargerThanTheWindowFillsWithTimersAndIsRefusedWithout(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		ids := r.add("row", 3000)
		var c calls
		mux := c.mux(shareq.Bulk{Size: 3000, Wait: time.Hour}, succeedAll)
		if r.cfg.DisableTimers {
			w := r.launch(mux)
			if kafkatest.Receive(t, "the start to fail", w.done); w.err == nil || !strings.Contains(w.err.Error(), "Bulk.Size") {
				t.Errorf("Run: %v", w.err)
			}
			return
		}
		r.cfg.Lease = 0 // the default; the rig's would take a thousand extensions a second
		r.start(mux)
		r.drain()
		c.wantSizes(t, 3000)
		c.want(t, ids, 1)
	})
}

func TestACallHasTheJobsOfOneQueue(t *testing.T) {
	t.Parallel()
	a, b, both := twoQueues(t, worker.Queue{MaxSlots: 1}, worker.Queue{MaxSlots: 1})
	ids := slices.Concat(a.add("row", 30), b.add("row", 30))
	var c calls
	both.start(c.mux(shareq.Bulk{Size: 10, Wait: time.Hour}, func(_ context.Context, jobs []stepJob) error {
		if slices.ContainsFunc(jobs, func(job stepJob) bool { return job.Queue != jobs[0].Queue }) {
			t.Error("a call has the jobs of two queues")
		}
		return nil
	}))
	a.drain()
	b.drain()
	c.want(t, ids, 1)
}

func TestABadBulkNamesItsField(t *testing.T) {
	for bulk, want := range map[shareq.Bulk]string{{}: "Bulk.Size 0", {Size: 10_001}: "Bulk.Size 10001", {Size: 1, Wait: -1}: "Bulk.Wait"} {
		_, err := worker.New(worker.Config{Brokers: []string{"127.0.0.1:1"}, Queue: "a"}, new(calls).mux(bulk, succeedAll))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v", bulk, err)
		}
	}
}

func TestAPauseHoldsBackJobsThatHaveGathered(t *testing.T) {
	t.Parallel()
	for _, wrapped := range []bool{false, true} {
		t.Run(fmt.Sprint("middleware ", wrapped), func(t *testing.T) {
			t.Parallel()
			r, mux, sizes := newRig(t, 1), shareq.NewMux(), make(chan int, 9)
			if wrapped {
				mux.Use(countEntries(new(atomic.Int64)))
			}
			stepTask.HandleMany(mux, shareq.Bulk{Size: 2, Wait: time.Hour}, func(_ context.Context, jobs []stepJob) error {
				if sizes <- len(jobs); jobs[0].Attempt != 1 {
					t.Errorf("the pause has made it attempt %d", jobs[0].Attempt)
				}
				return nil
			})
			r.start(mux).awaitReady()
			in, paused := r.inspector(), inspect.Match{ID: r.add("wait", 1)[0]}
			kafkatest.Eventually(t, "the job has gathered", func() bool {
				workers, err := in.Workers(t.Context())
				return err == nil && len(workers.Answered) == 1 && workers.Answered[0].Running == 1
			})
			kafkatest.Must(t, in.Pause(t.Context(), paused))
			kafkatest.Eventually(t, "the worker has heard", func() bool {
				workers, err := in.Workers(t.Context())
				return err == nil && len(workers.Answered) == 1
			})
			r.add("fill", 1)
			if size := kafkatest.Receive(t, "a call", sizes); size != 1 {
				t.Fatalf("the call has %d jobs, want only the one that is not paused", size)
			}
			awaitStats(t, in, "the job waits for the pause", func(s inspect.Stats) bool { return s.PausedJobs == 1 })
			kafkatest.Must(t, in.Resume(t.Context(), paused))
			r.add("fill", 1)
			if size := kafkatest.Receive(t, "the next call", sizes); size != 2 {
				t.Errorf("the call after the pause has %d jobs", size)
			}
			r.drain()
		})
	}
}

func TestAHandlerThatMiddlewareLeavesBehindDisturbsNoOtherJob(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		const jobs = 40
		var left sync.WaitGroup
		defer left.Wait()
		var called atomic.Int64
		mux := shareq.NewMux()
		stepTask.HandleMany(mux, shareq.Bulk{Size: 2 * jobs, Wait: time.Second}, func(_ context.Context, jobs []stepJob) error {
			called.Add(int64(len(jobs)))
			return nil
		}, func(next shareq.Handler) shareq.Handler {
			return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
				left.Go(func() { _ = next.Handle(context.WithoutCancel(ctx), msg) })
				time.Sleep(10 * time.Millisecond)
				return nil
			})
		})
		r.add("", jobs/2)
		r.add("", jobs/2, shareq.Priority(1)) // which have claims from the start
		w := r.start(mux)
		r.drain()
		kafkatest.Eventually(t, "each job is in a call", func() bool { return called.Load() == jobs })
		if succeeded := w.metric("shareq_jobs_total", "succeeded"); succeeded != jobs {
			t.Errorf("%d runs have succeeded", succeeded)
		}
	})
}
