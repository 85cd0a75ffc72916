//go:build unix

package worker_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAFrozenWorkerThatWakesLeavesTheFinalStatus(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.cfg.Lease = 4 * time.Second
	in, id := r.readyInspector(), r.add("report progress", 1)[0]
	c := r.children()
	c.env = []string{childTracks + "=1"}
	frozen := c.spawn()
	awaitStatus(t, in, id, "it makes progress", func(s inspect.JobStatus) bool { return s.Done > 0 })
	kafkatest.Must(t, frozen.process.Signal(syscall.SIGSTOP))
	c.evict(r.names().Timers)

	second := r.start(trackedMux(func(_ context.Context, job stepJob) error { return job.SetResult("second") }))
	awaitJob(t, in, id, inspect.JobSucceeded)
	r.drain()
	second.stop()

	kafkatest.Must(t, frozen.process.Signal(syscall.SIGCONT))
	kafkatest.Eventually(t, "its handler has returned", func() bool {
		roll, _ := in.Workers(t.Context())
		return len(roll.Answered) == 1 && roll.Answered[0].Running == 0
	})
	r.drain()
	for _, reader := range []*inspect.Inspector{in, r.inspector()} {
		if s := awaitJob(t, reader, id, inspect.JobSucceeded); string(s.Result) != `"second"` {
			t.Errorf("the result is %s", s.Result)
		}
	}
}
