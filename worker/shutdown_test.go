package worker_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware"
)

func TestShutdownWithJobsPartDone(t *testing.T) {
	inBothModes(t, withRig, 2, func(t *testing.T, r *rig) {
		finishing, endless := r.add("finishing", 25), r.add("endless", 25)
		r.cfg.Concurrency, r.cfg.ShutdownTimeout = 50, 2*time.Second
		var runs journal
		gate := make(chan struct{})
		w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
			if runs.note(job); job.Args.Do == "finishing" {
				return block(ctx, gate)
			}
			if err := block(ctx, nil); !errors.Is(err, shareq.ErrShutdown) {
				t.Errorf("the cause is %v", err)
			}
			return shareq.Permanent(ctx.Err()) // no failure, since the worker cancelled it
		}))
		runs.await(t, 50)
		w.cancel()
		close(gate)
		w.stop()

		r.start(stepMux(runs.succeed))
		r.drain()
		runs.want(t, finishing, 1)
		if r.cfg.DisableTimers {
			runs.want(t, endless, 1, 2)
		} else {
			runs.want(t, endless, 1, 1)
		}
		r.noLetters()
	})
}

func TestSevenDeploysCostNoAttempt(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency, r.cfg.ShutdownTimeout, r.cfg.Retry.MaxAttempts = 2, time.Millisecond, 1
		var ids []string
		var runs, finished journal
		var passedOn int
		for range 7 {
			// The quick ones make the worker fetch ahead, so that some of the rest are unstarted.
			ids = append(append(ids, r.add("quick", 100)...), r.add("endless", 10)...)
			blocked := make(chan struct{}, 2)
			w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
				if runs.note(job); job.Args.Do == "quick" {
					return finished.succeed(ctx, job)
				}
				blocked <- struct{}{}
				return block(ctx, nil)
			}))
			kafkatest.Receive(t, "a slot to block", blocked)
			kafkatest.Receive(t, "the other slot to block", blocked)
			w.stop()
			passedOn += w.metric("shareq_handoffs_total", "pass_on") - w.metric("shareq_jobs_total", "interrupted")
		}
		if passedOn == 0 {
			t.Error("no job was fetched and left unstarted, so this shows nothing")
		}
		r.start(stepMux(finished.succeed))
		r.drain()
		finished.want(t, ids, 1)
		r.noLetters()
	})
}

func TestHandlersThatIgnoreTheirContext(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		ids := r.add("deaf", 2)
		r.cfg.Concurrency, r.cfg.ShutdownTimeout = 2, 3*kafkatest.Lock/2
		var runs journal
		gate := make(chan struct{})
		defer close(gate)
		deaf := r.start(stepMux(func(_ context.Context, job stepJob) error {
			runs.note(job)
			<-gate
			return errors.New("too late to count")
		}, middleware.Timeout(time.Millisecond)))
		deaf.awaitMetric(2, "shareq_slots_stuck")
		mustContain(t, askProbe(deaf.Liveness()), "503", "ignore their context")
		mustContain(t, deaf.log.String(), "ignores its context", ids[0], ids[1])

		var stopping atomic.Pointer[time.Time]
		r.start(stepMux(func(ctx context.Context, job stepJob) error {
			select {
			case <-deaf.done:
			default:
				// Without timers the lock is given up in Run's last moments.
				if since := stopping.Load(); !r.cfg.DisableTimers || since == nil || time.Since(*since) < r.cfg.ShutdownTimeout {
					t.Errorf("a second copy of %s started before Run returned", job.ID)
				}
			}
			return runs.succeed(ctx, job)
		})).awaitReady()
		stopping.Store(new(time.Now()))
		deaf.stop() // although the handlers never return

		r.drain()
		if r.cfg.DisableTimers {
			runs.want(t, ids, 1, 2)
		} else {
			runs.want(t, ids, 1, 1)
		}
	})
}
