package worker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// slowMux blocks the jobs called "slow" until the gate opens.
func slowMux(runs *journal, gate <-chan struct{}) *shareq.Mux {
	return stepMux(func(ctx context.Context, job stepJob) error {
		if runs.note(job); job.Args.Do == "slow" {
			return block(ctx, gate)
		}
		return nil
	})
}

func TestAJobOutlastsThreeLocksWhileQuickOnesFlow(t *testing.T) {
	inBothModes(t, withRig, 1, func(t *testing.T, r *rig) {
		r.cfg.Lease = time.Minute
		ids := r.add("slow", 1)
		var runs journal
		gate := make(chan struct{})
		w := r.start(slowMux(&runs, gate))
		runs.await(t, 1)
		for end := time.Now().Add(3 * kafkatest.Lock); time.Now().Before(end); {
			ids = append(ids, r.add("quick", 1)...)
			runs.await(t, len(ids))
		}
		close(gate)
		r.drain()
		runs.want(t, ids, 1)
		if renewed, lost := w.metric("shareq_acknowledgements_total", "renew"), w.metric("shareq_locks_lost_total"); renewed < 3 || lost > 0 {
			t.Errorf("%d renewals and %d lost locks", renewed, lost)
		}
	})
}

func TestTenThousandJobsPassASlowOneAndAWaitingOne(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Lease = time.Minute
		slow, waiting := r.add("slow", 1), r.add("waiting", 1, shareq.After(time.Hour))
		quick := r.add("quick", 10_000)
		var runs journal
		gate := make(chan struct{})
		w := r.start(slowMux(&runs, gate))
		runs.await(t, 10_001)
		close(gate)
		w.stop()
		runs.want(t, append(slow, quick...), 1)
		runs.want(t, waiting)
	})
}

func TestASlowJobAmongQuickOnesNeitherHidesNorHoldsThem(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		const before, after = 700, 300 // so that its slot has taken many at once
		r.cfg.Concurrency, r.cfg.Lease = 2, time.Minute
		ids := slices.Concat(r.add("quick", before), r.add("slow", 1), r.add("quick", after))
		var runs journal
		gate := make(chan struct{})
		w := r.start(slowMux(&runs, gate))
		w.awaitMetric(before+after, "shareq_jobs_total", "step", "succeeded")
		close(gate)
		r.drain()
		runs.want(t, ids, 1)
	})
}

func TestALeaseOutlastsItsTermAndEndsWithTheJob(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Lease = 8 * time.Second
		ids := r.add("slow", 1)
		var runs journal
		gate := make(chan struct{})
		w := r.start(slowMux(&runs, gate))
		w.awaitMetric(1, "shareq_handoffs_total", "lease")
		kafkatest.Eventually(t, "the lease has been extended past two terms", func() bool { return len(r.Records(r.names().Timers)) > 8 })
		close(gate)
		r.drain()
		runs.want(t, ids, 1)
	})
}

func TestFullWorkersThatKeepToTheirPartitionsGiveThemUp(t *testing.T) {
	const workers = 6
	withRig(t, workers, func(t *testing.T, r *rig) {
		r.cfg.Concurrency, r.cfg.Lease, r.cfg.AssignedPartitionsOnly = 2, time.Minute, true
		var runs journal
		gate := make(chan struct{})
		for range workers {
			defer r.start(slowMux(&runs, gate)).awaitReady()
		}
		kafkatest.Eventually(t, "each worker has a partition", func() bool {
			groups, err := r.Admin.DescribeShareGroups(t.Context(), r.cfg.Queue)
			return err == nil && len(groups[r.cfg.Queue].Members) == workers
		})
		start := time.Now()
		ids := r.add("slow", 2*workers, shareq.Key("one partition"))
		runs.await(t, len(ids))
		t.Logf("all were running after %v", time.Since(start))
		close(gate)
		r.drain()
		runs.want(t, ids, 1)
	})
}

func TestAFullWorkerPassesOnWhatItFetched(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.cfg.Concurrency = 1
		ids := append(append(r.add("quick", 2000), r.add("slow", 1)...), r.add("quick", 500)...)
		var runs journal
		gate := make(chan struct{})
		r.start(slowMux(&runs, gate)).awaitMetric(1, "shareq_handoffs_total", "pass_on")
		r.start(slowMux(&runs, gate))
		runs.await(t, len(ids))
		close(gate)
		r.drain()
		runs.want(t, ids, 1)
	})
}
