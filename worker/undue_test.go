package worker_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/share"
)

// spendDeliveries has workers fetch all the queue's jobs and vanish, one after another.
func (r *rig) spendDeliveries(workers, jobs int) {
	r.t.Helper()
	for range workers {
		var fetched atomic.Int64
		ctx, vanish := context.WithTimeout(r.t.Context(), kafkatest.Patience)
		demand := func() share.Demand { return share.Demand{Records: jobs - int(fetched.Load()), Bytes: 1 << 20} }
		err := share.NewConsumer(share.Config{
			Kafka: r.Connection(), Control: r.Client, Progress: r.Client, Group: r.cfg.Queue, Topic: r.cfg.Queue, Window: 2000,
			Scheduler: share.NewScheduler(demand, func(share.Outlook) {}),
			Late:      func(int) bool { return false },
			Report:    func(share.Tally) {},
			Deliver: func(batches []share.Batch) {
				for _, batch := range batches {
					if fetched.Add(int64(batch.Len())) == int64(jobs) {
						vanish()
					}
				}
			},
		}).Run(ctx)
		vanish()
		if err != nil || fetched.Load() != int64(jobs) {
			r.t.Fatalf("fetched %d of %d jobs; %v", fetched.Load(), jobs, err)
		}
	}
}

func TestACrashCostsAJobThatIsNotDueNoAttempt(t *testing.T) {
	t.Parallel()
	for name, crashes := range map[string]int{"one": 1, "two, which would make a suspect": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			in := r.readyInspector()
			const jobs = 20
			ids := r.add("later", jobs, shareq.After(72*time.Hour))
			r.spendDeliveries(crashes, jobs)
			var runs journal
			w := r.start(trackedMux(runs.succeed))
			awaitStats(t, in, "all are timers", func(s inspect.Stats) bool { return s.WaitingTimers == jobs && s.Backlog == 0 })
			awaitState(t, in, ids[0], inspect.JobScheduled)

			early, err := in.RunNow(t.Context(), inspect.Filter{States: []inspect.JobState{inspect.JobRetrying}}, inspect.ChangeOptions{})
			if err != nil || early.Matched > 0 {
				t.Fatalf("%d jobs that never ran count as retrying; %v", early.Matched, err)
			}
			_, err = in.RunNow(t.Context(), inspect.Filter{States: []inspect.JobState{inspect.JobScheduled}}, inspect.ChangeOptions{})
			kafkatest.Must(t, err)
			r.drain()
			runs.want(t, ids, 1)
			if leases := w.metric("shareq_handoffs_total"); leases > 0 {
				t.Errorf("%d ran as suspects", leases)
			}
		})
	}
}

func TestAJobThatSnoozesAfterACrashIsNotRetrying(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		in := r.readyInspector()
		ids := r.add("snooze", 1)
		r.spendDeliveries(1, 1)
		r.start(trackedMux(func(context.Context, stepJob) error { return shareq.Snooze(time.Hour) }))
		awaitStats(t, in, "it is a timer", func(s inspect.Stats) bool { return s.WaitingTimers == 1 && s.Backlog == 0 })
		for state, want := range map[inspect.JobState]int{inspect.JobScheduled: 1, inspect.JobRetrying: 0} {
			if got := len(jobsIn(t, in, state)); got != want {
				t.Errorf("%d jobs are %s, want %d", got, state, want)
			}
		}
		awaitState(t, in, ids[0], inspect.JobScheduled)
	})
}
