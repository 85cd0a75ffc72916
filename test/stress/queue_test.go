package stress

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

const pollInterval = 10 * time.Millisecond

// queue is one benchmark's topics, jobs and worker processes.
type queue struct {
	*kafkatest.Cluster
	b          *testing.B
	name       string
	partitions int32
	inspector  *inspect.Inspector
	ledger     *ledger
	enqueued   int
	processes  []*process
	figures    []string
}

func newQueue(b *testing.B, partitions int32) *queue {
	b.Helper()
	if !kafkatest.Real() || runtime.GOOS != "linux" {
		b.Skip("needs Linux, and real Kafka in SHAREQ_TEST_BROKERS")
	}
	b.ReportMetric(0, "ns/op") // leaves it out
	q := &queue{Cluster: kafkatest.Start(b), b: b, partitions: partitions, ledger: &ledger{ended: map[int]bool{}}}
	q.name = q.Topic(partitions)
	var err error
	q.inspector, err = inspect.New(inspect.Config{Brokers: q.Brokers, Queue: q.name})
	kafkatest.Must(b, err)
	b.Cleanup(q.close)
	_, err = q.inspector.Setup(b.Context(), inspect.SetupOptions{})
	kafkatest.Must(b, err)
	return q
}

func (q *queue) close() {
	for _, p := range q.processes {
		p.kill()
	}
	if q.b.Failed() { // the testing package then prints no metrics
		q.b.Log("figures:", strings.Join(q.figures, ", "))
		if n := len(q.processes); n > 0 {
			q.b.Logf("the last worker's log ends:\n%s", q.processes[n-1].logTail())
		}
	}
	q.inspector.Close()
	names := topology.For(q.name, "")
	_, err := q.Admin.DeleteTopics(context.WithoutCancel(q.b.Context()), names.Queue, names.Retry, names.Timers, names.DeadLetters, names.Control, names.Status, names.Gates)
	kafkatest.Must(q.b, err)
}

func (q *queue) report(value float64, unit string) {
	q.b.ReportMetric(value, unit)
	q.figures = append(q.figures, fmt.Sprintf("%.5g %s", value, unit))
}

func (q *queue) all() jobs { return jobs{0, q.enqueued} }

// within polls until a state holds, and reports whether it did in time.
func (q *queue) within(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(pollInterval) {
		for _, p := range q.processes {
			p.checkAlive()
		}
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (q *queue) await(what string, holds func() bool) {
	q.b.Helper()
	if !q.within(*patience, holds) {
		q.b.Fatalf("waited %v until %s", *patience, what)
	}
}

// awaitEnd waits until each job has ended, or until the queue is empty without them.
// If neither happens the benchmark fails, but goes on to report its figures.
func (q *queue) awaitEnd() {
	q.b.Helper()
	// Stats is a dozen requests, so ask only in a lull. It can miss a job that moves, so ask twice.
	const lull = 3 * time.Second
	events, lookAt, emptyLooks := -1, time.Time{}, 0
	over := q.within(*patience, func() bool {
		switch now := len(q.ledger.snapshot()); {
		case now != events:
			events, lookAt, emptyLooks = now, time.Now().Add(lull), 0
		case time.Now().Before(lookAt):
		case q.isEmpty():
			lookAt = time.Now().Add(lull)
			emptyLooks++
		default:
			lookAt, emptyLooks = time.Now().Add(lull), 0
		}
		return q.ledger.endedJobs() == q.enqueued || emptyLooks == 2
	})
	if !over {
		q.b.Errorf("%d of %d jobs have ended after %v", q.ledger.endedJobs(), q.enqueued, *patience)
	}
}

func (q *queue) isEmpty() bool {
	q.b.Helper()
	if q.backlog() > 0 {
		return false
	}
	s, err := q.inspector.Stats(q.b.Context())
	kafkatest.Must(q.b, err)
	return s.Backlog+s.RetryBacklog+s.WaitingTimers+s.DueTimers+s.Leases+s.WaitingAtGates == 0
}

// backlog returns how many jobs of the queue's own topic are unsettled.
func (q *queue) backlog() int64 {
	q.b.Helper()
	progress, err := admin.ReadProgress(q.b.Context(), q.Client, q.name, q.name)
	kafkatest.Must(q.b, err)
	var backlog int64
	for _, p := range progress {
		backlog += p.Backlog()
	}
	return backlog
}

// reportEnds reports the jobs that are dead letters, and those that are lost: neither
// letters nor successes nor among the given ones that wait.
func (q *queue) reportEnds(waiting ...int) (letters, lost int) {
	q.b.Helper()
	found := map[int]bool{}
	reasons := map[shareq.Reason]int{}
	for letter, err := range shareq.ReadDeadLetters(q.b.Context(), q.Client, q.inspector.DeadLetterTopic()) {
		kafkatest.Must(q.b, err)
		found[jobNumber(letter.ID)] = true
		reasons[letter.Reason]++
	}
	letters = len(found)
	if letters > 0 {
		q.b.Log("letters by reason:", reasons)
	}
	for e := range q.ledger.find(succeeded, q.all()) {
		found[e.job] = true
	}
	for _, job := range waiting {
		found[job] = true
	}
	missing := q.enqueued - len(found)
	q.report(float64(letters), "letters")
	if q.b.Failed() && !q.isEmpty() {
		q.report(float64(missing), "unfinished")
		return letters, 0
	}
	q.report(float64(missing), "lost")
	return letters, missing
}

// wantNoLoss reports the ends, and fails if a job is lost.
func (q *queue) wantNoLoss(waiting ...int) (letters int) {
	q.b.Helper()
	letters, lost := q.reportEnds(waiting...)
	if lost > 0 {
		q.b.Errorf("%d jobs are lost", lost)
	}
	return letters
}

// wantNoLossOrLetter also fails if a job is a dead letter.
func (q *queue) wantNoLossOrLetter(waiting ...int) {
	q.b.Helper()
	if letters := q.wantNoLoss(waiting...); letters > 0 {
		q.b.Errorf("%d healthy jobs are dead letters", letters)
	}
}

func (q *queue) wantStarts(of jobs, each int) {
	q.b.Helper()
	if got, want := q.ledger.count(started, of), each*of.len(); got != want {
		q.b.Errorf("%d jobs had %d starts, want %d", of.len(), got, want)
	}
}
