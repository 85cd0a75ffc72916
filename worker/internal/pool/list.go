package pool

import (
	"sync"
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
	pool   *Pool[T]
	run    func(slot int, job T)
	onRoom func()

	pushes  [][]Item[T] // kept as they came, since one growing slice would copy each job several times
	length  int
	running int
	pauses  int
	closed  bool
}

// NewList adds a list, which is served after those that were added before it. Slots
// call run with its jobs, and onRoom when the end of one has left a demand.
func (p *Pool[T]) NewList(run func(slot int, job T), onRoom func()) *List[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &List[T]{pool: p, run: run, onRoom: onRoom}
	p.lists = append(p.lists, l)
	return l
}

// Expect counts jobs as ready from when they are fetched, so that they are not asked for twice.
func (l *List[T]) Expect(jobs int) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.load.Ready += jobs
}

// Push adds jobs in place of so many expected ones, unless the list has closed.
// The slice is then the list's.
func (l *List[T]) Push(items []Item[T], expected int) (accepted bool) {
	bytes := 0
	for i := range items {
		bytes += items[i].Bytes
	}
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.load.Ready -= expected
	if l.closed {
		return false
	}
	l.length += len(items)
	p.load.Ready += len(items)
	p.budget.Add(bytes)
	if len(items) > 0 {
		l.pushes = append(l.pushes, items)
		// Quick to rise and slow to fall, because too high a guess costs only a fetch.
		p.load.JobBytes = max(bytes/len(items), p.load.JobBytes*3/4)
	}
	if p.load.Busy+l.length < p.load.Slots { // jobs that needed no slot are throughput too
		p.finished += max(expected-len(items), 0)
	}
	for range min(len(items), p.load.Slots-p.load.Busy) {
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
	l.closed = true
	var taken []Item[T]
	for l.length > 0 {
		taken = append(taken, l.pop())
	}
	return taken
}

// Pause starts none of the list's jobs until resume is called.
func (l *List[T]) Pause() (resume func()) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	l.pauses++
	return sync.OnceFunc(func() {
		p.mu.Lock()
		l.pauses--
		resumed := l.pauses == 0
		if resumed && l.length > 0 {
			p.changed.Broadcast()
		}
		p.mu.Unlock()
		if resumed {
			l.onRoom()
		}
	})
}

// Len returns how many jobs wait in the list.
func (l *List[T]) Len() int {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.length
}

// Running returns how many of the list's jobs are in slots.
func (l *List[T]) Running() int {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.running
}

// Demand returns how many jobs to fetch for the list, and the load that this follows from.
func (l *List[T]) Demand() (int, Load) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.closed || l.pauses > 0 {
		return 0, p.load
	}
	return p.load.Demand(p.budget.Free()), p.load
}

func (l *List[T]) pop() Item[T] {
	first := l.pushes[0]
	item := first[0]
	first[0] = Item[T]{}
	if l.pushes[0] = first[1:]; len(first) == 1 {
		l.pushes[0] = nil
		l.pushes = l.pushes[1:]
	}
	l.length--
	l.pool.load.Ready--
	l.pool.budget.Add(-item.Bytes)
	return item
}
