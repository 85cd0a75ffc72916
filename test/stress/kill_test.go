package stress

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// BenchmarkTakeoverFromAKilledWorker reports how long two sorts of job wait after a
// kill: those that the dead worker was running, and new ones in its partitions.
func BenchmarkTakeoverFromAKilledWorker(b *testing.B) {
	for _, survivorIs := range []string{"idle", "busy"} {
		b.Run("survivor="+survivorIs, func(b *testing.B) {
			q := newQueue(b, 8)
			group := q.spawnGroup(2, "SHAREQ_CONCURRENCY=20")
			producer := q.producer(nil)
			long := producer.enqueue(8, works(time.Hour))
			q.await("the long jobs run", func() bool { return q.ledger.count(started, long) == long.len() })
			victim, survivor := group[0], group[1]
			if victim.count(started) < survivor.count(started) {
				victim, survivor = survivor, victim
			}
			orphans, assigned := victim.count(started), q.assignments()
			if survivorIs == "busy" { // for longer than the dead member's session
				producer.to(assigned[survivor.clientID]...).enqueue(12_000, works(100*time.Millisecond))
				q.await("the survivor is at its backlog", func() bool { return survivor.count(succeeded) >= 200 })
			}

			stats, err := q.inspector.Stats(b.Context())
			kafkatest.Must(b, err)
			q.report(float64(stats.Leases), "leases") // a job that has one waits for its end

			killed := time.Now()
			victim.kill()
			enqueued := time.Now()
			fresh := producer.to(assigned[victim.clientID]...).enqueue(8)
			q.report(q.worstWait(long, orphans, killed).Seconds(), "s-running-jobs-wait")
			q.report(q.worstWait(fresh, fresh.len(), enqueued).Seconds(), "s-new-jobs-wait")
			survivor.hurry()
			q.awaitEnd()
			q.wantNoLossOrLetter()
		})
	}
}

// worstWait returns how long it took, from a time on, until n of some jobs had started.
func (q *queue) worstWait(of jobs, n int, since time.Time) time.Duration {
	q.b.Helper()
	q.await("the jobs have started", func() bool { return len(q.ledger.firstSince(since, started, of)) >= n })
	var worst time.Duration
	for _, at := range q.ledger.firstSince(since, started, of) {
		worst = max(worst, at.Sub(since))
	}
	return worst
}

// BenchmarkHealthyJobsAfterKills kills a worker from outside, each time with jobs in
// mid-run, and reports what being suspects then costs them and new jobs.
func BenchmarkHealthyJobsAfterKills(b *testing.B) {
	const work, killAfter = 5 * time.Second, 3500 * time.Millisecond
	settings := []string{"SHAREQ_CONCURRENCY=250", "SHAREQ_LEASE=5s"}
	for _, kills := range []int{4, 5} {
		b.Run(fmt.Sprintf("kills=%d", kills), func(b *testing.B) {
			q := newQueue(b, 1) // which every member is given, however many dead ones there are
			producer := q.producer(nil)
			healthy := producer.enqueue(200, works(work))
			for range kills {
				p := q.spawn(settings...)
				q.await("a job has started", func() bool { return p.count(started) > 0 })
				time.Sleep(killAfter)
				p.kill()
			}

			lastKill := time.Now()
			p := q.spawn(settings...)
			q.awaitReady(p)
			enqueuedAt := map[int]time.Time{}
			finished := q.within(*patience, func() bool {
				enqueuedAt[q.enqueued] = time.Now()
				producer.enqueue(1)
				time.Sleep(100 * time.Millisecond)
				return len(q.ledger.firstSince(time.Time{}, succeeded, healthy))+q.ledger.count(deadLettered, healthy) >= healthy.len()
			})
			q.report(time.Since(lastKill).Seconds(), "s-to-finish")
			q.report(float64(q.ledger.mostAtOnce(p, healthy)), "most-at-once")
			if finished {
				q.awaitEnd()
			} else {
				b.Errorf("%d of the %d jobs have succeeded after %v", q.ledger.count(succeeded, healthy), healthy.len(), *patience)
			}
			var worst time.Duration
			startedAt := q.ledger.firstSince(lastKill, started, q.all())
			for job, enqueued := range enqueuedAt {
				worst = max(worst, cmp.Or(startedAt[job], time.Now()).Sub(enqueued))
			}
			q.report(worst.Seconds(), "s-quick-jobs-wait")
			q.wantNoLossOrLetter()
		})
	}
}
