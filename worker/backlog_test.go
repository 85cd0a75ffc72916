package worker_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestTheBacklogIsRightBeforeTheFirstAcknowledgement(t *testing.T) {
	inBothModes(t, withRig, 3, func(t *testing.T, r *rig) {
		r.cfg.Concurrency, r.cfg.Lease = 40, time.Hour // room for all, so that none moves to another topic
		r.add("slow", 40)
		var runs journal
		gate := make(chan struct{})
		w := r.start(slowMux(&runs, gate))
		runs.await(t, 40)
		w.awaitSeries(series{"shareq_stats_backlog": 40, "shareq_stats_retry_backlog": 0, `shareq_acknowledgements_total{type="accept"}`: 0})

		close(gate)
		w.awaitSeries(series{"shareq_stats_backlog": 0})
	})
}

// demandOf is the figure to autoscale on, as docs/alerts.yml has it.
func demandOf(workers ...*running) float64 {
	var backlog, timers float64
	for _, w := range workers {
		s := w.scrape()
		backlog = max(backlog, s["shareq_stats_backlog"]+s["shareq_stats_retry_backlog"])
		timers += s["shareq_timers_due"] + s["shareq_timers_leases"] + s["shareq_gates_due"]
	}
	return backlog + timers
}

func TestTwoReplicasCountEachJobOnce(t *testing.T) {
	t.Parallel()
	r := newCountingRig(t, 4)
	r.cfg.Concurrency, r.cfg.Lease = 8, 4*time.Second
	gate := make(chan struct{})
	mux := slowMux(new(journal), gate)
	a, b := r.start(mux), r.start(mux)
	r.add("later", 30, shareq.After(time.Hour))
	r.add("slow", 6)

	kafkatest.Eventually(t, "leased jobs have left the backlog but not the demand", func() bool {
		sa, sb := a.scrape(), b.scrape()
		return sa.has(series{"shareq_stats_backlog": 0, "shareq_stats_retry_backlog": 0}) && demandOf(a, b) == 6 &&
			sa["shareq_timers_waiting"] > 0 && sb["shareq_timers_waiting"] > 0 && sa["shareq_timers_waiting"]+sb["shareq_timers_waiting"] == 30
	})
	close(gate)
	kafkatest.Eventually(t, "nothing is due", func() bool { return demandOf(a, b) == 0 })
}

func TestDueRetriesAreInTheBacklogOfAFullWorker(t *testing.T) {
	t.Parallel()
	r := newCountingRig(t, 1)
	r.cfg.Concurrency, r.cfg.Lease = 1, time.Hour
	gate := make(chan struct{})
	defer close(gate)
	r.add("slow", 25, shareq.After(time.Hour)) // these are not due
	r.add("slow", 20)
	w := r.start(stepMux(func(ctx context.Context, job stepJob) error {
		if job.Attempt == 1 {
			return shareq.RetryAfter(nil, 3*time.Second)
		}
		return block(ctx, gate)
	}))
	kafkatest.Eventually(t, "the retries are due", func() bool {
		return w.scrape()["shareq_stats_retry_backlog"] > 0 && demandOf(w) == 20 && w.scrape()["shareq_timers_waiting"] == 25
	})
}

func TestTheWindowShowsAJobThatBlocksItsPartition(t *testing.T) {
	t.Parallel()
	r := newCountingRig(t, 1)
	r.cfg.DisableTimers = true // or the job would be moved out of the way
	window := `shareq_stats_window_used_ratio{partition="0",topic="` + r.cfg.Queue + `"}`
	gate := make(chan struct{})
	r.add("slow", 1)
	r.add("quick", 499)
	w := r.start(slowMux(new(journal), gate))
	w.awaitSeries(series{window: 0.25, "shareq_stats_backlog": 1})

	for range 25 { // a window ends with a whole producer batch
		r.add("quick", 100)
	}
	w.awaitSeries(series{window: 1})
	// A replica that is delivered nothing sees it too.
	other := r.start(slowMux(new(journal), gate))
	kafkatest.Eventually(t, "the other worker sees a full window", func() bool { return other.scrape()[window] > 0.99 })

	close(gate)
	w.awaitSeries(series{window: 0, "shareq_stats_backlog": 0})
}

func TestTheWindowShowsJobsThatAreOnlyHeld(t *testing.T) {
	t.Parallel()
	r := newCountingRig(t, 1)
	r.cfg.DisableTimers = true
	r.add("later", 200, shareq.After(4*time.Minute))
	r.start(stepMux(new(journal).succeed)).awaitSeries(series{`shareq_stats_window_used_ratio{partition="0",topic="` + r.cfg.Queue + `"}`: 0.1})
}

func (r *rig) deleteBefore(offset int64) {
	r.t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(r.cfg.Queue, 0, offset, -1)
	deleted, err := r.Admin.DeleteRecords(r.t.Context(), offsets)
	kafkatest.Must(r.t, err)
	kafkatest.Must(r.t, deleted.Error())
}

