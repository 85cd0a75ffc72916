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
	want     int // the size of the slot's next portion

	// These change under the pool's lock, and lent only on the slot's goroutine.
	list  *List[T] // nil unless jobs are on loan
	lent  []Item[T]
	taken atomic.Int32 // of lent; from its length on, none is left
}

// Next returns a job that the slot must now deal with, or false if none is left. The slot may stop asking after any job.
func (p *Portion[T]) Next() (job T, found bool) {
	if p.hasFirst {
		job, p.first, p.hasFirst = p.first, job, false
		return job, true
	}
	if len(p.lent) == 0 {
		return job, false
	}
	i := int(p.taken.Add(1)) - 1
	if i >= len(p.lent) {
		return job, false
	}
	job, p.lent[i].Job = p.lent[i].Job, job
	return job, true
}

// fill takes the list's oldest jobs. It leaves at least one for each free slot, and needs the pool's lock.
func (p *Portion[T]) fill(l *List[T]) {
	pool := l.pool
	p.first, p.hasFirst, p.lent = l.pop().Job, true, nil
	count := min(p.want-1, l.length-(pool.slots-pool.busy))
	if count <= 0 || !pool.kept.until.IsZero() {
		return
	}
	p.list, p.lent = l, l.cut(count)
	p.taken.Store(0)
	l.queue.expected += len(p.lent)
	pool.loans = append(pool.loans, p)
}

// endLoan puts the jobs that have not been taken back at the head of their list. It needs the pool's lock.
func (p *Portion[T]) endLoan() {
	l := p.list
	taken := min(int(p.taken.Swap(int32(len(p.lent)))), len(p.lent))
	bytes := 0
	for i := range taken {
		bytes += p.lent[i].Bytes
	}
	l.queue.budget.Add(-bytes)
	l.queue.expected -= len(p.lent)
	if rest := p.lent[taken:]; len(rest) > 0 {
		l.pushes, l.length = slices.Insert(l.pushes, 0, rest), l.length+len(rest)
	}
	p.list = nil
}

// finish ends the portion, and sizes the next by its result. It needs the pool's lock.
func (p *Portion[T]) finish(result Result) {
	if p.list != nil {
		pool := p.list.pool
		pool.loans = slices.DeleteFunc(pool.loans, func(other *Portion[T]) bool { return other == p })
		p.endLoan()
	}
	p.want = min(2*(1+len(p.lent)), maxPortion)
	if !result.WasQuick {
		p.want = 1
	}
	p.lent = nil
}

// recall ends all loans, the latest first, so that the jobs keep their order. It needs mu.
func (p *Pool[T]) recall() {
	for _, portion := range slices.Backward(p.loans) {
		portion.endLoan()
	}
	p.loans = slices.Delete(p.loans, 0, len(p.loans))
}
