package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAKeyFunctionThatBlocksHoldsUpOnlyItsOwnJob(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency, r.cfg.Lease, r.cfg.ShutdownTimeout = 2, 2*time.Second, time.Millisecond
		in := r.readyInspector()
		blocked, unblock := make(chan struct{}, 10), make(chan struct{})
		defer close(unblock)
		key := func(s step) string {
			if s.Key == "blocks" {
				blocked <- struct{}{}
				<-unblock
			}
			return s.Key
		}
		var runs journal
		w := r.start(ruledMux(func(ctx context.Context, job stepJob) error {
			if runs.note(job); job.Args.Do == "hang" {
				return block(ctx, nil)
			}
			return nil
		}, shareq.WithConcurrency("key", key, 5)))
		r.addKeyed("k", "hang", 1)
		r.addKeyed("blocks", "succeed", 2)
		kafkatest.Receive(t, "the key function", blocked)
		r.addKeyed("k", "succeed", 20)
		runs.await(t, 21)
		awaitStats(t, in, "all three have a lease", func(s inspect.Stats) bool { return s.Leases == 3 })
		w.stop()
		mustContain(t, w.log.String(), "a key function does not return")
	})
}
