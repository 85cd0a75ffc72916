package middleware

import (
	"math/rand/v2"
	"time"
)

const (
	// forever keeps sums of times and durations far from overflow.
	forever = 100 * 365 * 24 * time.Hour

	// cancelMargin is for how long jobs still return after their timers were cancelled.
	cancelMargin = 2 * time.Second
)

// forecast is what a gate expects of its future.
type forecast struct {
	opensIn time.Duration // until it has room for a job
	spacing time.Duration // between jobs from then on
	reach   time.Duration // beyond which no place is booked, and no job is snoozed
}

// silence is how long booked places must go unclaimed to show that their jobs are gone.
func (f forecast) silence() time.Duration { return time.Second + 10*min(f.spacing, forever/100) }

// withSlack books a little under the limit, so that jobs which return in a bunch catch up.
func withSlack(spacing time.Duration) time.Duration { return spacing + spacing/25 }

// leeway is for how long room is kept for a job whose timer fires late.
func leeway(spacing time.Duration) time.Duration { return max(spacing/4, min(spacing, maxWait)) }

// booking is what a snoozed job was told.
type booking struct {
	at      time.Time
	edition uint32 // of the calendar
	isPlace bool   // or else it is to ask again
}

// calendar gives each of a key's snoozed jobs a time of its own to return at.
// It only plans: the gate alone keeps the limit.
//
// Nobody tells it of jobs that are cancelled or expire. So when places go unclaimed it
// starts a new edition, with all times free, and takes that back if their jobs do return.
type calendar struct {
	end       time.Time // the first time that is not booked
	expecting time.Time // until which room is kept for the next job that has a place
	abandoned time.Time // if no job has come by then, those that are booked never will

	edition    uint32
	earlierEnd time.Time // of the editions before

	lastBooked time.Time
	recheckAt  time.Time // until which newcomers get no place behind the others
}

// arrive notes a job, and reports whether it must leave room for one that has a place.
// Only a job that keeps its place renews that claim, so places whose jobs went to
// another process hold nobody up.
func (c *calendar) arrive(now time.Time, f forecast, b booking, hasPlace bool) (mustYield bool) {
	latest := now.Add(f.opensIn + f.silence())
	if now.After(c.abandoned) {
		c.earlierEnd = later(c.earlierEnd, c.end)
		c.end = time.Time{}
		c.edition++
		c.abandoned = latest
	}
	if hasPlace {
		if b.edition != c.edition {
			c.end = later(c.end, c.earlierEnd)
		}
		c.abandoned = latest
		c.expecting = now.Add(f.spacing + leeway(f.spacing))
		return false
	}
	// A newcomer may be another process's job in exchange for ours. It stands for a place
	// or two and no more, or a trickle of them would keep a dead calendar for ever.
	c.abandoned = earlier(latest, c.abandoned.Add(2*min(f.spacing, forever)))
	return now.Before(c.expecting) && now.Add(f.spacing).Before(c.end)
}

// book says when a job is to return, given what it was told last.
func (c *calendar) book(now time.Time, f forecast, last booking, spread *rand.Rand) booking {
	wait := max(c.end.Sub(now), f.opensIn, maxWait)

	// A new wave may be the replacement of jobs that were cancelled a moment ago.
	// It asks again when that has had time to show, since it could not be called back.
	recheck := cancelMargin + f.opensIn + f.silence() + maxWait
	isNew, isFar := last.at.IsZero(), wait/4 > recheck && recheck < f.reach
	if isNew && isFar && now.Sub(c.lastBooked) > f.silence() && now.After(c.recheckAt) {
		c.recheckAt = now.Add(recheck)
	}
	c.lastBooked = now
	switch {
	case isNew && isFar && now.Before(c.recheckAt):
		return booking{at: c.recheckAt}
	case wait > f.reach:
		return booking{at: now.Add(f.reach - time.Duration(spread.Int64N(int64(f.reach/2))))}
	}

	if !c.end.After(now) {
		c.expecting = now.Add(wait + leeway(f.spacing))
		c.abandoned = now.Add(wait + f.silence())
	}
	c.end = now.Add(wait + f.spacing)
	return booking{at: now.Add(wait), edition: c.edition, isPlace: true}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
