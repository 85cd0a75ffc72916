package worker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
)

func TestDelaysAndSnoozesAreNeverEarlyAndCostNoAttempt(t *testing.T) {
	inBothModes(t, withRig, 2, func(t *testing.T, r *rig) {
		due := time.Now().Add(2 * kafkatest.Lock)
		ids := r.add("delayed", 1, shareq.At(due))
		var runs journal
		starts := make(chan time.Time, 10)
		r.start(stepMux(func(_ context.Context, job stepJob) error {
			if starts <- time.Now(); runs.note(job) < 7 {
				return shareq.Snooze(100 * time.Millisecond)
			}
			return nil
		}))
		r.drain()
		runs.want(t, ids, slices.Repeat([]int{1}, 7)...)
		for range 7 {
			start := <-starts
			if start.Before(due) {
				t.Errorf("a run was %v early", due.Sub(start))
			}
			due = start.Add(100 * time.Millisecond)
		}
	})
}

func TestADelayOutlastsTheQueuesRetention(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		ids := r.add("delayed", 1, shareq.After(6*time.Second))
		var runs journal
		r.start(stepMux(runs.succeed)).awaitMetric(1, "shareq_acknowledgements_total", "accept")
		ends, err := r.Admin.ListEndOffsets(t.Context(), r.cfg.Queue)
		kafkatest.Must(t, err)
		_, err = r.Admin.DeleteRecords(t.Context(), ends.Offsets())
		kafkatest.Must(t, err)
		r.drain()
		runs.want(t, ids, 1)
	})
}

func TestAShortDelayPassesThreeThousandLongOnes(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		long, short := r.add("long", 3000, shareq.After(time.Hour)), r.add("short", 1, shareq.After(2*time.Second))
		var runs journal
		r.start(stepMux(runs.succeed))
		runs.await(t, 1)
		runs.want(t, short, 1)
		runs.want(t, long)
	})
}

func TestFiftyFailuresPassTheDeliveryLimitAndDoNotGrowTheRecord(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		ids := r.add("doomed", 1)
		task := shareq.NewTask[step]("step", shareq.WithRetry(shareq.RetryPolicy{MaxAttempts: 50}))
		var runs journal
		mux := shareq.NewMux()
		task.Handle(mux, func(_ context.Context, job stepJob) error {
			runs.note(job)
			return errors.New(strings.Repeat("x", 20_000))
		})
		r.start(mux)
		r.drain()

		var attempts []int
		for attempt := range 50 {
			attempts = append(attempts, attempt+1)
		}
		runs.want(t, ids, attempts...)
		r.onlyLetter(shareq.ReasonExhausted)
		for _, record := range r.Records(r.names().Retry) {
			size := 0
			for _, h := range record.Headers {
				size += len(h.Key) + len(h.Value)
			}
			if size > 2500 {
				t.Fatalf("the copy at offset %d has %d bytes of headers", record.Offset, size)
			}
		}
	})
}

func TestARetryReachesOnlyTheGroupThatFailed(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		ids := r.add("shared", 1)
		var failing, other journal
		r.start(stepMux(func(_ context.Context, job stepJob) error {
			if failing.note(job) < 3 {
				return shareq.RetryAfter(errors.New("later"), 1100*time.Millisecond)
			}
			return nil
		}))
		r.drain()
		r.cfg.Group = kafkatest.Name()
		r.start(stepMux(other.succeed))
		r.drain()
		failing.want(t, ids, 1, 2, 3)
		other.want(t, ids, 1)
	})
}

func TestARetryDoesNotQueueBehindTheBacklog(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 1
		r.add("snoozer", 1)
		r.add("backlog", 5000) // 100 s of work
		var runs journal
		back := make(chan struct{})
		w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
			switch {
			case job.Args.Do == "backlog":
				time.Sleep(20 * time.Millisecond)
			case runs.note(job) == 1:
				return shareq.Snooze(time.Millisecond)
			default:
				close(back)
			}
			return ctx.Err()
		}))
		kafkatest.Receive(t, "the job to come back", back)
		if done := w.metric("shareq_jobs_total", "succeeded"); done > 2500 {
			t.Errorf("it came back after %d others", done)
		}
	})
}

