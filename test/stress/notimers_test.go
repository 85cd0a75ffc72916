package stress

import (
	"strconv"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
)

const withoutTimers = "SHAREQ_DISABLE_TIMERS=true"

// BenchmarkKillsAtTheLastDelivery kills workers without timers while they make dead
// letters of last deliveries. The broker archives what a worker holds at that moment,
// so here the lost jobs are the figure, and no failure.
func BenchmarkKillsAtTheLastDelivery(b *testing.B) {
	const deliveryLimit, kills, lettersBeforeKill = 5, 10, 100
	settings := []string{withoutTimers, "SHAREQ_CONCURRENCY=2000"}
	q := newQueue(b, 1) // which every member is given, however many dead ones there are
	// The queue was set up for workers with timers, which have a higher limit.
	q.SetGroup(q.name, "share.delivery.count.limit="+strconv.Itoa(deliveryLimit))
	all := q.producer(nil).enqueue(2000, works(time.Hour))
	for range deliveryLimit - 1 {
		p := q.spawn(settings...)
		q.await("all jobs run", func() bool { return p.count(started) == all.len() })
		p.kill()
	}
	for range kills {
		p := q.spawn(settings...)
		q.await("letters are being written", func() bool { return p.count(deadLettered) >= lettersBeforeKill })
		p.kill()
	}
	q.spawn(settings...).hurry()
	q.awaitEnd()
	_, lost := q.reportEnds()
	q.report(float64(lost)/kills, "lost/kill")
}

// BenchmarkDeploysOverDelayedJobs replaces each of ten workers without timers twice,
// while they hold jobs that are not due. Each letter is of a job that never ran.
func BenchmarkDeploysOverDelayedJobs(b *testing.B) {
	const deploys, step, delay = 2, 1500 * time.Millisecond, 45 * time.Second
	q := newQueue(b, 8)
	group := q.spawnGroup(10, withoutTimers)
	due := time.Now().Add(delay)
	q.producer(nil).enqueue(200, shareq.At(due))
	steps := time.NewTicker(step)
	defer steps.Stop()
	for range deploys {
		for i, old := range group {
			<-steps.C
			group[i] = q.spawn(withoutTimers)
			q.awaitReady(group[i])
			terminate(old)
		}
	}
	if late := time.Since(due); late > 0 {
		b.Errorf("the deploys ended %v after the jobs were due, so the letters are too few", late)
	}
	q.awaitEnd()
	q.wantNoLoss()
}
