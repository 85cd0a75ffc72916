package main

import (
	"strings"
	"testing"
)

func TestAnOffsetNeedsNoColon(t *testing.T) {
	s := newSite(t)
	const at, deadline = "2030-05-06T10:30:00+0000", "2030-05-06T17:00:00+0530"
	s.run("enqueue", s.queue, "k", "--at", at, "--deadline", deadline)
	s.typing(`{"kind":"k","at":"`+at+`","deadline":"`+deadline+`"}`).run("enqueue", s.queue, "--file", "-")
	if jobs := strings.Join(s.jobs(), "\n"); strings.Count(jobs, "shareq-at=2030-05-06T10:30:00Z shareq-deadline=2030-05-06T11:30:00Z") != 2 {
		t.Errorf("the queue holds:\n%s", jobs)
	}
	s.run("dlq", "list", s.queue, "--since", at, "--until", deadline)
}
