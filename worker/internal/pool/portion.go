package pool

import (
	"slices"
	"sync/atomic"
)

// maxPortion is enough to make the pool's lock cheap for jobs of microseconds: see bench's workload "noop".
const maxPortion = 128

// Portion is the jobs that a slot takes from a list at once. It has one, unless the slot's last jobs were all quick.
//
// Only the first is the slot's for good. The others are lent: the pool recalls those that have not started before
// any slot sleeps, when anything is paused or closed or comes to another list, and at each [Queue.Measure].
// So a job that turns out to be slow holds up none of them.
type Portion[T any] struct {
	first    T
	hasFirst bool
	size     int
	loan     atomic.Pointer[loan[T]] // nil once it has ended, or a slow job would keep all of its push in memory
}

// loan is the jobs of a portion after the first.
type loan[T any] struct {
	to    *Portion[T]
	list  *List[T]
	items []Item[T]
	taken atomic.Int32 // from the number of items on, none is left
}

// Next returns a job that the slot must now deal with, or false if none is left. The slot may stop asking after any job.
func (p *Portion[T]) Next() (job T, found bool) {
	if p.hasFirst {
		job, p.first, p.hasFirst = p.first, job, false
		return job, true
	}
	lent := p.loan.Load()
	if lent == nil {
		return job, false
	}
	i := int(lent.taken.Add(1)) - 1
	if i >= len(lent.items) {
		return job, false
	}
	job, lent.items[i].Job = lent.items[i].Job, job
	return job, true
}

// fill takes the list's oldest jobs, up to twice as many as last time. It leaves at least one for each free slot, and needs the pool's lock.
func (p *Portion[T]) fill(l *List[T]) {
	pool := l.pool
	p.first, p.hasFirst = l.pop().Job, true
	count := min(2*p.size-1, maxPortion-1, l.length-(pool.slots-pool.busy))
	if p.size = 1; count <= 0 || !pool.kept.until.IsZero() {
		return
	}
	lent := &loan[T]{to: p, list: l, items: l.cut(count)}
	p.size += len(lent.items)
	l.queue.expected += len(lent.items)
	pool.loans = append(pool.loans, lent)
	p.loan.Store(lent)
}

// finish ends the portion. It needs the pool's lock.
func (p *Portion[T]) finish(result Result) {
	if lent := p.loan.Load(); lent != nil {
		pool := lent.list.pool
		pool.loans = slices.DeleteFunc(pool.loans, func(other *loan[T]) bool { return other == lent })
		lent.end()
	}
	if !result.WasQuick {
		p.size = 0
	}
}

// end puts the jobs that have not been taken back at the head of their list. It needs the pool's lock.
func (lent *loan[T]) end() {
	l, count := lent.list, len(lent.items)
	lent.to.loan.Store(nil)
	taken := min(int(lent.taken.Swap(int32(count))), count)
	bytes := 0
	for i := range taken {
		bytes += lent.items[i].Bytes
	}
	l.queue.budget.Add(-bytes)
	l.queue.expected -= count
	if rest := lent.items[taken:]; len(rest) > 0 {
		l.pushes, l.length = slices.Insert(l.pushes, 0, rest), l.length+len(rest)
	}
}

// recall ends all loans, the latest first, so that the jobs keep their order. It needs mu.
func (p *Pool[T]) recall() {
	for _, lent := range slices.Backward(p.loans) {
		lent.end()
	}
	p.loans = slices.Delete(p.loans, 0, len(p.loans))
}
