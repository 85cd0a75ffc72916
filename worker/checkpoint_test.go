package worker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// restoredRow returns a job's checkpoint, or 0.
func restoredRow(t *testing.T, job stepJob) (row int) {
	if _, err := job.Restore(&row); err != nil {
		t.Error(err)
	}
	return row
}

func (r *rig) inspector() *inspect.Inspector {
	r.t.Helper()
	in, err := inspect.New(inspect.Config{Brokers: r.cfg.Brokers, KafkaOptions: r.Options, Queue: r.cfg.Queue, Group: r.cfg.Group, DisableTimers: r.cfg.DisableTimers})
	kafkatest.Must(r.t, err)
	r.t.Cleanup(in.Close)
	return in
}

// resumeAll finishes the queue with a new worker, and returns the row at which each run began.
func (r *rig) resumeAll() (rows []int) {
	r.t.Helper()
	var mu sync.Mutex
	w := r.start(stepMux(func(_ context.Context, job stepJob) error {
		mu.Lock()
		defer mu.Unlock()
		rows = append(rows, restoredRow(r.t, job))
		return nil
	}))
	r.drain()
	w.stop()
	return rows
}

func TestAKilledWorkersJobResumesAtItsCheckpoint(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.cfg.Lease = 4 * time.Second
	r.add("checkpoint and exit", 1)
	c := r.children()
	c.alwaysEvict = true
	kafkatest.Receive(t, "the process to exit", c.spawn().exited)
	if rows := r.resumeAll(); !slices.Equal(rows, []int{childCheckpoint}) {
		t.Errorf("the runs began at %v", rows)
	}
}

func TestADeployKeepsACheckpointThatCameAfterTheCancellation(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.ShutdownTimeout = time.Millisecond
		r.add("long", 1)
		stored := make(chan error, 1)
		w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
			stored <- job.Checkpoint(ctx, 1)
			<-ctx.Done()
			return job.Checkpoint(ctx, 2)
		}))
		kafkatest.Must(t, kafkatest.Receive(t, "the first checkpoint", stored))
		w.stop()
		if rows := r.resumeAll(); !slices.Equal(rows, []int{2}) {
			t.Errorf("the runs began at %v", rows)
		}
	})
}

func TestRetriesSnoozesAndReplaysKeepTheCheckpoint(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.add("resume", 1)
		ends := []error{errors.New("again"), shareq.Snooze(time.Hour), shareq.Permanent(errors.New("a bug")), nil}
		rows := make(chan int, 2*len(ends))
		w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
			row := restoredRow(t, job)
			rows <- row
			return errors.Join(job.Checkpoint(ctx, row+1), ends[row])
		}))
		in := r.inspector()
		kafkatest.Eventually(t, "the job is snoozed with its checkpoint", func() bool {
			snoozed := append(jobsIn(t, in, inspect.JobScheduled), jobsIn(t, in, inspect.JobRetrying)...)
			return len(snoozed) == 1 && string(snoozed[0].LastCheckpoint) == "2"
		})
		_, err := in.RunNow(t.Context(), inspect.Filter{All: true}, inspect.ChangeOptions{})
		kafkatest.Must(t, err)
		r.drain()
		if dead := jobsIn(t, in, inspect.JobDead); len(dead) != 1 || string(dead[0].LastCheckpoint) != "3" {
			t.Errorf("the dead jobs are %+v", dead)
		}
		_, err = in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
		kafkatest.Must(t, err)
		r.drain()
		for want := range ends {
			if got := kafkatest.Receive(t, "a run", rows); got != want {
				t.Fatalf("run %d began at %d", want, got)
			}
		}
		if got := w.metric("shareq_checkpoints_total"); got != len(ends) || len(rows) > 0 {
			t.Errorf("%d checkpoints are counted, and %d runs are too many", got, len(rows))
		}
	})
}

func TestEachJobOfABulkHandlerHasItsOwnCheckpoint(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		const n = 5
		r.add("resume", n)
		mux := shareq.NewMux()
		stepTask.HandleMany(mux, shareq.Bulk{Size: n}, func(ctx context.Context, jobs []stepJob) error {
			errs := make(shareq.JobErrors, len(jobs))
			for i, job := range jobs {
				if job.Attempt == 1 {
					errs[i] = errors.Join(job.Checkpoint(ctx, job.Args.N+1), errors.New("again"))
				} else if row := restoredRow(t, job); row != job.Args.N+1 {
					t.Errorf("job %d resumes at %d", job.Args.N, row)
				}
			}
			return errs
		})
		w := r.start(mux)
		r.drain()
		if got := w.metric("shareq_jobs_total", "succeeded"); got != n {
			t.Errorf("%d jobs succeeded", got)
		}
	})
}

func TestAJobThatIsKeptCannotReachTheNextOnesCheckpoint(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 1
		r.add("keep", 2)
		var kept *stepJob
		errs := make(chan error, 2)
		r.start(stepMux(func(ctx context.Context, job stepJob) error {
			if kept == nil {
				kept = &job
				return nil
			}
			_, err := kept.Restore(new(int))
			errs <- err
			errs <- kept.Checkpoint(ctx, 1)
			return nil
		}))
		for range 2 {
			if err := kafkatest.Receive(t, "an error", errs); err == nil || !strings.Contains(err.Error(), "has returned") {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestACheckpointWithoutTimersIsAnError(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.DisableTimers = true
		r.add("resume", 1)
		r.start(stepMux(func(ctx context.Context, job stepJob) error { return shareq.Permanent(job.Checkpoint(ctx, 1)) }))
		r.drain()
		mustContain(t, r.onlyLetter(shareq.ReasonPermanent).Error, "DisableTimers")
	})
}

func TestACheckpointThatDoesNotFitItsTopicLeavesTheLast(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.CreateTopic(r.names().Timers, 1, "cleanup.policy=compact", "max.message.bytes=4000")
		r.add("resume", 1)
		rows := make(chan int, 1)
		r.start(stepMux(func(ctx context.Context, job stepJob) error {
			if job.Attempt > 1 {
				rows <- restoredRow(t, job)
				return nil
			}
			fits, large := job.Checkpoint(ctx, 1), job.Checkpoint(ctx, randomPayloads(1, 8000)[0])
			if fits != nil || !errors.Is(large, kerr.MessageTooLarge) {
				t.Errorf("the small one gave %v, and the large one %v", fits, large)
			}
			return large
		}))
		if row := kafkatest.Receive(t, "the retry", rows); row != 1 {
			t.Errorf("it resumes at %d", row)
		}
	})
}
