package stress

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

// fairSlots are those of a fair fleet's three workers together.
const fairSlots = 3 * 34

func (q *queue) spawnFairFleet() *fleet {
	q.b.Helper()
	return q.spawnFleet("SHAREQ_QUEUE=", "SHAREQ_QUEUES="+q.name+":fair", "SHAREQ_CONCURRENCY=34", bufferVariable+"=1")
}

func (q *queue) smallBatches(key string) *producer {
	return q.producer([]byte(key), kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(16<<10))
}

// slotParts lets the workers settle, and then returns the part of all slots' time that each range of jobs takes.
func (f *fleet) slotParts(settle, length time.Duration, ranges ...jobs) (parts []float64) {
	from := time.Now().Add(settle)
	until := from.Add(length)
	time.Sleep(time.Until(until) + 200*time.Millisecond) // for the events that are buffered
	for _, of := range ranges {
		var busy time.Duration
		for _, e := range f.ledger.runs(of) {
			if left := min(max(until.Sub(e.at), 0), length); e.kind == started {
				busy += left
			} else {
				busy -= left
			}
		}
		parts = append(parts, busy.Seconds()/length.Seconds()/fairSlots)
	}
	return parts
}

func (f *fleet) reportPeak() {
	var peak float64
	for _, p := range f.workers {
		peak = max(peak, p.peakMiB())
	}
	f.report(peak, "MiB-owner")
}

// BenchmarkTenantsShareTheSlots has two backlogs, of which one has jobs a hundred times as long, and changes a weight under them.
func BenchmarkTenantsShareTheSlots(b *testing.B) {
	q := newQueue(b, 8)
	slow := q.smallBatches("").enqueue(3000, works(2*time.Second), shareq.Tenant("slow"))
	quick := q.smallBatches("").enqueue(200_000, works(20*time.Millisecond), shareq.Tenant("quick"))
	f := q.spawnFairFleet()
	f.await("the jobs are at their gates", func() bool { return f.backlog() == 0 })
	for _, weights := range [][2]int{{1, 1}, {3, 1}, {1, 3}} {
		kafkatest.Must(b, f.inspector.SetWeight(b.Context(), "slow", weights[0]))
		kafkatest.Must(b, f.inspector.SetWeight(b.Context(), "quick", weights[1]))
		parts, want := f.slotParts(4*time.Second, 10*time.Second, slow, quick), float64(weights[0])/float64(weights[0]+weights[1])
		f.report(100*parts[0], fmt.Sprintf("%%-slow-at-%d:%d", weights[0], weights[1]))
		f.report(100*parts[1], fmt.Sprintf("%%-quick-at-%d:%d", weights[0], weights[1]))
		if math.Abs(parts[0]/(parts[0]+parts[1])-want) > 0.05 {
			b.Errorf("with the weights %v, the tenants had %.3f of the slots", weights, parts)
		}
	}
}

// BenchmarkATenantAlone reports how busy it keeps the slots with jobs of 20 ms.
func BenchmarkATenantAlone(b *testing.B) {
	q := newQueue(b, 8)
	all := q.smallBatches("").enqueue(200_000, works(20*time.Millisecond), shareq.Tenant("alone"))
	f := q.spawnFairFleet()
	f.await("the jobs are at their gates", func() bool { return f.backlog() == 0 })
	f.report(100*f.slotParts(4*time.Second, 10*time.Second, all)[0], "%-busy")
}

// BenchmarkAFloodInAFairQueue has a million jobs of 50 ms from one tenant.
func BenchmarkAFloodInAFairQueue(b *testing.B) {
	q := newQueue(b, 8)
	producer := q.smallBatches("")
	flood := producer.enqueue(1_000_000, works(50*time.Millisecond), shareq.Tenant("flood"))
	behind := producer.enqueue(8, shareq.Tenant("another")) // one in each partition
	began := time.Now()
	f := q.spawnFairFleet()
	f.report(f.worstWait(behind, behind.len(), began).Seconds(), "s-behind")
	f.await("the flood is at its gate", func() bool { return f.backlog() == 0 })
	f.report(100*f.slotParts(5*time.Second, 5*time.Second, flood)[0], "%-busy")
	f.report(milliseconds(median(f.latencies(producer, 200, shareq.Tenant("small")))), "ms-small-median")
	f.report(milliseconds(median(f.latencies(producer, 200, shareq.Tenant("flood"), shareq.Priority(1)))), "ms-urgent-median")
	f.reportPeak()
}

