package web

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

// moment is one entry of a job's timeline.
type moment struct {
	At                   time.Time
	Tone                 tone
	Title, After, Worker string
	Error                string
}

var toneOfOutcome = map[string]tone{"succeeded": toneGood, "failed": toneBad, "rejected": toneBad, "": toneBusy}

// Timeline returns the job's attempts and what people did to it, with those before each replay, oldest first.
func (j jobPage) Timeline() (moments []moment) {
	for _, a := range j.Attempts {
		m := moment{At: a.StartedAt, Tone: cmp.Or(toneOfOutcome[a.Outcome], toneWarning), Worker: a.Worker, Error: a.Error}
		m.Title = fmt.Sprintf("Attempt %d %s", a.Number, cmp.Or(a.Outcome, "started"))
		if !a.EndedAt.IsZero() {
			m.After = "after " + duration(a.EndedAt.Sub(a.StartedAt))
		}
		moments = append(moments, m)
	}
	for _, e := range j.Events {
		m := moment{At: e.At, Title: sentenceCase(string(e.State))}
		switch {
		case e.State == inspect.JobDead:
			m.Tone, m.Title, m.After, m.Error = toneBad, "Died", "after "+display.Count(e.Spent, "attempt"), e.Error
		case e.State == inspect.JobCancelled && j.State != inspect.JobCancelled:
			m.Title = "Told to stop"
		}
		if e.By != "" {
			m.After = "by " + e.By
		}
		moments = append(moments, m)
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return a.At.Compare(b.At) })
	return moments
}

// UnlistedFailures counts the attempts that the timeline has no entries for, since the job is not tracked.
func (j jobPage) UnlistedFailures() int {
	if j.Tracked || j.Error == "" || j.State == inspect.JobRunning || j.State == inspect.JobPurged || j.State == inspect.JobReplayed {
		return 0
	}
	return j.Spent
}

// NeedsLastEntry reports whether the timeline does not already end with the job's state.
func (j jobPage) NeedsLastEntry() bool {
	endsWithAttempt := (j.Tracked && j.State == inspect.JobSucceeded) || (j.State == inspect.JobRunning && len(j.Attempts) > 0)
	return !endsWithAttempt && lastEvent(j.JobStatus).State != j.State
}
