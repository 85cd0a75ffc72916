package stress

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

const largeGroup = 16

// fetchModes are the settings under comparison: any partition, then assigned ones only.
var fetchModes = [2]string{"SHAREQ_ASSIGNED_PARTITIONS_ONLY=false", "SHAREQ_ASSIGNED_PARTITIONS_ONLY=true"}

// BenchmarkHotPartition has 15 seconds of work for four workers, all in one partition.
func BenchmarkHotPartition(b *testing.B) {
	q := newQueue(b, 8)
	group := q.spawnGroup(4, "SHAREQ_CONCURRENCY=4")
	start := time.Now()
	all := q.producer(nil).to(0).enqueue(240, works(time.Second))
	q.awaitEnd()
	q.report(time.Since(start).Seconds(), "s")
	var split []int
	for _, p := range group {
		split = append(split, p.count(succeeded))
	}
	slices.Sort(split)
	for i, n := range split {
		q.report(float64(n), fmt.Sprintf("jobs-of-worker-%d", i+1))
	}
	q.wantNoLossOrLetter()
	q.wantStarts(all, 1)
}

// BenchmarkCostOfFetchingAnyPartition compares the two ways of fetching where the
// assignment is already even. They take turns, so that both meet the same machine.
func BenchmarkCostOfFetchingAnyPartition(b *testing.B) {
	loads := []struct {
		name string
		jobs int
		opts []shareq.EnqueueOption
	}{
		{"noop", 800_000, nil},
		{"10ms", 40_000, []shareq.EnqueueOption{works(10 * time.Millisecond)}},
	}
	for _, partitions := range []int32{16, 200} {
		b.Run(fmt.Sprintf("partitions=%d", partitions), func(b *testing.B) {
			q := newQueue(b, partitions)
			producer := q.producer(incompressible(100), kgo.TransactionalID(q.name), kgo.ProducerBatchMaxBytes(16<<10))
			rates := make([][len(fetchModes)][]float64, len(loads))
			for _, mode := range []int{0, 1, 1, 0, 0, 1, 1, 0, 0, 1} {
				group := q.spawnGroup(largeGroup, fetchModes[mode], bufferVariable+"=true")
				q.throughput(producer, 10_000, nil) // warms up the workers and the broker
				for i, load := range loads {
					rates[i][mode] = append(rates[i][mode], q.throughput(producer, load.jobs, load.opts))
				}
				terminate(group...)
			}
			for i, load := range loads {
				anyPartition, assigned := rates[i][0], rates[i][1]
				b.Logf("%s jobs/s: any partition %.0f, assigned only %.0f", load.name, anyPartition, assigned)
				q.report(median(anyPartition), load.name+"-jobs/s")
				q.report(median(anyPartition)/median(assigned), load.name+"-any/assigned")
			}
			q.wantNoLossOrLetter()
			q.wantStarts(q.all(), 1)
		})
	}
}

// throughput returns the jobs a second at which running workers work off a backlog.
// A transaction hides the backlog until it is whole. The first and last tenth are left
// out, in which some workers have yet to notice it or have run out.
func (q *queue) throughput(p *producer, n int, opts []shareq.EnqueueOption) float64 {
	q.b.Helper()
	kafkatest.Must(q.b, p.client.BeginTransaction())
	backlog := p.enqueue(n, opts...)
	kafkatest.Must(q.b, p.client.EndTransaction(q.b.Context(), kgo.TryCommit))
	q.await("the backlog is done", func() bool { return q.ledger.endedJobs() == q.enqueued })
	var ends []time.Time
	for e := range q.ledger.find(succeeded, backlog) {
		ends = append(ends, e.at)
	}
	slices.SortFunc(ends, time.Time.Compare)
	first, last := n/10, n-n/10
	return float64(last-first) / ends[last].Sub(ends[first]).Seconds()
}

// BenchmarkIdleWorker reports the share of a core that a worker takes with no jobs.
func BenchmarkIdleWorker(b *testing.B) {
	const settle, watch = 8 * time.Second, 15 * time.Second
	for mode, name := range []string{"any", "assigned"} {
		b.Run("partitions="+name, func(b *testing.B) {
			q := newQueue(b, 200)
			group := q.spawnGroup(largeGroup, fetchModes[mode])
			q.producer(nil).enqueue(2000)
			q.awaitEnd()
			time.Sleep(settle)
			var before []time.Duration
			for _, p := range group {
				before = append(before, p.cpuTime())
			}
			time.Sleep(watch)
			var sum, most float64
			for i, p := range group {
				percent := 100 * (p.cpuTime() - before[i]).Seconds() / watch.Seconds()
				sum += percent
				most = max(most, percent)
			}
			q.report(sum/largeGroup, "mean-%core")
			q.report(most, "most-%core")
			q.wantNoLossOrLetter()
		})
	}
}
