package worker_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// This counts for the whole process, from the fetch to the acknowledgement with metrics on,
// so it is not parallel. Raw bytes keep the decoder's allocations out of it.
func TestAJobThatSucceedsMakesFewAllocations(t *testing.T) {
	const warmUp, counted, most = 10_000, 40_000, 3.9
	r, task, mux := newRig(t, 1), shareq.NewTask[[]byte]("raw"), shareq.NewMux()
	_, err := task.EnqueueMany(t.Context(), r.queue, make([][]byte, 2*warmUp+counted))
	kafkatest.Must(t, err)
	var runs atomic.Int64
	totals := make(chan uint64, 2)
	task.Handle(mux, func(context.Context, shareq.Job[[]byte]) error {
		if n := runs.Add(1); n == warmUp || n == warmUp+counted {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			totals <- stats.Mallocs
		}
		return nil
	})
	r.start(mux)
	before := kafkatest.Receive(t, "the first jobs", totals)
	each := float64(kafkatest.Receive(t, "the counted jobs", totals)-before) / counted
	if t.Logf("%.2f allocations for each job", each); each > most {
		t.Errorf("want at most %v", most)
	}
}
