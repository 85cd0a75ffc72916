package pool

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Result is what a portion's time in a slot means for its queue's demand.
type Result struct {
	Finished int // jobs that count towards the queue's throughput
	Wanted   int // jobs that would each need a slot for only a moment, if they came now

	// WasLong means that its last job calls for no other to be fetched ahead, which would be passed on before its start. With
	// one slot, the same topic's fetch would be that second one each time, and its jobs would never start.
	WasLong bool
	// WasQuick means that each job took next to no time, so that the slot may take more at once.
	WasQuick bool
}

// Queue is one source of jobs, with lists of those that are ready.
type Queue[T any] struct {
	pool   *Pool[T]
	rank   Rank
	budget *Budget
	run    func(slot int, jobs *Portion[T]) Result
	onRoom func()

	lists    []*List[T]
	running  int
	expected int           // jobs that are fetched, and on their way to a list
	oldest   time.Duration // of the running jobs, at the last measure
	slotTime float64       // in seconds, divided by the weight

	supply    Supply
	patience  time.Duration // with which slots are kept free for its supply
	awaitedAt time.Time     // since when they have been; zero if none is
	overdue   bool          // the patience has run out

	refused  bool // its last demand was none
	jobBytes int
	finished int // since the last measure
	long     int // of those
	recent   float64
	prefetch int
	wanted   int
}

// NewQueue adds a queue. Slots call run with its jobs. onRoom is called under the pool's
// lock when the queue may have a demand again, and must not block.
func (p *Pool[T]) NewQueue(rank Rank, run func(slot int, jobs *Portion[T]) Result, onRoom func()) *Queue[T] {
	rank.Weight, rank.MaxSlots = cmp.Or(rank.Weight, 1), cmp.Or(rank.MaxSlots, math.MaxInt32)
	q := &Queue[T]{pool: p, rank: rank, budget: p.budget.newPart(), run: run, onRoom: onRoom, patience: supplyPatience}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chargeSlotTime()
	p.queues = append(p.queues, q)
	slices.SortStableFunc(p.queues, func(a, b *Queue[T]) int { return cmp.Compare(b.rank.Priority, a.rank.Priority) })
	return q
}

// Remove takes the queue out of its pool, and frees what it still has of the budget.
// A job that is running keeps its slot.
func (q *Queue[T]) Remove() {
	p := q.pool
	p.undo(func() {
		p.queues = slices.DeleteFunc(p.queues, func(other *Queue[T]) bool { return other == q })
		p.prefetch -= q.prefetch
		q.prefetch = 0
		q.budget.close()
	})()
}

// Budget returns the queue's part of the pool's budget, in which its lists count their jobs.
func (q *Queue[T]) Budget() *Budget { return q.budget }

// Slots returns the most slots that the queue can have.
func (q *Queue[T]) Slots() int { return min(q.rank.MaxSlots, q.pool.slots) }

// Running returns how many of the queue's jobs are in slots.
func (q *Queue[T]) Running() int {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	return q.running
}

// Expect counts jobs as ready from when they are fetched, so that they are not asked for twice.
func (q *Queue[T]) Expect(jobs int) {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.pool.chargeSlotTime()
	q.expected += jobs
}

// firstStartable returns the list whose job would go next, or nil.
func (q *Queue[T]) firstStartable() *List[T] {
	if q.running >= q.rank.MaxSlots {
		return nil
	}
	for i, l := range q.lists {
		if l.length > 0 && !l.paused() && (i < len(q.lists)-1 || !q.keepsSlot()) {
			return l
		}
	}
	return nil
}

// startable returns how many jobs wait for nothing but a slot.
func (q *Queue[T]) startable() (jobs int) {
	for _, l := range q.lists {
		if !l.paused() {
			jobs += l.length
		}
	}
	return jobs
}

// ready returns how many jobs are in a list, or on the way to one.
func (q *Queue[T]) ready() int {
	jobs := q.expected
	for _, l := range q.lists {
		jobs += l.length
	}
	return jobs
}

// mayFetch reports whether the last list, which takes the fetched jobs, is open and running.
func (q *Queue[T]) mayFetch() bool {
	if len(q.lists) == 0 {
		return false
	}
	l := q.lists[len(q.lists)-1]
	return !l.closed && !l.paused()
}
