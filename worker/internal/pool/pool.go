package pool

import (
	"sync"
	"time"
)

// Pool runs the jobs of its queues in a fixed number of slots, each refilled as it frees.
type Pool[T any] struct {
	slots   int
	budget  *Budget
	serving sync.WaitGroup

	mu          sync.Mutex
	changed     sync.Cond
	queues      []*Queue[T] // by priority, the highest first
	busy        int
	prefetch    int // of all queues
	chargedAt   time.Time
	pauses      int
	reservedFor *List[T] // if set, no other list starts a job
	kept        keptSlot
	loans       []*loan[T] // the oldest first
	closed      bool
}

// New returns a pool that has no goroutines until it is started.
func New[T any](slots int, budget *Budget) *Pool[T] {
	p := &Pool[T]{slots: slots, budget: budget}
	p.changed.L = &p.mu
	return p
}

// Busy returns how many slots run a job.
func (p *Pool[T]) Busy() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.busy
}

// Start starts the slots.
func (p *Pool[T]) Start() {
	for slot := range p.slots {
		p.serving.Go(func() { p.serve(slot, nil, new(Portion[T])) })
	}
}

// Close ends the slots. It waits for them unless a job is still running.
func (p *Pool[T]) Close() {
	p.mu.Lock()
	p.closed = true
	idle := p.busy == 0
	p.changed.Broadcast()
	p.mu.Unlock()
	if idle {
		p.serving.Wait()
	}
}

// Pause starts and fetches no job of any queue until resume is called.
func (p *Pool[T]) Pause() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recall()
	p.pauses++
	return p.undo(func() { p.pauses-- })
}

// undo returns a function that makes a change once, after which more jobs may start.
func (p *Pool[T]) undo(change func()) func() {
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.chargeSlotTime()
		change()
		p.wake()
	})
}

// wake has a slot look for a job, and the queues that were refused ask again.
func (p *Pool[T]) wake() {
	if p.hasStartable() {
		p.changed.Signal() // which wakes the next in turn
	}
	p.offerRoom(nil)
}

// serve runs one portion after another. from is the queue of the one that the slot ran last.
func (p *Pool[T]) serve(slot int, from *Queue[T], jobs *Portion[T]) {
	defer func() {
		if from != nil { // a job called runtime.Goexit, which takes this goroutine along
			p.serving.Go(func() { p.serve(slot, from, jobs) })
		}
	}()
	var result Result
	for {
		if from = p.next(from, result, jobs); from == nil {
			return
		}
		result = from.run(slot, jobs)
	}
}

// next frees the slot of its last portion and waits for another. It returns no queue once the pool has closed.
func (p *Pool[T]) next(last *Queue[T], result Result, jobs *Portion[T]) (from *Queue[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queues) > 1 && time.Since(p.chargedAt) >= chargeEvery {
		p.chargeSlotTime()
	}
	if last != nil {
		p.busy--
		last.running--
		last.finished += result.Finished
		if last.wanted = result.Wanted; result.WasLong {
			last.long++
		}
		jobs.finish(result)
	}
	list := p.chooseOrRecall()
	if list == nil {
		p.offerRoom(last)
		last = nil
	}
	for list == nil {
		if p.closed {
			return nil
		}
		p.changed.Wait()
		p.chargeSlotTime()
		list = p.chooseOrRecall()
	}
	list.queue.running++
	p.busy++
	jobs.fill(list)
	if p.busy < p.slots && (len(p.loans) > 0 || p.hasStartable()) {
		p.changed.Signal()
	}
	if last != nil {
		p.offerRoom(last)
	}
	return list.queue
}

func (p *Pool[T]) chooseOrRecall() *List[T] {
	list := p.choose()
	if list == nil && len(p.loans) > 0 {
		p.recall()
		return p.choose()
	}
	return list
}

func (p *Pool[T]) hasStartable() bool {
	for _, q := range p.queues {
		if q.firstStartable() != nil {
			return true
		}
	}
	return false
}
