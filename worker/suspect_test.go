package worker_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestNewSuspectsShareATurn(t *testing.T) {
	const suspects = 50
	withRig(t, 1, func(t *testing.T, r *rig) {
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
			r.addSuspect(stepTask, wire.Copy{Suspicion: 2})
		}
		kafkatest.Receive(t, "all have started", gate)
		r.drain()
	})
}

// addSuspect writes a new job of the task to the retry topic, as such a copy.
func (r *rig) addSuspect(task shareq.Task[step], as wire.Copy) {
	r.t.Helper()
	record, _, err := task.Record(r.t.Context(), r.queue, step{})
	kafkatest.Must(r.t, err)
	as.Job, err = wire.ParseJob(record)
	kafkatest.Must(r.t, err)
	r.Produce(as.Record(r.names().Retry))
}

// A suspect needs a turn for each gate and one to run. If it lost its permits with each turn
// that it missed, then among many suspects it would hardly ever get through.
func TestASuspectThatMissesATurnKeepsItsPermits(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Lease = 5 * time.Minute // for which the rival holds back other suspects
		started, endHolder, endRival := make(chan struct{}, 9), make(chan struct{}), make(chan struct{})
		runUntil := func(end chan struct{}) func(context.Context, stepJob) error {
			return func(ctx context.Context, _ stepJob) error {
				started <- struct{}{}
				return block(ctx, end)
			}
		}
		mux, rival := ruledMux(runUntil(endHolder), oneAtOnce), shareq.NewTask[step]("rival")
		rival.Handle(mux, runUntil(endRival))
		r.start(mux).awaitReady()
		in := r.inspector()

		r.add("hold", 1)
		kafkatest.Receive(t, "the holder", started)
		r.addSuspect(stepTask, wire.Copy{Suspicion: 2})
		awaitStats(t, in, "the suspect waits at its gate", func(s inspect.Stats) bool { return s.WaitingAtGates == 1 })
		r.addSuspect(rival, wire.Copy{Suspicion: 3, SuspectLimit: 1})
		kafkatest.Receive(t, "the rival", started)
		close(endHolder)
		awaitStats(t, in, "the suspect has missed a turn", func(s inspect.Stats) bool { return s.WaitingAtGates == 0 && s.WaitingTimers == 1 })
		close(endRival)
		kafkatest.Receive(t, "the suspect", started)
		r.drain()

		entries := map[string]bool{}
		for _, record := range r.Records(r.names().Gates) {
			if record.Key[0] == 'e' {
				entries[string(record.Key)] = true
			}
		}
		if len(entries) != 2 {
			t.Errorf("two jobs came to the gate %d times", len(entries))
		}
	})
}

// A crash can double a suspect that is on its way to a timer or back. The copies of a job
// that kills its process would otherwise multiply faster than they become dead letters.
func TestCopiesOfASuspectThatMeetBecomeOne(t *testing.T) {
	const copies = 20
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency, r.cfg.Lease = 2*copies, 5*time.Minute
		var runs atomic.Int64
		rivalStarted, endRival := make(chan struct{}, 1), make(chan struct{})
		mux, rival := stepMux(func(context.Context, stepJob) error { runs.Add(1); return nil }), shareq.NewTask[step]("rival")
		rival.Handle(mux, func(ctx context.Context, _ stepJob) error {
			rivalStarted <- struct{}{}
			return block(ctx, endRival)
		})
		r.start(mux).awaitReady()
		r.addSuspect(rival, wire.Copy{Suspicion: 3, SuspectLimit: 1})
		kafkatest.Receive(t, "the rival", rivalStarted)

		record, _, err := stepTask.Record(t.Context(), r.queue, step{}, shareq.ID("one id"))
		kafkatest.Must(t, err)
		var records []*kgo.Record
		for i := range 2 * copies { // of two jobs, which only their births tell apart
			record.Offset = int64(i % 2)
			job, err := wire.ParseJob(record)
			kafkatest.Must(t, err)
			records = append(records, (&wire.Copy{Job: job, Birth: wire.BirthAt(record, "id"), Suspicion: 3, SuspectLimit: 2 + (i+copies)%(2*copies)}).Record(r.names().Retry))
		}
		r.Produce(records...)
		in := r.inspector()
		awaitStats(t, in, "each job is one timer", func(s inspect.Stats) bool { return s.WaitingTimers == 2 && s.RetryBacklog == 0 })
		close(endRival)
		r.drain()

		limits := map[int]bool{}
		for _, record := range r.Records(r.names().Retry)[1+2*copies:] {
			job, err := wire.ParseCopy(record)
			kafkatest.Must(t, err)
			limits[job.SuspectLimit] = true
		}
		if runs.Load() != 2 || !limits[2] || !limits[3] {
			t.Errorf("the two jobs ran %d times, and went on with the limits %v, want the lowest of each", runs.Load(), limits)
		}
	})
}
