package upgrade

import "testing"

func TestStatusesOfTheLastReleaseOpenWhole(t *testing.T) {
	const result = `"state":"succeeded", "result":{"Zoë":9007199254740993}, "done":7, "total":7`
	s := newShell(t).withQueue(released)
	s.enqueue(released, "tracked", "succeeded", "Zoë", "-H", "do=stumble")
	s.enqueue(released, "tracked", "retrying", "Zoë", "-H", "do=fail")
	s.enqueue(released, "tracked", "dead", "Zoë", "-H", "do=refuse")
	s.enqueue(released, "tracked", "cancelled", "Zoë", "-H", "do=hang")
	s.enqueue(released, "tracked", "scheduled", "Zoë", "--delay", "1h")
	old := s.start(released.features, "failing")
	old.expectRuns("succeeded attempt=1 args=Zoë", "succeeded attempt=2 args=Zoë", "retrying attempt=1 args=Zoë",
		"dead attempt=1 args=Zoë", "cancelled attempt=1 args=Zoë")
	s.checkSameFields("workers")
	s.run(released.command, "job", "cancel", "--id", "cancelled")
	states := []string{"succeeded", "retrying", "dead", "cancelled", "scheduled"} // and the ids of the jobs that have them
	for _, state := range states {
		s.await(released, "job show "+state, `{"tracked":true, "state":"`+state+`"}`)
	}
	old.expectNoMoreRuns()
	for _, id := range states {
		s.checkSameJSON(released, "job show "+id)
	}
	s.await(current, "job await succeeded", `{`+result+`, "attempts":[{"number":1, "error":"line busy"}, {"number":2}]}`)

	worker := s.start(current.features, "healed")
	s.run(current.command, "timers", "run-now", "--yes")
	s.run(current.command, "dlq", "replay", "--id", "dead")
	worker.expectRuns("retrying attempt=2 args=Zoë", "scheduled attempt=1 args=Zoë", "dead attempt=1 args=Zoë")
	s.await(current, "job show retrying", `{`+result+`, "attempts":[{"number":1, "error":"mailbox full"}, {"number":2}]}`)
	s.await(current, "job show scheduled", `{`+result+`, "attempts":[{"number":1}]}`)
	s.await(current, "job show dead", `{`+result+`}`)
	s.awaitIdle()
	worker.expectNoMoreRuns()
}
