package upgrade

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// schedules is how many the program features has.
const schedules = 201

type schedule struct {
	Name string    `json:"name"`
	Next time.Time `json:"next_tick"`
}

func TestSchedulesOfTheLastReleaseOpenWhole(t *testing.T) {
	s := newShell(t).withQueue(released).with("SCHEDULES=true")
	old := s.start(released.features, "failing")
	before := []string{old.next("a tick")}
	s.await(released, "schedules", slices.Repeat([]string{`{"kind":"plain"}`}, schedules)...)
	s.await(released, "stats", `{"retry_backlog":0}`)
	before = append(before, old.stop()...)
	s.checkSameJSON(released, "schedules")

	// A tick passes while no worker runs. A new worker that took its schedule for new or changed would leave it out.
	var stored []schedule
	kafkatest.Must(t, json.Unmarshal(s.marshal(s.objects(released, "schedules")), &stored))
	missed := slices.MinFunc(stored, func(a, b schedule) int { return a.Next.Compare(b.Next) })
	time.Sleep(time.Until(missed.Next))
	extra := strings.TrimSpace(s.run(current.command, "schedules", "run-now", "leap-day"))
	awaited := []string{missed.Name + "@" + missed.Next.Format(time.RFC3339) + " attempt=1 args=tick", extra + " attempt=1 args=leap"}

	worker := s.start(current.features, "healed")
	for deadline := time.Now().Add(kafkatest.Patience); len(awaited) > 0; {
		run := worker.next("a tick")
		if slices.Contains(before, run) {
			t.Errorf("the release had already run %q", run)
		}
		if time.Now().After(deadline) {
			t.Fatalf("the worker has not run %q", awaited)
		}
		awaited = slices.DeleteFunc(awaited, func(other string) bool { return other == run })
	}
}
