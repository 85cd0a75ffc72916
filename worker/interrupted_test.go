package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestInterruptedKnowsOfAShutdownThatFollowsATimeout(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.ShutdownTimeout = time.Millisecond
		r.add("", 1)
		answers := make(chan bool, 3)
		w := r.start(stepMux(func(ctx context.Context, _ stepJob) error {
			timedOut, cancel := context.WithTimeout(ctx, 0)
			defer cancel()
			answers <- shareq.Interrupted(timedOut)
			<-ctx.Done()
			answers <- shareq.Interrupted(timedOut)
			answers <- shareq.Interrupted(context.WithoutCancel(ctx))
			return ctx.Err()
		}))
		if kafkatest.Receive(t, "the job to start", answers) {
			t.Error("a timeout counts as an interruption")
		}
		w.stop()
		for _, ctx := range []string{"timed out before", "is detached"} {
			if !kafkatest.Receive(t, "the job to end", answers) {
				t.Errorf("a context that %s hides the shutdown", ctx)
			}
		}
	})
}
