package worker_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAJobWhoseTurnHasComeIsDemandWhileNoWorkerRuns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rule    shareq.TaskOption
		waiting int64
	}{
		"rate":     {shareq.WithRate("key", keyOf, 2, 8*time.Second), 3},
		"debounce": {shareq.WithDebounce(keyOf, 8*time.Second, time.Minute), 2}, // the first and the newest
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			in := r.readyInspector()
			w := r.start(ruledMux(new(journal).succeed, c.rule))
			w.awaitReady()
			r.addKeyed("k", "succeed", 5)
			awaitStats(t, in, "jobs wait, and none is due", func(s inspect.Stats) bool {
				return s.WaitingAtGates == c.waiting && s.Backlog+s.RetryBacklog+s.DueAtGates == 0
			})
			w.stop()
			awaitStats(t, in, "some are due", func(s inspect.Stats) bool { return s.DueAtGates > 0 && s.Workers == 0 })
		})
	}
}

// The test counts starts and not seconds. With a slot's job taking 20 ms, the tenant's backlog is a minute of work.
// It runs beside no other test, since a starved broker makes the retry late while the slots go on.
func TestAResumedBacklogHoldsUpNoOtherJobThatIsDue(t *testing.T) {
	kafkatest.Heavy(t)
	const backlog = 6000
	tenant := inspect.Match{Header: map[string]string{"tenant": "large"}}
	for name, ordered := range map[string]bool{"resumed": false, "ordered": true} {
		t.Run(name, func(t *testing.T) {
			withRig(t, 2, func(t *testing.T, r *rig) {
				r.ordered, r.cfg.Concurrency = ordered, 2
				in := r.readyInspector()
				var started atomic.Int64
				ahead := make(chan int64, 1)
				var atDue atomic.Int64
				r.start(stepMux(func(_ context.Context, job stepJob) error {
					switch {
					case job.Args.Do == "large":
						started.Add(1)
						time.Sleep(20 * time.Millisecond)
					case job.Attempt == 1:
						kafkatest.Eventually(t, "the backlog is being worked", func() bool { return started.Load() > 100 })
						atDue.Store(started.Load())
						return shareq.RetryAfter(nil, 1500*time.Millisecond)
					default:
						ahead <- started.Load() - atDue.Load()
					}
					return nil
				}))
				if ordered {
					r.add("other", 1)
					r.add("large", backlog)
				} else {
					kafkatest.Must(t, in.Pause(t.Context(), tenant))
					awaitHeard(t, in)
					r.add("large", backlog, shareq.Header("tenant", "large"))
					awaitStats(t, in, "all are paused", func(s inspect.Stats) bool { return s.PausedJobs == backlog })
					kafkatest.Must(t, in.Resume(t.Context(), tenant))
					r.add("other", 1)
				}
				const perSecond = 100
				jobs := kafkatest.Receive(t, "the other job's retry", ahead)
				t.Logf("%d jobs started in its backoff of 1.5 s and after it, which is at most %.1f s late", jobs, float64(jobs)/perSecond-1.5)
				if jobs > 3.5*perSecond {
					t.Error("that is more than two seconds' work")
				}
			})
		})
	}
}
