package middleware

import (
	"math/rand/v2"
	"time"
)

// forever keeps sums of times and durations far from overflow.
const forever = 100 * 365 * 24 * time.Hour

// forecast is what a gate expects of its future.
type forecast struct {
	opensIn time.Duration // until it has room for a job
	spacing time.Duration // between jobs from then on
	reach   time.Duration // beyond which no place is booked, and no job is snoozed
}

// withSlack books a little under the limit, so that jobs which return in a bunch catch up.
func withSlack(spacing time.Duration) time.Duration { return spacing + spacing/25 }

// leeway is for how long room is kept for a job whose timer fires late.
func leeway(spacing time.Duration) time.Duration { return max(spacing/4, min(spacing, maxWait)) }

// calendar gives each of a key's snoozed jobs a time of its own to return at.
// It only plans: the gate alone keeps the limit.
type calendar struct {
	end       time.Time // the first time that is not booked
	expecting time.Time // until which room is kept for the next job that has a place
	abandoned time.Time // if no job has come by then, those that are booked never will
}

// arrive notes a job, and reports whether it must leave room for one that has a place.
// Only a job that keeps its place renews that claim, so places whose jobs went to
// another process hold nobody up.
func (c *calendar) arrive(now time.Time, f forecast, hasPlace bool) (mustYield bool) {
	if now.After(c.abandoned) {
		c.end = time.Time{}
	}
	c.abandoned = now.Add(f.opensIn + 10*min(f.spacing, forever/10) + time.Minute)
	if hasPlace {
		c.expecting = now.Add(f.spacing + leeway(f.spacing))
		return false
	}
	return now.Before(c.expecting) && now.Add(f.spacing).Before(c.end)
}

// book returns how long a job is to stay away, and whether a place awaits it then.
func (c *calendar) book(now time.Time, f forecast) (wait time.Duration, hasPlace bool) {
	wait = max(c.end.Sub(now), f.opensIn, maxWait)
	if wait > f.reach {
		return f.reach - rand.N(f.reach/2), false
	}
	if !c.end.After(now) {
		c.expecting = now.Add(wait + leeway(f.spacing))
	}
	c.end = now.Add(wait + f.spacing)
	return wait, true
}
