package pool

import (
	"slices"
	"time"
)

// Item is a job in a list.
type Item[T any] struct {
	Job   T
	Bytes int
	Since time.Time // from when its wait is counted
}

// List is jobs that wait for a slot, first come first served.
type List[T any] struct {
	pool  *Pool[T]
	queue *Queue[T]

	pushes [][]Item[T] // kept as they came, since one growing slice would copy each job several times
	length int
	pauses int
	closed bool
}

// NewList adds a list, which is served after the queue's earlier ones. The last is for fetched jobs.
func (q *Queue[T]) NewList() *List[T] {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	l := &List[T]{pool: q.pool, queue: q}
	q.lists = append(q.lists, l)
	return l
}

// Push adds jobs in place of so many expected ones, unless the list has closed.
// The slice is then the list's.
func (l *List[T]) Push(items []Item[T], expected int) (accepted bool) {
	bytes := 0
	for i := range items {
		bytes += items[i].Bytes
	}
	p, q := l.pool, l.queue
	p.mu.Lock()
	defer p.mu.Unlock()
	p.chargeSlotTime()
	q.expected -= expected
	if l.closed {
		return false
	}
	if slices.ContainsFunc(p.loans, func(lent *loan[T]) bool { return lent.list != l }) {
		p.recall() // these jobs may outrank those
	}
	l.length += len(items)
	q.budget.Add(bytes)
	if len(items) > 0 {
		l.pushes = append(l.pushes, items)
	}
	if expected > 0 {
		q.noteSupplied()
	}
	if bytes > 0 { // quick to rise and slow to fall, because too high a guess costs only a fetch
		q.jobBytes = max(bytes/len(items), q.jobBytes*3/4)
	}
	if p.busy+l.length < p.slots { // jobs that needed no slot are throughput too
		q.finished += max(expected-len(items), 0)
	}
	for range min(len(items), p.slots-p.busy, q.rank.MaxSlots-q.running) {
		p.changed.Signal()
	}
	return true
}

// TakeOldest removes up to most jobs that have waited since before a time.
func (l *List[T]) TakeOldest(before time.Time, most int) []Item[T] {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	var taken []Item[T]
	for len(taken) < most && l.length > 0 && l.pushes[0][0].Since.Before(before) {
		taken = append(taken, l.pop())
	}
	return taken
}

// Close takes no more jobs, and returns those that have not started.
func (l *List[T]) Close() []Item[T] {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.recall()
	l.closed = true
	var taken []Item[T]
	for l.length > 0 {
		taken = append(taken, l.pop())
	}
	return taken
}

// Pause starts none of the list's jobs until resume is called.
func (l *List[T]) Pause() (resume func()) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.recall()
	l.pauses++
	return l.pool.undo(func() { l.pauses-- })
}

// Reserve pauses all other lists of the pool until release is called. It returns nil if
// the pool is reserved, or some job has run for so long that it is unlikely to empty soon.
func (l *List[T]) Reserve(longestRun time.Duration) (release func()) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reservedFor != nil || slices.ContainsFunc(p.queues, func(q *Queue[T]) bool { return q.oldest >= longestRun }) {
		return nil
	}
	p.recall()
	p.reservedFor = l
	return p.undo(func() { p.reservedFor = nil })
}

func (l *List[T]) paused() bool {
	p := l.pool
	return l.pauses > 0 || p.pauses > 0 || (p.reservedFor != nil && p.reservedFor != l)
}

// Len returns how many jobs wait in the list.
func (l *List[T]) Len() int {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.length
}

func (l *List[T]) pop() Item[T] {
	head := l.cut(1)
	item := head[0]
	head[0] = Item[T]{}
	l.queue.budget.Add(-item.Bytes)
	return item
}

// cut removes up to most of the oldest jobs, which came in one push. They are still counted in the budget.
func (l *List[T]) cut(most int) []Item[T] {
	first := l.pushes[0]
	count := min(most, len(first))
	if l.pushes[0] = first[count:]; count == len(first) {
		l.pushes[0] = nil
		l.pushes = l.pushes[1:]
	}
	l.length -= count
	return first[:count]
}
