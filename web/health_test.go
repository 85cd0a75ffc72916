package web

import (
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq/inspect"
)

func TestHealthNamesTheWorstThatIsTrue(t *testing.T) {
	const old = 10 * time.Minute
	type stats = inspect.Stats
	for _, c := range []struct {
		before, now stats
		settled     int64 // in the minute between them
		want        string
	}{
		{stats{}, stats{Workers: 1}, 0, "Idle"},
		{stats{}, stats{Workers: 1, Pauses: 1, PausedJobs: 70}, 0, "Held back by 1 pause: 70 jobs"},
		{stats{}, stats{Workers: 1, WaitingAtGates: 2, DueTimers: 1}, 0, "with 3 jobs due or at a gate"},
		{stats{}, stats{Workers: 1, Leases: 1}, 0, "Flowing"},
		{stats{}, stats{Workers: 1, Backlog: 5}, 60, "Flowing"},
		{stats{DeadLetters: 9}, stats{Workers: 1, DeadLetters: 2}, 60, "Flowing"},
		{stats{DeadLetters: -1}, stats{Workers: 1, DeadLetters: 2}, 60, "Flowing"},
		{stats{DeadLetters: 2}, stats{Workers: 1, DeadLetters: 5}, 60, "3 jobs died in the last 1 min"},
		{stats{Backlog: 300}, stats{Workers: 1, Backlog: 200, OldestAge: old}, 100, "gone in about 2 min"},
		{stats{Backlog: 200}, stats{Workers: 1, Backlog: 300, OldestAge: old}, 100, "not shrinking"},
		{stats{}, stats{Workers: 1, RetryBacklog: 1, OldestAge: old}, 0, "Stalled"},
		{stats{Backlog: -1}, stats{Workers: 1, Backlog: 1, OldestAge: old}, 0, "Behind"},
		{stats{}, stats{Workers: 1, Backlog: -1}, 0, "Backlog unknown"},
		{stats{}, stats{WaitingTimers: 4}, 0, "a new one would wait"},
		{stats{}, stats{Backlog: 1000, DueTimers: 2, WaitingAtGates: 3}, 0, "1,005 waiting jobs"},
		{stats{}, stats{Paused: true, Backlog: 9, OldestAge: old}, 0, "until the queue is resumed"},
		{stats{}, stats{Paused: true, RetentionUsed: 0.8}, 0, "used 80%"},
	} {
		now := time.Now()
		h := judge([]sample{{Stats: c.before, at: now.Add(-time.Minute)}, {Stats: c.now, at: now, settled: c.settled}})
		if got := strings.ReplaceAll(h.Word+": "+h.Detail, "\u00a0", " "); !strings.Contains(got, c.want) {
			t.Errorf("%+v is %q, not %q", c.now, got, c.want)
		}
	}
}

func TestChartsScaleToTheirPeakAndPassOverWhatIsUnknown(t *testing.T) {
	var state queueState
	for i, s := range [][2]int64{{0, 0}, {40, 100}, {-1, 0}, {20, 400}, {10, 900}} {
		state.samples = append(state.samples, sample{Stats: inspect.Stats{Backlog: s[0]}, settled: s[1], at: time.Unix(int64(10*i), 0)})
	}
	charts := state.Charts()
	if c := charts[0]; c.Now != "50" || c.Line != "0.0,48.2 300.0,5.0 " {
		t.Errorf("the throughput is %+v", c)
	}
	if c := charts[1]; c.Peak != "40" || c.Line != "0.0,59.0 75.0,5.0 225.0,32.0 300.0,45.5 " {
		t.Errorf("the backlog is %+v", c)
	}
}

func TestDeepJSONIsNotBlownUp(t *testing.T) {
	deep := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)
	if got := pretty([]byte(deep)); got != deep {
		t.Errorf("%d bytes became %d", len(deep), len(got))
	}
}
