package middleware

import "time"

const (
	firstGuess  = 50 * time.Millisecond
	paceSamples = 32 // that the averages mostly rest on

	// A pace is trusted for minReach, or reachFactor times as long as it has held.
	// Otherwise a minute's outage, when every job hangs, would book a backlog over days.
	minReach    = 10 * time.Minute
	reachFactor = 20
)

// pace estimates how long jobs take. It errs low: a job that returns too early
// costs one more snooze, but one that was sent too far cannot be called back.
type pace struct {
	samples         int
	mean, deviation time.Duration

	steady      time.Duration // the estimate has stayed within a factor of 4 of this
	steadySince time.Time
}

func (p *pace) observe(took time.Duration) {
	p.samples = min(p.samples+1, paceSamples)
	p.mean += (took - p.mean) / time.Duration(p.samples)
	p.deviation += ((took - p.mean).Abs() - p.deviation) / time.Duration(p.samples)
}

// estimate returns the run time to plan with, and how far ahead to trust it.
// Every job that is running has been so for stalled.
func (p *pace) estimate(now time.Time, stalled time.Duration) (run, reach time.Duration) {
	if p.samples == 0 {
		run = max(firstGuess, stalled)
	} else {
		// Overbook where runs vary by more than a wait in a slot can absorb.
		run = max(p.mean-max(0, p.deviation-maxWait)/2, p.mean/2, stalled/2, time.Microsecond)
	}
	if run > 4*p.steady || run < p.steady/4 {
		p.steady, p.steadySince = run, now
	}
	return run, max(minReach, reachFactor*now.Sub(p.steadySince))
}
