package pool

import (
	"math"
	"time"
)

const (
	// A queue fetches ahead about what it has finished in the last horizon: thousands
	// when jobs take microseconds, and none when they take seconds. It fetches again
	// when half are left, which must last for an acknowledgement and a fetch.
	minHorizon      = 50 * time.Millisecond
	maxHorizon      = 500 * time.Millisecond
	roundTripsAhead = 6

	maxPrefetch = 16_000

	// maxStandby is how many jobs an idle queue may fetch while others keep the slots
	// turning over, so that its next job is there for the next slot.
	maxStandby = 10
)

// Load is the plain state that a queue's demand follows from.
type Load struct {
	Slots, Busy int // that the queue could have now; that it has
	Ready       int // in a list, or fetched and on the way to one
	Prefetch    int // how many should be ready beyond the free slots
	Standby     int // the same, for a queue that has finished too few to tell
	JobBytes    int // what a job has lately weighed
}

// Demand returns how many jobs to fetch, given the free bytes of the budget.
func (l Load) Demand(free int) int {
	ahead := max(l.Prefetch, l.Standby)
	room := l.Slots + ahead - l.Busy - l.Ready
	if free <= 0 || room <= ahead/2 { // a larger fetch a little later costs less
		return 0
	}
	return min(room, 1+free/max(l.JobBytes, 1))
}

func (q *Queue[T]) load() Load {
	p, r := q.pool, q.rivals()
	free, underCap := p.slots-p.busy, q.rank.MaxSlots-q.running
	own := max(free-r.higher-r.behind, 0)
	own = int(math.Ceil(float64(own) * float64(q.rank.Weight) / float64(q.rank.Weight+r.weights)))
	own = min(own, underCap)
	if own > 0 {
		own += q.wanted
	}
	l := Load{Slots: q.running + own, Busy: q.running, Ready: q.ready(), Prefetch: q.prefetch, JobBytes: q.jobBytes}
	if q.supply != Backlogged && r.higher <= free {
		l.Standby = min(p.prefetch, maxStandby, underCap)
	}
	return l
}

// Demand returns how many jobs to fetch, the load that this follows from, and among how
// many queues the budget's free bytes are to be shared.
func (q *Queue[T]) Demand() (jobs int, _ Load, sharers int) {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chargeSlotTime()
	load := q.load()
	if q.mayFetch() {
		jobs = load.Demand(q.budget.Free())
	}
	q.refused = jobs == 0
	if !q.active() { // idle queues may all get jobs at once
		return jobs, load, len(p.queues)
	}
	return jobs, load, p.activeQueues()
}

func (q *Queue[T]) active() bool {
	return q.running+q.prefetch+q.ready() > 0 || q.supply == Backlogged
}

func (p *Pool[T]) activeQueues() (count int) {
	for _, q := range p.queues {
		if q.active() {
			count++
		}
	}
	return max(count, 1)
}

// offerRoom tells the queues that were refused, and one that has just finished a job, if they have a demand.
func (p *Pool[T]) offerRoom(last *Queue[T]) {
	for _, q := range p.queues {
		if !q.refused && q != last {
			continue
		}
		// The most that it could have is quicker to find than its part.
		most := Load{Slots: p.slots - p.busy + q.wanted, Ready: q.ready(), Prefetch: q.prefetch}
		if q.supply != Backlogged {
			most.Standby = min(p.prefetch, maxStandby)
		}
		if free := q.budget.Free(); most.Demand(free) > 0 && q.mayFetch() && q.load().Demand(free) > 0 {
			q.refused = false
			q.onRoom()
		}
	}
}

// Measure renews the queue's prefetch, and reports whether it could start nothing in the
// time that has passed. oldest is the age of its oldest running job.
func (q *Queue[T]) Measure(elapsed, roundTrip, oldest time.Duration) (_ Load, full bool) {
	horizon := min(max(roundTripsAhead*roundTrip, minHorizon), maxHorizon)
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chargeSlotTime()
	p.recall()
	finished := q.finished
	q.recent = q.recent*math.Exp(-float64(elapsed)/float64(horizon)) + float64(finished-q.long)
	q.finished, q.long, q.oldest = 0, 0, oldest
	// The other half of the budget is for responses and for jobs that have left their slots.
	prefetch := min(int(q.recent), maxPrefetch, q.budget.Limit()/2/p.activeQueues()/max(q.jobBytes, 1))
	p.prefetch += prefetch - q.prefetch
	q.prefetch = prefetch
	p.checkKeptSlot()
	if len(p.queues) > 1 {
		p.checkSupplies()
		p.wake()
	}
	load := q.load()
	return load, finished == 0 && load.Busy == load.Slots && load.Standby == 0
}

// Idle returns how many slots the queue could fill, while it has looked for jobs and found none.
func (q *Queue[T]) Idle() int {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	if q.supply != Drained || !q.mayFetch() {
		return 0
	}
	load := q.load()
	return max(load.Slots-load.Busy-load.Ready, 0)
}

// Vacant returns for how many slots the queue has no job. Once it has looked for jobs and found none, those
// count too that other queues have only for that reason.
func (q *Queue[T]) Vacant() int {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	if !q.mayFetch() {
		return 0
	}
	load := q.load()
	if q.supply == Drained {
		load.Slots = max(load.Slots, q.entitlement())
	}
	return max(load.Slots-load.Busy-load.Ready, 0)
}
