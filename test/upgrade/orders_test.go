package upgrade

import "testing"

func TestCancellationsAndPausesOfTheLastReleaseOpenWhole(t *testing.T) {
	s := newShell(t).withQueue(released)
	s.run(released.command, "pause", "-H", "tenant=paused")
	s.enqueue(released, "plain", "paused", "a", "-H", "tenant=paused")
	s.enqueue(released, "plain", "paused-and-cancelled", "a", "-H", "tenant=paused")
	s.enqueue(released, "plain", "delayed-and-cancelled", "a", "--delay", "1h")
	old := s.start(released.features, "failing")
	s.await(released, "stats", `{"paused_jobs":2, "waiting_timers":1}`)
	old.expectNoMoreRuns()
	s.checkSameJSON(released, "stats")

	// No worker of the release sees these orders. Each cancellation spares the job that comes after it.
	s.enqueue(released, "plain", "queued-and-paused", "a", "-H", "tenant=paused")
	s.enqueue(released, "plain", "rescheduled", "old")
	s.enqueue(released, "plain", "before-closing", "a", "-H", "tenant=closed")
	s.checkSameJSON(released, "timers list")
	for _, id := range []string{"rescheduled", "paused-and-cancelled", "delayed-and-cancelled"} {
		s.run(released.command, "job", "cancel", "--id", id)
	}
	s.run(released.command, "job", "cancel", "--kind", "plain", "-H", "tenant=closed", "--yes")
	s.enqueue(released, "plain", "rescheduled", "new")
	s.enqueue(released, "plain", "after-closing", "a", "-H", "tenant=closed")
	s.checkSameJSON(released, "pause --list", "job show paused", "job show paused-and-cancelled", "job show rescheduled", "job show before-closing")
	// The release goes on listing the cancelled timers, and the records that Kafka is late to report as settled.
	s.await(current, "timers list", `{"id":"paused"}`)
	s.await(current, "jobs", `{"id":"after-closing", "state":"queued"}`, `{"id":"before-closing", "state":"cancelled"}`,
		`{"id":"queued-and-paused", "state":"paused"}`, `{"args":"old", "state":"cancelled"}`, `{"args":"new", "state":"queued"}`)
	// The release counts a cancelled timer as it was. Now it is due, so that a worker is started to end it.
	s.await(current, "stats", `{"paused_jobs":1, "waiting_timers":0, "due_timers":2}`)

	worker := s.start(current.features, "healed")
	worker.expectRuns("rescheduled attempt=1 args=new", "after-closing attempt=1 args=a")
	s.await(current, "timers list", `{"id":"paused", "state":"paused"}`, `{"id":"queued-and-paused", "state":"paused"}`)
	s.run(current.command, "resume", "-H", "tenant=paused")
	worker.expectRuns("paused attempt=1 args=a", "queued-and-paused attempt=1 args=a")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}

func TestAQueueThatTheLastReleasePausedStaysPaused(t *testing.T) {
	s := newShell(t).withQueue(released)
	s.run(released.command, "pause")
	s.enqueue(released, "plain", "cancelled-while-paused", "a")
	s.enqueue(released, "plain", "queued", "a")
	s.checkSameJSON(released, "stats", "pause --list", "jobs", "job show queued")

	// A worker that ignored the pause would run the first job before it is cancelled.
	worker := s.start(current.features, "healed")
	worker.awaitMetric(`shareq_worker_ready{.*} 1`)
	s.await(current, "stats", `{"paused":true, "backlog":2}`)
	s.run(current.command, "job", "cancel", "--id", "cancelled-while-paused")
	s.run(current.command, "resume")
	worker.expectRuns("queued attempt=1 args=a")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}