// BenchmarkTenThousandTenants reports the rate of jobs that take no time, from the first start to the last end.
func BenchmarkTenThousandTenants(b *testing.B) {
	q := newQueue(b, 8)
	all := q.smallBatches("").enqueueEach(300_000, func(job int) []shareq.EnqueueOption {
		return []shareq.EnqueueOption{shareq.Tenant("tenant-" + strconv.Itoa(job%10_000))}
	})
	f := q.spawnFairFleet()
	f.await("the jobs have ended", f.allEnded)
	runs := f.ledger.runs(all)
	f.report(float64(all.len())/runs[len(runs)-1].at.Sub(runs[0].at).Seconds(), "jobs/s")
	f.reportPeak()
	f.wantStarts(all, 1)
}

// BenchmarkALimitIsChangedUnderABacklog raises, lowers and clears a limit of 5 at which 100,000 jobs of 100 ms wait.
func BenchmarkALimitIsChangedUnderABacklog(b *testing.B) {
	q := newQueue(b, 8)
	all, rules := q.smallBatches("acme").enqueue(100_000, works(100*time.Millisecond)), withRules("concurrency 5")
	const slots = "SHAREQ_CONCURRENCY=34"
	f := q.spawnFleet(rules, slots)
	f.await("the jobs are at their gate", func() bool { return f.backlog() == 0 })
	wantLimit := func(limit int, since time.Time) (reachedAfter time.Duration) {
		time.Sleep(time.Until(since.Add(2 * time.Second)))
		running, most := 0, 0
		for _, e := range f.ledger.runs(all) {
			if e.kind != started {
				running--
				continue
			}
			if running++; e.at.After(since) && running == limit && reachedAfter == 0 {
				reachedAfter = e.at.Sub(since)
			}
			if e.at.After(since.Add(time.Second)) {
				most = max(most, running)
			}
		}
		if most != limit {
			b.Errorf("a second after the limit became %d, %d jobs ran at once", limit, most)
		}
		return reachedAfter
	}
	for _, limit := range []int{50, 2} {
		began := time.Now()
		kafkatest.Must(b, f.inspector.SetLimit(b.Context(), "limit", "acme", limit))
		f.report(milliseconds(wantLimit(limit, began)), fmt.Sprint("ms-to-", limit))
	}
	terminate(f.workers...)
	f = q.spawnFleet(rules, slots)
	wantLimit(2, time.Now().Add(time.Second))
	began := time.Now()
	kafkatest.Must(b, f.inspector.ClearLimit(b.Context(), "limit", "acme"))
	f.report(milliseconds(wantLimit(5, began)), "ms-to-cleared")
}

// BenchmarkSchedulesThatTickTogether kills the workers one after another as the ticks fire. A schedule's name is its job's number.
func BenchmarkSchedulesThatTickTogether(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("schedules=", size), func(b *testing.B) {
			q := newQueue(b, 8)
			f := &fleet{queue: q}
			tick := q.putSchedules(size)
			began := time.Now()
			f.workers = []*process{q.spawn()}
			q.awaitReady(f.workers[0])
			f.await("the first worker has stored each schedule's progress", func() bool { return q.timerRecords() >= 2*size })
			f.report(time.Since(began).Seconds(), "s-takeover")
			f.reportPeak()
			f.workers = append(f.workers, q.spawn(), q.spawn())

			time.Sleep(time.Until(tick))
			for kills := range 3 {
				f.await("more ticks have fired", func() bool { return f.ledger.endedJobs() > (kills+1)*size/5 })
				f.workers[kills].kill()
				f.workers[kills] = q.spawn()
			}
			f.await("the jobs have ended", f.allEnded)
			f.report(time.Since(tick).Seconds(), "s-all")
			f.report(float64(f.ledger.count(started, q.all())-size), "repeats")
		})
	}
}

// putSchedules returns their first tick, which leaves the time to start some workers. The second is a day later.
func (q *queue) putSchedules(n int) (tick time.Time) {
	began := time.Now()
	tick = began.Add(time.Minute + 15*time.Second).Truncate(time.Minute).UTC()
	var puts errgroup.Group
	puts.SetLimit(500)
	for name := range n {
		puts.Go(func() error {
			return q.inspector.PutSchedule(q.b.Context(), strconv.Itoa(name), shareq.Cron(tick.Format("4 15 * * *"), nil), task.Spec(nil))
		})
	}
	kafkatest.Must(q.b, puts.Wait())
	q.report(float64(n)/time.Since(began).Seconds(), "puts/s")
	q.enqueued = n
	return tick
}

func (q *queue) timerRecords() (records int) {
	spans, err := kafkalog.Spans(q.b.Context(), q.Client, topology.For(q.name, "").Timers)
	kafkatest.Must(q.b, err)
	for _, span := range spans {
		records += int(span.End)
	}
	return records
}
