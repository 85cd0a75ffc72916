package wait

import (
	"testing"
	"time"
)

// paceRun sends an endless backlog to workers that each finish so many jobs a second, for ten seconds. It returns
// the part of that rate which they reached in the second half, and the longest that a job then waited in the retry topic.
func paceRun(workers, senders, slots int, rate float64) (reached float64, longestWait time.Duration) {
	const step = 10 * time.Millisecond
	paces, nextAt := make([]Pace, senders), make([]time.Time, senders)
	var backlog, written, finished float64
	for now := noon; now.Sub(noon) < 10*time.Second; now = now.Add(step) {
		for i := range paces {
			if now.Before(nextAt[i]) {
				continue
			}
			reading := Reading{Known: true, Backlog: int64(backlog), Written: int64(written), Workers: workers, Slots: slots}
			allowance, short := paces[i].Observe(reading, now)
			for range allowance {
				paces[i].Sent()
				paces[i].Arrived()
			}
			backlog, written = backlog+float64(allowance), written+float64(allowance)
			nextAt[i] = now.Add(map[bool]time.Duration{true: 2 * step, false: 20 * step}[short])
		}
		total := rate * float64(workers)
		done := min(backlog, total*step.Seconds())
		if backlog -= done; now.Sub(noon) >= 5*time.Second {
			finished += done
			longestWait = max(longestWait, time.Duration((backlog-float64(workers*slots))/total*float64(time.Second)))
		}
	}
	return finished / 5 / (rate * float64(workers)), longestWait
}

func TestPaceKeepsWorkersBusyAndTheRetryTopicShort(t *testing.T) {
	for _, c := range []struct {
		workers, senders, slots int
		rate                    float64
	}{{1, 1, 10, 200}, {1, 1, 100, 100_000}, {16, 1, 10, 1000}, {16, 16, 10, 1000}, {3, 3, 10, 50}} {
		if reached, wait := paceRun(c.workers, c.senders, c.slots, c.rate); reached < 0.99 || wait > time.Second {
			t.Errorf("%+v: %.0f%% of the rate was reached, and a job waited %v", c, 100*reached, wait)
		}
	}
}

func TestPaceHasAFloor(t *testing.T) {
	for name, c := range map[string]struct {
		Reading
		want int
	}{
		"a backlog that stands still":    {Reading{Known: true, Backlog: 1e6, Slots: 10}, 10 * FloorRate},
		"one that an idle worker doubts": {Reading{Known: true, Backlog: 1e6, Slots: 10, Idle: 10}, 400},
		"one that cannot be read at all": {Reading{Slots: 8}, 80},
	} {
		var p Pace
		p.Observe(c.Reading, noon)
		sent := 0
		for i := range 40 {
			allowance, _ := p.Observe(c.Reading, noon.Add(time.Duration(i+1)*250*time.Millisecond))
			sent += allowance
		}
		if sent != c.want {
			t.Errorf("%s: %d jobs were allowed in ten seconds, want %d", name, sent, c.want)
		}
	}
}
