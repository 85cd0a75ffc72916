package worker_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func (r *rig) members() []kadm.ShareGroupMember {
	r.t.Helper()
	groups, err := r.Admin.DescribeShareGroups(r.t.Context(), r.cfg.Queue)
	kafkatest.Must(r.t, err)
	return groups[r.cfg.Queue].Members
}

func (r *rig) awaitOnePartitionEach(workers int) {
	r.t.Helper()
	kafkatest.Eventually(r.t, "each worker has one partition", func() bool {
		members := r.members()
		return len(members) == workers && !slices.ContainsFunc(members, func(m kadm.ShareGroupMember) bool {
			return len(m.Assignment[r.cfg.Queue]) != 1
		})
	})
}

func TestEveryWorkerHelpsWithAHotPartition(t *testing.T) {
	t.Parallel()
	const workers, slots, eachRuns = 3, 2, 5
	const work = 500 * time.Millisecond // so the assigned worker is busy, but never full for long
	r := newRig(t, workers)
	r.cfg.Concurrency = slots
	var runs journal
	var started [workers]atomic.Int32
	hurry := make(chan struct{})
	for i := range workers {
		r.start(stepMux(func(_ context.Context, job stepJob) error {
			runs.note(job)
			started[i].Add(1)
			select {
			case <-time.After(work):
			case <-hurry:
			}
			return nil
		})).awaitReady()
	}
	r.awaitOnePartitionEach(workers)

	ids := r.add("work", slots*int(kafkatest.Patience/work), shareq.Key("one partition"))
	for i := range workers {
		kafkatest.Eventually(t, "each worker has run some", func() bool { return started[i].Load() >= eachRuns })
	}
	close(hurry)
	r.drain()
	runs.want(t, ids, 1)
}

func TestAKilledWorkersJobsRunBeforeTheGroupHasDroppedIt(t *testing.T) {
	t.Parallel()
	const jobs = 30 // enough for both partitions to get some
	c := childrenWithLongSession(t, 2)
	r := c.rig
	r.cfg.Concurrency, r.cfg.Lease = 2*jobs, time.Minute
	running := r.add("hang", jobs)
	process := c.spawn()
	c.awaitIDs("start", jobs)
	var runs journal
	r.start(stepMux(runs.succeed)).awaitReady()
	r.awaitOnePartitionEach(2)

	process.kill()
	fresh := r.add("quick", jobs)
	runs.await(t, len(running)+len(fresh))
	if len(r.members()) != 2 {
		t.Error("the jobs waited for the dead member's session to end")
	}
	r.drain()
	r.noLetters()
}
