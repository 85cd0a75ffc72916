package upgrade

import (
	"syscall"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAConcurrencyLimitOfTheLastReleaseOpensWhole(t *testing.T) {
	s := newShell(t).withQueue(released)
	s.enqueue(released, "limited", "holder", "acme", "-H", "do=hold")
	old := s.start(released.features, "failing")
	old.expectRuns("holder attempt=1 args=acme")
	s.enqueue(released, "limited", "second", "acme")
	s.await(released, "gates", `{"holders":["holder"], "waiters":["second"]}`)
	s.enqueue(released, "limited", "third", "acme")
	s.await(released, "gates", `{"holders":["holder"], "waiters":["second", "third"]}`)
	old.expectNoMoreRuns()
	s.checkSameJSON(released, "stats", "gates", "job show second")

	worker := s.start(current.features, "healed")
	worker.expectRuns("holder attempt=1 args=acme")
	s.enqueue(current, "limited", "new", "acme")
	worker.awaitMetric(`shareq_gate_waiting{.*} 3`)
	s.await(current, "gates", `{"key":"acme", "holders":["holder"], "waiters":["second", "third", "new"]}`)
	kafkatest.Must(t, worker.cmd.Process.Signal(syscall.SIGUSR1))
	for _, id := range []string{"second", "third", "new"} {
		worker.expectRuns(id + " attempt=1 args=acme")
	}
	s.await(current, "gates")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}

// The release allows two starts in an hour and the new worker three, so just one more job may start.
func TestARateOfTheLastReleaseOpensWhole(t *testing.T) {
	s := newShell(t).withQueue(released)
	s.enqueue(released, "rated", "first", "acme")
	s.enqueue(released, "rated", "second", "acme")
	old := s.start(released.features, "failing")
	old.expectRuns("first attempt=1 args=acme", "second attempt=1 args=acme")
	s.enqueue(released, "rated", "third", "acme")
	s.await(released, "gates", `{"spent":2, "waiters":["third"]}`)
	s.enqueue(released, "rated", "fourth", "acme")
	s.await(released, "gates", `{"spent":2, "waiters":["third", "fourth"]}`)
	old.expectNoMoreRuns()
	s.checkSameJSON(released, "stats", "gates")

	worker := s.start(current.features, "healed")
	worker.expectRuns("third attempt=1 args=acme")
	s.await(current, "gates", `{"key":"acme", "spent":3, "holding":0, "waiters":["fourth"]}`)
	s.run(current.command, "job", "cancel", "--id", "fourth")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}

func TestUniqueKeysOfTheLastReleaseOpenWhole(t *testing.T) {
	const duplicate = `{"state":"skipped", "reason":"duplicate"}`
	s := newShell(t).withQueue(released)
	s.enqueue(released, "unique", "succeeded", "in-window")
	s.enqueue(released, "unique", "backing-off", "held", "-H", "do=fail")
	old := s.start(released.features, "failing")
	old.expectRuns("succeeded attempt=1 args=in-window", "backing-off attempt=1 args=held")
	s.await(released, "stats", `{"waiting_timers":1}`)
	old.expectNoMoreRuns()
	s.checkSameJSON(released, "stats", "gates", "timers list")

	s.enqueue(current, "unique", "like-succeeded", "in-window")
	s.enqueue(current, "unique", "like-backing-off", "held")
	s.enqueue(current, "unique", "other", "free")
	worker := s.start(current.features, "healed")
	worker.expectRuns("other attempt=1 args=free")
	s.await(current, "job show like-succeeded", duplicate)
	s.await(current, "job show like-backing-off", duplicate)
	s.run(current.command, "timers", "run-now", "--id", "backing-off")
	worker.expectRuns("backing-off attempt=2 args=held")
	s.await(current, "gates")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}

// The release waits for an hour of quiet, and the new worker for next to none.
func TestADebounceOfTheLastReleaseOpensWhole(t *testing.T) {
	s := newShell(t).withQueue(released)
	s.enqueue(released, "debounced", "older", "page")
	old := s.start(released.features, "failing")
	// Two jobs that are fetched together reach the gate in either order, and one that comes after a newer one is replaced at once.
	s.await(released, "gates", `{"waiting":1}`)
	s.enqueue(released, "debounced", "newest", "page")
	s.await(released, "gates", `{"waiting":2}`)
	old.expectNoMoreRuns()
	s.checkSameJSON(released, "stats", "gates", "job show older", "job show newest")

	worker := s.start(current.features, "healed")
	worker.expectRuns("newest attempt=1 args=page")
	s.await(current, "job show older", `{"state":"skipped", "reason":"replaced"}`)
	s.await(current, "gates")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}

func TestAnOrderedQueueOfTheLastReleaseOpensWhole(t *testing.T) {
	s := newShell(t).withQueue(released, "--ordered")
	ordered := s.with("SHAREQ_QUEUE=", "SHAREQ_QUEUES="+s.queue+":ordered")
	s.enqueue(released, "plain", "a1", "a", "--key", "a")
	s.enqueue(released, "plain", "a2", "a", "--key", "a", "-H", "do=fail")
	s.enqueue(released, "plain", "a3", "a", "--key", "a")
	s.enqueue(released, "plain", "a4", "a", "--key", "a")
	s.enqueue(released, "plain", "b1", "b", "--key", "b")
	old := ordered.start(released.features, "failing")
	old.expectRuns("a1 attempt=1 args=a", "a2 attempt=1 args=a", "b1 attempt=1 args=b")
	s.await(released, "gates", `{"holders":["a2"], "waiters":["a3", "a4"]}`)
	old.expectNoMoreRuns()
	s.enqueue(released, "plain", "a5", "a", "--key", "a")
	s.enqueue(released, "plain", "b2", "b", "--key", "b")
	s.checkSameJSON(released, "stats", "gates", "jobs", "timers list")

	// A worker that had lost the position would run b1 again, or never b2.
	worker := ordered.start(current.features, "healed")
	worker.expectRuns("b2 attempt=1 args=b")
	s.await(current, "gates", `{"key":"a", "holders":["a2"], "waiters":["a3", "a4", "a5"]}`)
	s.run(current.command, "timers", "run-now", "--id", "a2")
	for _, run := range []string{"a2 attempt=2", "a3 attempt=1", "a4 attempt=1", "a5 attempt=1"} {
		worker.expectRuns(run + " args=a")
	}
	s.await(current, "gates")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}
