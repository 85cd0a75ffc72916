package web

import (
	"fmt"
	"slices"
	"time"
)

const (
	behindAfter = time.Minute      // of the oldest job's age
	rateWindow  = 10 * time.Second // Kafka reports progress in steps, which this evens out

	retentionAlarm = 0.5
)

// tone is a class in the style sheet.
type tone string

const (
	toneGood    tone = "good"
	toneWarning tone = "warning"
	toneBad     tone = "bad"
	toneBusy    tone = "busy"
	toneNeutral tone = "neutral"
)

// health answers "is work flowing?".
type health struct {
	Tone         tone
	Word, Detail string
}

type queueState struct {
	health
	Latest  *sample // nil before the first, and while the queue cannot be read
	samples []sample

	Outdated bool // there is no sample yet, or none since the last change
}

func stateOf(samples []sample, err error) queueState {
	switch {
	case err != nil:
		p := problemOf(err)
		return queueState{health: health{toneBad, "Cannot be read", p.Text + " " + p.Remedy}}
	case len(samples) == 0:
		return queueState{health: health{toneNeutral, "Reading…", "The first look at a large queue takes a while."}}
	}
	return queueState{health: judge(samples), Latest: &samples[len(samples)-1], samples: samples}
}

// judge names the worst that is true.
func judge(samples []sample) health {
	now := samples[len(samples)-1]
	waiting := max(now.Queued(), 0) + now.DueTimers + now.AtGates()
	rate, span := throughput(samples, behindAfter)
	switch died := recentDeaths(samples); {
	case now.Paused && now.RetentionUsed >= retentionAlarm:
		return health{toneBad, "Paused too long", fmt.Sprintf("The oldest job has used %.0f%% of the time that Kafka keeps it. Keep a worker running, resume the queue, or raise its retention.", 100*now.RetentionUsed)}
	case now.Paused:
		return health{toneWarning, "Paused", "No job starts until the queue is resumed."}
	case now.Workers == 0 && waiting > 0:
		return health{toneBad, "No workers", fmt.Sprintf("Start a worker, for %s.", count(waiting, "waiting job"))}
	case now.Workers == 0:
		return health{toneWarning, "No workers", "No job is ready to run, and a new one would wait. Start a worker."}
	case now.Queued() < 0:
		return health{toneWarning, "Backlog unknown", "Kafka does not say how far the workers have come. If that lasts, see the Doctor page."}
	case now.OldestAge > behindAfter && rate == 0 && span >= behindAfter/2:
		return health{toneBad, "Stalled", fmt.Sprintf("No job has ended for %s or more. See what the workers are running, and the Doctor page.", duration(span))}
	case now.OldestAge > behindAfter:
		return health{toneWarning, "Behind", fmt.Sprintf("The oldest job has waited %s. %s", duration(now.OldestAge), trend(samples))}
	case staysDue(samples):
		return health{toneWarning, "Behind", fmt.Sprintf("Workers have not caught up with %s, due among the timers or at gates.", count(now.Due(), "job"))}
	case died > 0:
		return health{toneWarning, "Jobs are failing", fmt.Sprintf("Work is flowing, but %s died in the last %s.", count(died, "job"), duration(now.at.Sub(samples[0].at)))}
	case now.Pauses > 0:
		return health{toneWarning, "Partly paused", fmt.Sprintf("Held back by %s: %s. Other jobs run as usual.", count(now.Pauses, "pause"), count(now.PausedJobs, "job"))}
	case now.Queued() == 0 && now.Leases == 0 && rate == 0 && waiting > 0:
		return health{toneBusy, "Waiting", fmt.Sprintf("Nothing is running, with %s due or at a gate. If no rate limit or debounce explains that, see the Doctor page.", count(waiting, "job"))}
	case now.Queued() == 0 && now.Leases == 0 && rate == 0:
		return health{toneGood, "Idle", "Workers are ready, and no job is queued."}
	}
	return health{toneGood, "Flowing", "Workers are keeping up."}
}

// throughput returns the records settled in a second over about the last window, and how long that was.
func throughput(samples []sample, window time.Duration) (perSecond float64, span time.Duration) {
	now := samples[len(samples)-1]
	from := now
	for i := len(samples) - 2; i >= 0 && now.Queued() >= 0 && samples[i].Queued() >= 0 && now.at.Sub(from.at) < window; i-- {
		from = samples[i]
	}
	if span = now.at.Sub(from.at); span == 0 {
		return 0, 0
	}
	return float64(max(0, now.settled-from.settled)) / span.Seconds(), span
}

// recentDeaths adds up the rises, since a replay or a purge lowers the count.
func recentDeaths(samples []sample) (died int64) {
	for i := 1; i < len(samples); i++ {
		if before := samples[i-1].DeadLetters; before >= 0 {
			died += max(0, samples[i].DeadLetters-before)
		}
	}
	return died
}

func trend(samples []sample) string {
	first, now := samples[0], samples[len(samples)-1]
	span := now.at.Sub(first.at)
	switch fall := first.Queued() - now.Queued(); {
	case span < rateWindow || first.Queued() < 0:
		return "More workers would help."
	case fall <= 0:
		return "The backlog is not shrinking, so add workers."
	default:
		const year = 365 * 24 * time.Hour
		left := min(float64(span)*float64(now.Queued())/float64(fall), float64(year))
		return fmt.Sprintf("At this pace the backlog is gone in about %s.", duration(time.Duration(left)))
	}
}

// staysDue reports whether more jobs have been due than there are workers, in every sample of the last behindAfter.
func staysDue(samples []sample) bool {
	now := samples[len(samples)-1]
	for _, s := range slices.Backward(samples) {
		if s.Due() <= int64(s.Workers) {
			return false
		}
		if now.at.Sub(s.at) >= behindAfter {
			return true
		}
	}
	return false
}

// AtGates is the jobs that the list of waiting ones has.
func (s sample) AtGates() int64 { return s.WaitingAtGates + s.DueAtGates }

// Due is the jobs that wait only for a worker, and are in no backlog.
func (s sample) Due() int64 { return s.DueTimers + s.DueAtGates }