func TestADeadlineEndsEndlessSnoozing(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		var runs journal
		r.start(stepMux(func(_ context.Context, job stepJob) error {
			runs.note(job)
			return shareq.Snooze(time.Hour)
		})).awaitReady()
		deadline := time.Now().Add(3 * time.Second)
		ids := r.add("snoozer", 1, shareq.Deadline(deadline))
		r.drain()
		runs.want(t, ids, 1)
		if l := r.onlyLetter(shareq.ReasonExpired); l.FailedAt.Before(deadline) {
			t.Errorf("it expired at %v, before its deadline of %v", l.FailedAt, deadline)
		}
	})
}

func TestWithoutTimersALongDelayIsADeadLetter(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.DisableTimers = true
		ids := r.add("late", 1, shareq.After(time.Hour))
		var runs journal
		r.start(stepMux(runs.succeed))
		r.drain()
		runs.want(t, ids)
		r.onlyLetter(shareq.ReasonWaitTooLong)
		if topics, err := r.Admin.ListTopics(t.Context(), r.names().Retry, r.names().Timers); err != nil || topics.Has(r.names().Retry) || topics.Has(r.names().Timers) {
			t.Errorf("the worker made topics of its own: %v", err)
		}
	})
}

// tickMux has a periodic job, each run of which it sends to ticks.
func tickMux(t *testing.T, every time.Duration, ticks chan<- stepJob) *shareq.Mux {
	mux := stepMux(func(_ context.Context, job stepJob) error {
		ticks <- job
		return nil
	})
	kafkatest.Must(t, stepTask.Schedule(mux, "beat", shareq.Every(every), step{Do: "tick"}))
	return mux
}

func TestWithoutTimersWaitingJobsLargerThanTheBudgetHoldUpNoOther(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.DisableTimers, r.cfg.MemoryBudget = true, 4<<20
		large := strings.Repeat("large ", 50_000)
		never := r.add(large, 30, shareq.After(4*time.Minute))
		ids := append(r.add(large, 30, shareq.After(3*time.Second), shareq.Header("kept", "yes")), r.add("small", 1)...)
		var runs journal
		w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
			if job.Args.Do != "small" && (job.Args.Do != large || job.Header("kept") != "yes") {
				t.Errorf("job %s has lost its payload or its headers", job.ID)
			}
			return runs.succeed(ctx, job)
		}))
		runs.await(t, len(ids))
		w.awaitReady()
		runs.want(t, ids, 1)
		runs.want(t, never)
	})
}

func TestAPeriodicJobIsNamedAfterItsTick(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		ticks := make(chan stepJob, 1000)
		for range 3 {
			r.start(tickMux(t, time.Second, ticks))
		}
		seen := map[string]bool{}
		for range 5 {
			job := kafkatest.Receive(t, "a tick", ticks)
			if job.ID != "beat@"+job.EnqueuedAt.UTC().Format(time.RFC3339) || job.Args.Do != "tick" || seen[job.ID] {
				t.Errorf("after %v came %s with %v", seen, job.ID, job.Args)
			}
			seen[job.ID] = true
		}
	})
}

func TestNoTickIsLostWhileWorkersStop(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		ticks := make(chan stepJob, 10)
		var stops []func()
		for range 4 {
			stops = append(stops, broker.Work(broker.Config("jobs"), tickMux(t, 20*time.Second, ticks)))
		}
		next := (<-ticks).EnqueuedAt
		for _, stop := range stops[:3] {
			next = next.Add(20 * time.Second)
			time.Sleep(time.Until(next) - time.Millisecond)
			stop()
			if job := kafkatest.Receive(t, "a tick", ticks); !job.EnqueuedAt.Equal(next) {
				t.Fatalf("got %s, want the tick of %v", job.ID, next)
			}
		}
	})
}
