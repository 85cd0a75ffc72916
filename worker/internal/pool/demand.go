package pool

import (
	"math"
	"time"
)

const (
	// The pool fetches ahead about what it has finished in the last horizon: thousands
	// when jobs take microseconds, and none when they take seconds. It fetches again
	// when half are left, which must last for an acknowledgement and a fetch.
	minHorizon      = 50 * time.Millisecond
	maxHorizon      = 500 * time.Millisecond
	roundTripsAhead = 6

	maxPrefetch = 16_000
)

// Load is the plain state that the demand follows from.
type Load struct {
	Slots, Busy int
	Ready       int // in a list, or fetched and on the way to one
	Prefetch    int // how many should be ready beyond the free slots
	JobBytes    int // what a job has lately weighed
}

// Demand returns how many jobs to fetch, given the free bytes of the budget.
func (l Load) Demand(free int) int {
	room := l.Slots + l.Prefetch - l.Busy - l.Ready
	if free <= 0 || room <= l.Prefetch/2 { // a larger fetch a little later costs less
		return 0
	}
	return min(room, 1+free/max(l.JobBytes, 1))
}

// Load returns the pool's state now.
func (p *Pool[T]) Load() Load {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.load
}

// Measure renews the prefetch, and reports whether the pool could start nothing in
// the time that has passed.
func (p *Pool[T]) Measure(elapsed, roundTrip time.Duration) (_ Load, full bool) {
	horizon := min(max(roundTripsAhead*roundTrip, minHorizon), maxHorizon)
	p.mu.Lock()
	defer p.mu.Unlock()
	full = p.finished == 0 && p.load.Busy == p.load.Slots
	p.recent = p.recent*math.Exp(-float64(elapsed)/float64(horizon)) + float64(p.finished)
	p.finished = 0
	// The other half of the budget is for responses and for jobs that have left their slots.
	p.load.Prefetch = min(int(p.recent), maxPrefetch, p.budget.Limit()/2/max(p.load.JobBytes, 1))
	return p.load, full
}
