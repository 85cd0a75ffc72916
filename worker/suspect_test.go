package worker_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestNewSuspectsShareATurn(t *testing.T) {
	t.Parallel()
	const suspects = 50
	r := newRig(t, 1)
	r.cfg.Concurrency = suspects
	var together sync.WaitGroup
	together.Add(suspects)
	gate := make(chan struct{})
	go func() { together.Wait(); close(gate) }()
	r.start(stepMux(func(ctx context.Context, _ stepJob) error {
		together.Done()
		ctx, cancel := context.WithTimeout(ctx, suspects/2*time.Second)
		defer cancel()
		if block(ctx, gate) != nil {
			t.Error("a suspect ran without the others")
		}
		return nil
	})).awaitReady()
	for range suspects {
		record, _, err := stepTask.Record(t.Context(), r.queue, step{})
		kafkatest.Must(t, err)
		job, err := wire.ParseJob(record)
		kafkatest.Must(t, err)
		r.Produce((&wire.Copy{Job: job, Suspicion: 2}).Record(r.names().Retry))
	}
	kafkatest.Receive(t, "all have started", gate)
	r.drain()
}
