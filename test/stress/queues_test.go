package stress

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// besides returns another queue, whose jobs are numbered from first, and go to the same ledger.
func (q *queue) besides(first int) *queue {
	other := newQueue(q.b, q.partitions)
	other.ledger, other.enqueued = q.ledger, first
	return other
}

// spawnFor starts a worker of several queues, given as in SHAREQ_QUEUES.
func (q *queue) spawnFor(queues string, settings ...string) *process {
	return q.spawn(append(settings, "SHAREQ_QUEUE=", "SHAREQ_QUEUES="+queues, bufferVariable+"=true")...)
}

// slotTime returns how long some jobs have run between two times.
func (l *ledger) slotTime(of jobs, from, to time.Time) (sum time.Duration) {
	ends := l.firstSince(time.Time{}, succeeded, of)
	for e := range l.find(started, of) {
		end, ended := ends[e.job]
		if !ended {
			end = to
		}
		sum += max(min(end.Sub(from), to.Sub(from))-max(e.at.Sub(from), 0), 0)
	}
	return sum
}

// BenchmarkWeights reports the part of 100 slots' time that a queue of weight 3 has beside one of weight 1.
func BenchmarkWeights(b *testing.B) {
	const quick, slow, watch = 10 * time.Millisecond, 100 * time.Millisecond, 8 * time.Second
	for _, work := range [][2]time.Duration{{quick, quick}, {quick, slow}, {slow, quick}} {
		b.Run(fmt.Sprintf("heavy=%v/light=%v", work[0], work[1]), func(b *testing.B) {
			heavy := newQueue(b, 8)
			light := heavy.besides(1_000_000)
			heavyJobs, lightJobs := heavy.producer(nil).enqueue(150_000, works(work[0])), light.producer(nil).enqueue(150_000, works(work[1]))
			heavy.awaitReady(heavy.spawnFor(heavy.name+":weight=3,"+light.name, "SHAREQ_CONCURRENCY=100"))
			from := time.Now().Add(time.Second)
			time.Sleep(watch + 2*time.Second)
			heavyTime, lightTime := heavy.ledger.slotTime(heavyJobs, from, from.Add(watch)), heavy.ledger.slotTime(lightJobs, from, from.Add(watch))
			heavy.report(100*heavyTime.Seconds()/(heavyTime+lightTime).Seconds(), "%-of-heavy")
			heavy.report((heavyTime+lightTime).Seconds()/watch.Seconds(), "%-busy")
		})
	}
}

// BenchmarkUrgentJob reports the time from an enqueue to its start, while a lower queue's backlog fills 100 slots.
func BenchmarkUrgentJob(b *testing.B) {
	high := newQueue(b, 8)
	low := high.besides(1_000_000)
	backlog := low.producer(nil).enqueue(100_000, works(10*time.Millisecond))
	high.awaitReady(high.spawnFor(high.name+":priority=1,"+low.name, "SHAREQ_CONCURRENCY=100"))
	producer, from := high.producer(nil), time.Now()
	var enqueuedAt []time.Time
	for range 100 {
		enqueuedAt = append(enqueuedAt, time.Now())
		producer.enqueue(1)
		time.Sleep(53 * time.Millisecond)
	}
	to := time.Now()
	high.await("the urgent jobs have started", func() bool { return high.ledger.count(started, high.all()) == high.enqueued })
	if high.ledger.count(started, backlog) == backlog.len() {
		b.Error("the backlog ran out too soon")
	}
	var waits []float64
	for e := range high.ledger.find(started, high.all()) {
		waits = append(waits, 1000*e.at.Sub(enqueuedAt[e.job]).Seconds())
	}
	high.report(median(waits), "ms-median")
	high.report(slices.Max(waits), "ms-most")
	high.report(high.ledger.slotTime(backlog, from, to).Seconds()/to.Sub(from).Seconds(), "%-busy")
}

// BenchmarkOutrankedBacklog keeps a high queue busy for a minute over a low one's backlog.
func BenchmarkOutrankedBacklog(b *testing.B) {
	high := newQueue(b, 8)
	low := high.besides(1_000_000)
	backlog := low.producer(nil).enqueue(100_000, works(10*time.Millisecond))
	high.awaitReady(high.spawnFor(high.name+":priority=1,"+low.name, "SHAREQ_CONCURRENCY=100"))
	high.producer(nil).enqueue(63_000, works(100*time.Millisecond))
	time.Sleep(time.Second)
	before := high.ledger.count(started, backlog)
	time.Sleep(time.Minute)
	high.report(float64(high.ledger.count(started, backlog)-before), "low-starts")
	high.await("all jobs have ended", func() bool { return high.ledger.endedJobs() == high.enqueued+backlog.len() })
	high.report(float64(len(low.Records(low.name+".retry"))), "low-copies")
	high.wantStarts(backlog, 1)
}

// BenchmarkIdleQueues reports what one worker of 30 queues holds and spends with no jobs,
// once the connections that only its start needed have been closed.
func BenchmarkIdleQueues(b *testing.B) {
	const settle, watch = 65 * time.Second, 20 * time.Second
	q := newQueue(b, 8)
	names := []string{q.name}
	for range 29 {
		names = append(names, q.besides(0).name)
	}
	p := q.spawnFor(strings.Join(names, ","))
	q.awaitReady(p)
	q.report(float64(p.connections()), "connections-at-start")
	time.Sleep(settle)
	before := p.cpuTime()
	time.Sleep(watch)
	q.report(100*(p.cpuTime()-before).Seconds()/watch.Seconds(), "%core")
	q.report(float64(p.connections()), "connections")
	q.report(p.peakMiB(), "peak-MiB")
}

func (p *process) connections() (sockets int) {
	dir := fmt.Sprintf("/proc/%d/fd/", p.cmd.Process.Pid)
	files, err := os.ReadDir(dir)
	kafkatest.Must(p.b, err)
	for _, file := range files {
		if target, _ := os.Readlink(dir + file.Name()); strings.HasPrefix(target, "socket:") {
			sockets++
		}
	}
	return sockets
}

// BenchmarkBulkHandler works 100,000 jobs in groups of 500, each of which takes 50 ms.
func BenchmarkBulkHandler(b *testing.B) {
	settings := []string{bulkVariable + "=true", "SHAREQ_LEASE=5s"}
	for _, kills := range []int{0, 10} {
		b.Run(fmt.Sprintf("kills=%d", kills), func(b *testing.B) {
			q := newQueue(b, 8)
			all := q.producer(incompressible(100)).enqueue(100_000, works(50*time.Millisecond))
			for range kills {
				p := q.spawn(settings...)
				q.await("some groups are done", func() bool { return p.count(succeeded) >= 5000 })
				p.kill()
			}
			start := time.Now()
			p := q.spawn(settings...)
			q.awaitEnd()
			q.report(time.Since(start).Seconds(), "s")
			q.report(p.peakMiB(), "peak-MiB")
			q.report(float64(q.ledger.count(succeeded, all)-all.len()), "repeats")
			q.wantNoLossOrLetter()
			if kills == 0 {
				q.wantStarts(all, 1)
				if calls := p.count(called); calls != all.len()/bulkSize {
					b.Errorf("%d calls, so not all were full", calls)
				}
			}
		})
	}
}
