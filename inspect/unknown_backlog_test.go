package inspect

import (
	"context"
	"testing"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestTheBacklogIsUnknownWhileTheShareCoordinatorFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t), Config{}).setUp(1)
	r.enqueue(50)
	stop := r.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
	kafkatest.Eventually(t, "the jobs are done", func() bool { return r.stats().Backlog == 0 })
	stop()

	restore := r.kafka.FailShareCoordinator(r.queue.Names.Queue)
	if got := r.stats(); got.Backlog != -1 || got.OldestAge >= 0 || got.RetryBacklog != 0 {
		t.Fatalf("the stats are %+v", got)
	}
	r.wantOnlyWarning(SubjectJobs, "share coordinator")
	restore()
	if got := r.stats(); got.Backlog != 0 || got.OldestAge != 0 {
		t.Errorf("afterwards the stats are %+v", got)
	}
}

// An autoscaler needs this number to start a worker.
func TestTheBacklogIsKnownAfterAWorkerLeftWithoutAJob(t *testing.T) {
	r := readyRig(t)
	stop := r.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
	kafkatest.Eventually(t, "the worker has joined", func() bool { return r.stats().Workers == 1 })
	stop()
	r.enqueue(50)
	if got := r.stats(); got.Backlog != 50 {
		t.Errorf("the stats are %+v", got)
	}
}
