package worker_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// childrenWithSmallBudget returns processes that report their live heap.
func (r *rig) childrenWithSmallBudget() *children {
	c := r.children()
	c.env = []string{childWatchesHeap + "=true", "SHAREQ_MEMORY_BUDGET=" + strconv.Itoa(4<<20)}
	c.env = append(c.env, "GODEBUG=gcstoptheworld=1") // or what is allocated during a collection counts as live
	return c
}

// heaps returns the live bytes at each look so far, of which there is at least one.
func (c *children) heaps() []int {
	c.t.Helper()
	c.awaitIDs("heap", 1)
	var sizes []int
	for _, entry := range c.entries("heap") {
		size, err := strconv.Atoi(entry)
		kafkatest.Must(c.t, err)
		sizes = append(sizes, size)
	}
	return sizes
}

// A worker that counts jobs and not bytes holds nearly all of these backlogs. Half of
// one leaves room for the budget, the running jobs and the Kafka clients' buffers.
func TestABacklogOfLargeJobsIsNotHeldInMemory(t *testing.T) {
	kafkatest.Heavy(t)
	t.Parallel()
	const jobs, size, underLock = 100, 400_000, "retried under the lock"
	awaitDone := func(c *children) { c.awaitIDs("done", jobs) }
	cases := []struct {
		name    string
		enqueue func(*rig)
		await   func(*children)
	}{
		{underLock, func(r *rig) { r.addBlobs(step{Do: "fail once", N: 1}, randomPayloads(jobs, size)) }, awaitDone},
		{"retried by timers", func(r *rig) { r.addBlobs(step{Do: "fail once", N: 2}, randomPayloads(jobs, size)) }, awaitDone},
		{"delayed", func(r *rig) {
			r.addBlobs(step{Do: "quick"}, randomPayloads(jobs, size), shareq.After(time.Hour))
		}, (*children).awaitNoBacklog},
		{"compressed", func(r *rig) {
			var err error
			r.queue, err = shareq.NewQueue(r.NewClient(kgo.ProducerBatchCompression(kgo.ZstdCompression())), r.cfg.Queue)
			kafkatest.Must(r.t, err)
			r.add("quick", 1000) // after which a worker fetches far ahead
			r.addBlobs(step{Do: "quick"}, slices.Repeat([][]byte{make([]byte, size)}, jobs))
		}, func(c *children) { c.awaitIDs("done", 1000+jobs) }},
	}
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) { // one at a time, as kfake keeps all in memory
			if test.name == underLock && !kafkatest.Real() {
				t.Skip("kfake ignores a fetch's size, and sends every batch between two released records")
			}
			r := newRig(t, 1)
			r.cfg.Concurrency = 4
			test.enqueue(r)
			c := r.childrenWithSmallBudget()
			c.spawn()
			test.await(c)
			peak := slices.Max(c.heaps())
			t.Logf("the live heap reached %d MB", peak/1e6)
			if peak > jobs*size/2 {
				t.Errorf("that is over half of the backlog's %d MB", jobs*size/1_000_000)
			}
			r.noLetters()
		})
	}
}

func (c *children) awaitNoBacklog() {
	c.t.Helper()
	kafkatest.Eventually(c.t, "the queue's topic has no backlog", func() bool {
		progress, err := admin.ReadProgress(c.t.Context(), c.Client, c.cfg.Queue, c.cfg.Queue)
		return err == nil && progress[0].Backlog() == 0
	})
}

func TestASlowJobDoesNotKeepItsBatchInMemory(t *testing.T) {
	t.Parallel()
	const batches, size = 30, 900_000
	r := newRig(t, 1)
	r.cfg.Concurrency, r.cfg.Lease = batches+4, time.Minute
	producer := r.NewClient(kgo.ManualFlushing())
	for _, payload := range randomPayloads(batches, size) {
		outcome := kgo.AbortingFirstErrPromise(producer)
		for do, payload := range map[string][]byte{"hang": []byte("small"), "quick": payload} {
			record, _, err := blobTask.Record(t.Context(), r.queue, payload, step{Do: do}.asHeaders()...)
			kafkatest.Must(t, err)
			producer.Produce(t.Context(), record, outcome.Promise())
		}
		kafkatest.Must(t, producer.Flush(t.Context()))
		kafkatest.Must(t, outcome.Err())
	}
	c := r.childrenWithSmallBudget()
	c.spawn()
	c.awaitIDs("start", 2*batches)
	c.awaitIDs("done", batches)

	looks, live := len(c.heaps()), 0
	defer func() { t.Logf("%d MB are live, of %d MB enqueued", live/1e6, batches*size/1_000_000) }()
	kafkatest.Eventually(t, "the finished jobs' memory is free", func() bool {
		heaps := c.heaps()
		live = heaps[len(heaps)-1]
		return len(heaps) > looks && live < batches*size/3
	})
}
