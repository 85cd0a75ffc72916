package worker_test

import (
	"context"
	"errors"
	"testing"

	"github.com/shareq-go/shareq"
)

func TestAWorkerWithOnlyAFallback(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Retry.MaxAttempts = 2
		ids := r.add("", 1)
		var runs journal
		mux := shareq.NewMux()
		mux.Fallback(shareq.HandlerFunc(func(_ context.Context, msg *shareq.Message) error {
			runs.note(stepJob{Message: *msg})
			return errors.New("nobody takes " + msg.Kind)
		}))
		w := r.start(mux)
		r.drain()
		runs.want(t, ids, 1, 2)
		mustContain(t, r.onlyLetter(shareq.ReasonExhausted).Error, "nobody takes step")
		w.awaitMetric(2, "shareq_jobs_total", "(unknown)", "failed")
	})
}
