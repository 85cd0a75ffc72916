package worker_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestASlowHookNeitherRepeatsItsJobNorHoldsUpOthers(t *testing.T) {
	t.Parallel()
	for name, leased := range map[string]bool{"under a lease": true, "under a lock": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.cfg.Concurrency, r.cfg.Lease = 100, 4*time.Second
			var calls atomic.Int32
			called, hookGate := make(chan context.Context, 1), make(chan struct{})
			r.cfg.HandleDeadLetter = func(ctx context.Context, _ shareq.DeadLetter) error {
				if calls.Add(1) == 1 {
					called <- ctx
					_ = block(ctx, hookGate)
				}
				return nil
			}
			var runs journal
			jobGate := make(chan struct{})
			bad := r.add("bad", 1)
			w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
				runs.note(job)
				if job.Args.Do != "bad" {
					return nil
				}
				if err := block(ctx, jobGate); err != nil {
					return err
				}
				return shareq.Permanent(errors.New("it is bad"))
			}))
			if leased {
				w.awaitMetric(1, "shareq_timers_leases")
			}
			close(jobGate)

			hook := kafkatest.Receive(t, "the hook's call", called)
			lapsed := time.After(r.cfg.Lease * 3 / 2)
			var others []string
			for len(others) < window+400 { // in small batches, as the window ends only where a batch does
				others = append(others, r.add("quick", 200)...)
			}
			runs.await(t, 1+len(others))
			if hook.Err() != nil {
				t.Error("the other jobs finished only once the worker had given up on the hook")
			}
			<-lapsed // a lease that nobody extends has brought the job back by now
			close(hookGate)
			r.drain()
			w.stop()
			runs.want(t, bad, 1)
			r.onlyLetter(shareq.ReasonPermanent)
			if n := calls.Load(); n != 1 {
				t.Errorf("the hook was called %d times", n)
			}
		})
	}
}