func TestJobsDeletedWhileNoWorkerRanAreCounted(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ deleteBefore, lost int64 }{"finished jobs": {10, 0}, "unfinished jobs": {40, 30}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newCountingRig(t, 1)
			mux := stepMux(new(journal).succeed)
			r.add("done", 10)
			first := r.start(mux)
			r.drain()
			first.stop()
			r.add("waiting", 50)
			r.deleteBefore(tc.deleteBefore)

			w := r.start(mux)
			r.drain() // and with that the broker has forgotten
			w.awaitSeries(series{"shareq_stats_backlog": 0})
			w.scrape().want(t, series{
				"shareq_stats_deleted_jobs_total":                    float64(tc.lost),
				`shareq_jobs_total{kind="step",outcome="succeeded"}`: float64(50 - tc.lost),
			})
			if logged := strings.Contains(w.log.String(), "unfinished jobs are gone"); logged != (tc.lost > 0) {
				t.Errorf("logged a loss: %v", logged)
			}
		})
	}
}

func TestJobsDeletedBehindAFullWorkerAreCountedOnce(t *testing.T) {
	t.Parallel()
	r := newCountingRig(t, 1)
	r.cfg.Concurrency, r.cfg.DisableTimers = 1, true
	gate := make(chan struct{})
	defer close(gate)
	var runs journal
	r.add("quick", 1)
	w := r.start(slowMux(&runs, gate))
	r.drain()
	r.add("slow", 1)
	runs.await(t, 2)
	kafkatest.Eventually(t, "the worker has stopped fetching", func() bool {
		groups, err := r.Admin.DescribeShareGroups(t.Context(), r.cfg.Queue)
		return err == nil && !slices.ContainsFunc(groups[r.cfg.Queue].Members, func(m kadm.ShareGroupMember) bool { return len(m.SubscribedTopicNames) > 0 })
	})
	r.add("waiting", 49)
	for _, before := range []int64{21, 31} {
		r.deleteBefore(before)
		w.awaitSeries(series{"shareq_stats_backlog": float64(51 - before)})
		w.scrape().want(t, series{"shareq_stats_deleted_jobs_total": float64(before - 1)})
	}
}

func TestABacklogThatCannotBeReadIsLeftOut(t *testing.T) {
	t.Parallel()
	for name, breakIt := range map[string]func(*kfake.Cluster) (mend func()){
		"denied": func(c *kfake.Cluster) func() {
			return c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeShareGroupOffsets}, Err: kerr.GroupAuthorizationFailed, Count: -1}).Remove
		},
		"unanswered": func(c *kfake.Cluster) func() {
			mended := make(chan struct{})
			c.ControlKey(kmsg.DescribeShareGroupOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				c.SleepControl(func() { <-mended })
				return nil, nil, false
			})
			return func() { close(mended) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, kafkatest.StartFake(t), 1)
			w := r.start(stepMux(new(journal).succeed))
			w.awaitSeries(series{"shareq_stats_up": 1, "shareq_stats_backlog": 0})

			mend := breakIt(r.Fake)
			w.awaitSeries(series{"shareq_stats_up": 0})
			for name := range w.scrape() {
				if strings.Contains(name, "backlog") || strings.Contains(name, "window") {
					t.Errorf("%s is reported, though it cannot be read", name)
				}
			}
			kafkatest.Eventually(t, "the cause is logged", func() bool { return strings.Contains(w.log.String(), "cannot read the backlog") })
			mend()
			w.awaitSeries(series{"shareq_stats_up": 1, "shareq_stats_backlog": 0})
		})
	}
}

// A broker answers the requests of a connection in turn.
func TestABacklogThatIsSlowToReadHoldsUpNoHeartbeat(t *testing.T) {
	kafkatest.InFakeTime(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := newRigOn(t, cluster, 1)
		w := r.start(stepMux(new(journal).succeed))
		w.awaitReady()
		t.Cleanup(synctest.Wait) // kfake deadlocks if it is closed before two control functions have woken
		asked := idle.NewSignal()
		r.Fake.ControlKey(kmsg.DescribeShareGroupOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			asked.Send()
			r.Fake.SleepControl(func() { <-t.Context().Done() })
			return nil, nil, false
		})
		var scraping sync.WaitGroup
		defer scraping.Wait()
		scraping.Go(func() { w.scrape() })
		kafkatest.Receive(t, "a reading of the backlog", asked)
		w.stop()
		for _, group := range []string{r.cfg.Queue, r.cfg.Queue + ".retry"} {
			if members, err := admin.DescribeGroup(t.Context(), r.Client, group); err != nil || len(members) > 0 {
				t.Errorf("the worker has stopped, and %s has %d members: %v", group, len(members), err)
			}
		}
	})
}
