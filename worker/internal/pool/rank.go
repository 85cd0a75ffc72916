package pool

import (
	"math"
	"time"
)

const (
	// startCharge is the slot time, in seconds, that a running job is charged in advance.
	// Without it, slots that free at one moment would all go to one queue.
	startCharge = 1.0

	// chargeEvery spares jobs of microseconds a charge each. Beside startCharge, the error is nothing.
	chargeEvery = 100 * time.Microsecond

	// supplyPatience is how long slots stay free for a queue's jobs that are on their
	// way. It has room for a fetch, and runs out only if the queue is in trouble.
	supplyPatience = 250 * time.Millisecond

	// startPatience has room for joining a group too.
	startPatience = 3 * time.Second
)

// Rank is a queue's claim on the slots. A higher priority goes first. Within one,
// slot time is shared by weight.
type Rank struct {
	Priority int
	Weight   int // 0 for 1
	MaxSlots int // 0 for no limit
}

// Supply is what is known of the jobs that a queue has yet to fetch.
type Supply int

// The supplies.
const (
	Drained    Supply = iota // there are none, and a fetch is waiting for the next
	Unchecked                // nobody has looked lately
	Backlogged               // the last fetch left some behind
)

// SetSupply lets the pool keep slots for jobs that outrank those which it has.
func (q *Queue[T]) SetSupply(supply Supply) {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chargeSlotTime()
	less := supply < q.supply
	q.supply = supply
	if supply == Drained {
		q.noteSupplied()
	}
	if less && len(p.queues) > 1 {
		p.wake()
	}
}

// ExpectStart keeps lower queues waiting until this one has had its first look.
func (q *Queue[T]) ExpectStart() {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.supply, q.patience = Unchecked, startPatience
}

// Outranked reports whether queues of a higher priority want more slots than are free.
func (q *Queue[T]) Outranked() bool {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	return q.rivals().higher > q.pool.slots-q.pool.busy
}

func (q *Queue[T]) noteSupplied() {
	q.awaitedAt, q.overdue, q.patience = time.Time{}, false, supplyPatience
}

// claim returns how many more slots the queue would fill within a round trip, taking
// a supply from least upwards for endless.
func (q *Queue[T]) claim(least Supply) int {
	jobs := q.startable()
	if q.mayFetch() && !q.overdue {
		jobs += q.expected
		if q.supply >= least {
			jobs = math.MaxInt32
		}
	}
	return min(jobs, q.rank.MaxSlots-q.running, q.pool.slots+1)
}

// score orders the queues of one priority: the lowest has had least for its weight.
func (q *Queue[T]) score() float64 {
	return q.slotTime + float64(q.running)*startCharge/float64(q.rank.Weight)
}

// rivals is what the other queues want of the free slots.
type rivals struct {
	higher  int // slots for queues of a higher priority
	behind  int // slots for queues of the same, until they have caught up
	weights int // of the backlogged queues of the same
}

func (q *Queue[T]) rivals() (r rivals) {
	for _, other := range q.pool.queues {
		switch {
		case other.rank.Priority < q.rank.Priority:
			return r
		case other.rank.Priority > q.rank.Priority:
			r.higher += other.claim(Unchecked)
		case other != q:
			// An unchecked peer claims nothing, or each free slot would wait for a poll of every idle queue.
			claim := other.claim(Backlogged)
			if gap := q.score() - other.score(); claim > 0 && gap > 0 {
				r.behind += int(min(float64(claim), math.Ceil(gap*float64(other.rank.Weight)/startCharge)))
			}
			if claim > 0 && other.supply == Backlogged {
				r.weights += other.rank.Weight
			}
		}
	}
	return r
}

// entitlement returns about how many slots the queue would come to have with a backlog, if the others went on as they are.
func (q *Queue[T]) entitlement() int {
	slots, peersSlots, weights := q.pool.slots, 0, q.rank.Weight
	for _, other := range q.pool.queues {
		switch {
		case other.rank.Priority > q.rank.Priority:
			slots -= other.running
		case other.rank.Priority == q.rank.Priority && other != q && other.running > 0:
			peersSlots, weights = peersSlots+other.running, weights+other.rank.Weight
		}
	}
	return min(max(slots-peersSlots, slots*q.rank.Weight/weights), q.rank.MaxSlots)
}

// choose returns the list whose job gets a free slot, or nil to leave the slot free.
func (p *Pool[T]) choose() *List[T] {
	var best *List[T]
	for _, q := range p.queues {
		if best != nil && q.rank.Priority < best.queue.rank.Priority {
			break
		}
		if l := q.firstStartable(); l != nil && (best == nil || q.score() < best.queue.score()) {
			best = l
		}
	}
	if best == nil || len(p.queues) == 1 {
		return best
	}
	if r := best.queue.rivals(); r.higher+r.behind >= p.slots-p.busy {
		return nil
	}
	return best
}

// chargeSlotTime brings the queues' slot times up to now. It must come before each
// change of what they run or claim, or at most chargeEvery before a slot's change of job.
func (p *Pool[T]) chargeSlotTime() {
	if len(p.queues) < 2 {
		return
	}
	now := time.Now()
	elapsed := 0.0
	if !p.chargedAt.IsZero() {
		elapsed = now.Sub(p.chargedAt).Seconds()
	}
	p.chargedAt = now
	for rest := p.queues; len(rest) > 0; {
		size := 1
		for size < len(rest) && rest[size].rank.Priority == rest[0].rank.Priority {
			size++
		}
		chargeLevel(rest[:size], elapsed)
		rest = rest[size:]
	}
}

// chargeLevel keeps the queues that want no slot abreast of those that do, so that
// none saves up time with which to starve the others later.
func chargeLevel[T any](level []*Queue[T], elapsed float64) {
	leastOfClaiming, most := math.Inf(1), 0.0
	for _, q := range level {
		q.slotTime += elapsed * float64(q.running) / float64(q.rank.Weight)
		most = max(most, q.slotTime)
		if q.claim(Backlogged) > 0 {
			leastOfClaiming = min(leastOfClaiming, q.slotTime)
		}
	}
	floor := min(leastOfClaiming, most)
	for _, q := range level {
		q.slotTime = max(q.slotTime, floor)
	}
}

// checkSupplies stops keeping slots for the queues whose jobs do not come.
func (p *Pool[T]) checkSupplies() {
	now := time.Now()
	for _, q := range p.queues {
		switch {
		case p.busy == p.slots || q.claim(Unchecked) <= q.startable():
			q.awaitedAt = time.Time{}
		case q.awaitedAt.IsZero():
			q.awaitedAt = now
		case now.Sub(q.awaitedAt) >= q.patience:
			q.overdue = true
		}
	}
}
