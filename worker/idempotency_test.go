package worker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestTheIdempotencyKeyLastsThroughRetriesAndReplays(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Retry.MaxAttempts = 3 // the last is of a copy
		keys := make(chan string, 20)
		mux := shareq.NewMux()
		foreignTask.Handle(mux, func(_ context.Context, job shareq.Job[[]byte]) error {
			keys <- job.IdempotencyKey()
			return errors.New("failed")
		})
		r.produceWithoutID(nil, time.Now())
		r.start(mux)
		r.drain()
		for _, opts := range []inspect.ReplayOptions{{}, {ToQueue: true}} {
			_, err := r.newInspector().Replay(t.Context(), inspect.Filter{All: true}, opts)
			kafkatest.Must(t, err)
			r.drain()
		}

		first := <-keys
		if !strings.HasPrefix(first, r.cfg.Queue+"/0/0@") || len(keys) != 8 {
			t.Fatalf("the first run has the key %q, and %d follow", first, len(keys))
		}
		for run := range 8 {
			if key := <-keys; key != first {
				t.Errorf("run %d has the key %q, want %q", run+2, key, first)
			}
		}
	})
}
