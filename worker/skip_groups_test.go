package worker_test

import (
	"context"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware"
)

func TestGroupsThatShareADoneStoreEachRunAJob(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		store := middleware.NewMemoryStore(10)
		id := r.add("succeed", 1)[0]
		for _, group := range []string{"", kafkatest.Name()} {
			r.cfg.Group = group
			ran := make(chan string, 10)
			w := r.start(stepMux(func(_ context.Context, job stepJob) error {
				ran <- job.ID
				return nil
			}, middleware.SkipDone(store, nil)))
			r.drain()
			w.stop()
			if len(ran) != 1 {
				t.Errorf("group %q ran the job %d times", group, len(ran))
			}
		}
		// Stores outlive releases, so the key of the queue's own group may not change.
		if done, _ := store.IsDone(t.Context(), r.cfg.Queue+"/"+stepTask.Kind()+"/"+id); !done {
			t.Error("the store has no key of the form queue/kind/id")
		}
	})
}
