package inspect

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
)

func TestStatusesOnlyAwaitsAJobThatHasNoStatusYet(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		reader := newRig(t, r.kafka, Config{Queue: r.queue.Names.Queue, StatusesOnly: true})
		task, mux := shareq.NewTask[int]("tracked", shareq.WithStatus(time.Hour)), shareq.NewMux()
		var isMended atomic.Bool
		task.Handle(mux, func(_ context.Context, job shareq.Job[int]) error {
			if !isMended.Load() {
				return shareq.Permanent(errors.New("no luck"))
			}
			return job.SetResult(job.Args)
		})
		keepsWaiting := func(want JobState) {
			t.Helper()
			if job, err := reader.Job(t.Context(), "job"); err != nil || job.State != want {
				t.Fatalf("the job is %s, want %s: %v", job.State, want, err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			if job, err := reader.Await(ctx, "job"); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("Await returned a job that is %s: %v", job.State, err)
			}
		}
		r.send(task.Spec(7, shareq.ID("job")))
		keepsWaiting(JobUnknown)
		stop := r.workMux(mux, 0)
		if job, err := reader.Await(t.Context(), "job"); err != nil || job.State != JobDead || job.Error != "no luck" {
			t.Fatalf("the job is %+v: %v", job, err)
		}
		stop()
		isMended.Store(true)
		_, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{})
		must(t, err)
		keepsWaiting(JobReplayed)
		r.workMux(mux, 0)
		if job, err := reader.Await(t.Context(), "job"); err != nil || string(job.Result) != "7" {
			t.Errorf("the replay is %+v: %v", job, err)
		}
	})
}
