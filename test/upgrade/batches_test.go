package upgrade

import "testing"

func TestBatchesOfTheLastReleaseOpenWhole(t *testing.T) {
	s := newShell(t).withQueue(released)
	s.run(released.features, "batch", "done", "succeed")
	s.run(released.features, "batch", "running", "succeed", "refuse", "hang", "fail", "succeed,fail")
	old := s.start(released.features, "failing")
	old.expectRuns("done/0 attempt=1 args=link-0", "done/callback attempt=1 args=report batch=done succeeded=1 dead=0 cancelled=0",
		"running/0 attempt=1 args=link-0", "running/1 attempt=1 args=link-0", "running/2 attempt=1 args=link-0",
		"running/3 attempt=1 args=link-0", "running/4 attempt=1 args=link-0", "running/4/then/1 attempt=1 args=link-1")
	s.run(released.command, "job", "cancel", "--id", "running/2")
	s.await(released, "batch list", `{"state":"done"}`, `{"state":"running", "size":5, "succeeded":1, "dead":1, "cancelled":1}`)
	old.expectNoMoreRuns()
	s.run(released.features, "batch", "queued", "succeed", "succeed")
	s.checkSameJSON(released, "stats", "batch list", "batch show done", "batch show running", "job show running/callback")

	// The id of a batch that is done is remembered, so its members run again and its callback does not.
	s.run(current.features, "batch", "done", "succeed")
	worker := s.start(current.features, "healed")
	worker.expectRuns("done/0 attempt=1 args=link-0", "queued/0 attempt=1 args=link-0", "queued/1 attempt=1 args=link-0",
		"queued/callback attempt=1 args=report batch=queued succeeded=2 dead=0 cancelled=0")
	s.run(current.command, "timers", "run-now", "--yes")
	worker.expectRuns("running/3 attempt=2 args=link-0", "running/4/then/1 attempt=2 args=link-1")
	worker.expectRuns("running/callback attempt=1 args=report batch=running succeeded=3 dead=1 cancelled=1")
	s.run(current.command, "dlq", "purge", "--id", "running/1", "--yes")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}

func TestChainsOfTheLastReleaseOpenWhole(t *testing.T) {
	s := newShell(t).withQueue(released)
	s.run(released.features, "send", "backing-off", "succeed,fail,later")
	s.run(released.features, "send", "dead", "refuse,succeed")
	old := s.start(released.features, "failing")
	old.expectRuns("backing-off attempt=1 args=link-0", "backing-off/then/1 attempt=1 args=link-1", "dead attempt=1 args=link-0")
	s.await(released, "stats", `{"waiting_timers":1, "dead_letters":1}`)
	old.expectNoMoreRuns()
	s.run(released.features, "send", "queued", "succeed,succeed")
	s.checkSameJSON(released, "stats", "timers list", "dlq show dead", "job show backing-off/then/2")

	worker := s.start(current.features, "healed")
	worker.expectRuns("queued attempt=1 args=link-0")
	worker.expectRuns("queued/then/1 attempt=1 args=link-1")
	s.run(current.command, "dlq", "replay", "--id", "dead")
	worker.expectRuns("dead attempt=1 args=link-0")
	worker.expectRuns("dead/then/1 attempt=1 args=link-1")
	s.run(current.command, "timers", "run-now", "--id", "backing-off/then/1")
	worker.expectRuns("backing-off/then/1 attempt=2 args=link-1")
	s.await(current, "timers list", `{"id":"backing-off/then/2", "state":"waiting"}`) // the last link has kept its delay
	s.run(current.command, "timers", "run-now", "--id", "backing-off/then/2")
	worker.expectRuns("backing-off/then/2 attempt=1 args=link-2")
	s.awaitIdle()
	worker.expectNoMoreRuns()
}
