package middleware

import "time"

const (
	// maxWait is the longest that a job waits for its limit in a worker's slot.
	maxWait = 250 * time.Millisecond

	// lineRest is how long nobody waits after a line failed to clear, which sends
	// away the jobs that have piled up in the worker behind it.
	lineRest = maxWait / 5
)

// line is the jobs of one key that came back for their places and wait in slots.
// Timers fire in bunches, so a line is normal; one that does not clear within
// maxWait means that too many were booked, and it would fill the worker.
type line struct {
	length int
	closes time.Time
}

// join returns how long a job may wait. If that is positive, the job must leave later.
func (l *line) join(now time.Time) (patience time.Duration) {
	if l.length == 0 && !now.Before(l.closes.Add(lineRest)) {
		l.closes = now.Add(maxWait)
	}
	if patience = l.closes.Sub(now); patience > 0 {
		l.length++
	}
	return patience
}

func (l *line) leave(now time.Time) {
	if l.length--; l.length == 0 && now.Before(l.closes) {
		l.closes = time.Time{}
	}
}

// allowance is the time that jobs without a place, of all keys together, may spend
// waiting in slots: half of one slot's. That saves the writes of a snooze for a job
// that is just over its limit, and lets no flood occupy even the smallest worker.
type allowance struct {
	left    time.Duration
	updated time.Time
}

// borrow returns how long a job may wait. It gives back what it does not use.
func (a *allowance) borrow(now time.Time) (patience time.Duration) {
	a.left, a.updated = min(a.left+now.Sub(a.updated)/2, 4*maxWait), now
	if a.left < maxWait {
		return 0
	}
	a.left -= maxWait
	return maxWait
}

func (a *allowance) giveBack(unused time.Duration) { a.left += unused }
