package pool

import "time"

// keepFor has room for a few round trips. A job that is away for longer is in trouble, and keeps no other waiting.
const keepFor = 250 * time.Millisecond

// keptSlot is the pool's last free slot, while jobs that have left a slot for a moment are to come back. Otherwise a
// fetched job would take it each time, and among long jobs they would never start.
type keptSlot struct {
	away  int
	until time.Time // zero once that has passed
}

// ExpectBack is [Queue.Expect] for jobs that have had a slot, and will come to a list before that of the fetched jobs.
func (q *Queue[T]) ExpectBack(jobs int) {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chargeSlotTime()
	q.expected += jobs
	if p.kept.away += jobs; jobs > 0 {
		p.kept.until = time.Now().Add(keepFor)
	} else if p.kept.away == 0 {
		p.stopKeeping()
	}
}

// keepsSlot reports whether the queue's fetched jobs must leave the slot that they could have.
func (q *Queue[T]) keepsSlot() bool {
	p := q.pool
	return !p.kept.until.IsZero() && min(p.slots-p.busy, q.rank.MaxSlots-q.running) == 1
}

func (p *Pool[T]) checkKeptSlot() {
	if !p.kept.until.IsZero() && time.Now().After(p.kept.until) {
		p.stopKeeping()
	}
}

func (p *Pool[T]) stopKeeping() {
	p.kept.until = time.Time{}
	p.wake()
}
