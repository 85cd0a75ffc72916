package stress

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

// measureWorker has one worker work off the queue, and reports its memory and time.
func (q *queue) measureWorker(settings ...string) {
	q.b.Helper()
	start := time.Now()
	p := q.spawn(settings...)
	q.awaitEnd()
	q.report(p.peakMiB(), "peak-MiB")
	q.report(time.Since(start).Seconds(), "s")
	q.wantNoLossOrLetter()
}

// BenchmarkOutOfMemoryLoop kills a worker whenever it passes a limit that its running
// jobs alone exceed. Then a worker with no limit finishes the queue.
func BenchmarkOutOfMemoryLoop(b *testing.B) {
	const limitMiB, loopFor = 128, 30 * time.Second
	settings := []string{"SHAREQ_CONCURRENCY=200", "SHAREQ_LEASE=4s"}
	q := newQueue(b, 8)
	// Each process is to have all partitions, so that its responses mix late deliveries
	// with new ones. The default session would allow that once in 45 seconds.
	for _, group := range []string{q.name, q.name + ".retry"} {
		q.SetGroup(group, "share.session.timeout.ms=1000", "share.heartbeat.interval.ms=200")
	}
	q.producer(compressible(largeJob), zstd).enqueue(2000, works(time.Second))

	kills := 0
	for end := time.Now().Add(loopFor); time.Now().Before(end); kills++ {
		p := q.spawn(settings...)
		q.within(time.Until(end), func() bool { return p.peakMiB() > limitMiB })
		p.kill()
		q.await("the group has dropped the worker", func() bool { return len(q.assignments()) == 0 })
	}
	q.report(float64(kills), "kills")
	q.report(float64(q.ledger.endedJobs()), "ended-in-loop")

	start := time.Now()
	q.spawn(settings...).hurry()
	q.awaitEnd()
	q.report(time.Since(start).Seconds(), "s-to-finish")
	q.wantNoLoss() // a job that died with many processes may be a letter
}

func BenchmarkLargeFailingJobs(b *testing.B) {
	// The shorter backoff is spent under the lock, and the longer as a timer.
	for _, backoff := range []time.Duration{time.Second, 2 * time.Second} {
		for _, n := range []int{200, 2000} {
			b.Run(fmt.Sprintf("backoff=%v/jobs=%d", backoff, n), func(b *testing.B) {
				q := newQueue(b, 8)
				all := q.producer(incompressible(largeJob)).enqueue(n, failsOnce(backoff))
				q.measureWorker()
				q.wantStarts(all, 2)
			})
		}
	}
}

func BenchmarkLargeDelayedJobs(b *testing.B) {
	for _, n := range []int{200, 2000} {
		b.Run(fmt.Sprintf("jobs=%d", n), func(b *testing.B) {
			q := newQueue(b, 8)
			all := q.producer(incompressible(largeJob)).enqueue(n, shareq.After(time.Hour))
			start := time.Now()
			p := q.spawn()
			q.await("all jobs are timers", func() bool {
				time.Sleep(20 * pollInterval)
				return q.backlog() == 0
			})
			q.report(time.Since(start).Seconds(), "s")
			var waiting []int
			for timer, err := range waitlog.Timers(b.Context(), q.Client, topology.For(q.name, "").Timers) {
				kafkatest.Must(b, err)
				job, _ := wire.ParseCopy(timer.Record)
				waiting = append(waiting, jobNumber(job.ID))
			}
			q.report(p.peakMiB(), "peak-MiB") // by now it has read its timers too
			q.wantNoLossOrLetter(waiting...)
			q.wantStarts(all, 0)
		})
	}
}

func BenchmarkLargeCompressedJobs(b *testing.B) {
	for _, batchMB := range []int32{1, 16} {
		for _, n := range []int{400, 4000} {
			b.Run(fmt.Sprintf("batch=%dMB/jobs=%d", batchMB, n), func(b *testing.B) {
				q := newQueue(b, 8)
				fullBatches := kgo.ProducerLinger(time.Second)
				all := q.producer(compressible(largeJob), zstd, kgo.ProducerBatchMaxBytes(batchMB*1_000_000), fullBatches).enqueue(n)
				q.measureWorker()
				q.wantStarts(all, 1)
			})
		}
	}
}

func BenchmarkLargeCompressedJobsInOrder(b *testing.B) {
	q := newQueue(b, 8)
	all := q.producer(compressible(largeJob), zstd).enqueue(1000)
	q.measureWorker("SHAREQ_QUEUE=", "SHAREQ_QUEUES="+q.name+":ordered")
	q.wantStarts(all, 1)
}

// BenchmarkSlowJobsAmongSmallOnes has a slow job in about every producer batch.
func BenchmarkSlowJobsAmongSmallOnes(b *testing.B) {
	const oneIn = 1000
	q := newQueue(b, 7) // no divisor of oneIn, so that each partition gets slow jobs
	all := q.producer(incompressible(1000)).enqueueEach(1_000_000, func(job int) []shareq.EnqueueOption {
		if job%oneIn == 0 {
			return []shareq.EnqueueOption{works(30 * time.Second)}
		}
		return nil
	})
	q.measureWorker("SHAREQ_CONCURRENCY=1000", bufferVariable+"=true")
	q.wantStarts(all, 1)
}

func BenchmarkLongJobsBesideLargeFailingOnes(b *testing.B) {
	q := newQueue(b, 1)
	producer := q.producer(incompressible(largeJob))
	long := producer.enqueue(2, works(time.Hour))
	failing := producer.enqueue(2500, failsOnce(2*time.Second))
	start := time.Now()
	p := q.spawn("SHAREQ_LEASE=6s")
	q.await("the failing jobs have succeeded", func() bool { return q.ledger.endedJobs() >= failing.len() })
	p.hurry()
	q.awaitEnd()
	q.report(p.peakMiB(), "peak-MiB")
	q.report(time.Since(start).Seconds(), "s")
	q.report(float64(q.ledger.count(started, long))/float64(long.len()), "starts/long-job")
	q.wantNoLossOrLetter()
	q.wantStarts(long, 1)
}
