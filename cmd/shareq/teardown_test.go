package main

import (
	"strings"
	"testing"
)

func TestTeardownListsAsksAndRemoves(t *testing.T) {
	s := newSite(t)
	s.expect(2, "argument is missing", "teardown", "--yes") // although a variable names the queue
	s.run("enqueue", s.queue, "raw")
	s.expect(1, "--discard-jobs", "teardown", s.queue, "--yes")
	s.expect(0, "to remove", "teardown", s.queue, "--discard-jobs", "--dry-run")
	if asked := s.expect(1, "not confirmed", "teardown", s.queue, "--discard-jobs").stderr; !strings.Contains(asked, s.queue+".shareq-gates") {
		t.Errorf("the question is:\n%s", asked)
	}
	s.awaitStats(stats{Backlog: 1})
	steps := decodeLines[struct{ Removed bool }](t, s.typing("y\n").run("teardown", s.queue, "--discard-jobs", "--json"))
	for _, step := range steps {
		if !step.Removed || len(steps) < 8 {
			t.Fatalf("the steps are %v", steps)
		}
	}
	s.expect(0, "nothing of this queue", "teardown", s.queue)
}
