package pool

import "sync"

// Pool runs the jobs of its lists in a fixed number of slots, each refilled as it frees.
type Pool[T any] struct {
	budget  *Budget
	serving sync.WaitGroup

	mu       sync.Mutex
	changed  sync.Cond
	lists    []*List[T]
	load     Load
	finished int // since the last measure
	recent   float64
	closed   bool
}

// New returns a pool that has no goroutines until it is started.
func New[T any](slots int, budget *Budget) *Pool[T] {
	p := &Pool[T]{budget: budget, load: Load{Slots: slots}}
	p.changed.L = &p.mu
	return p
}

// Budget returns the budget in which the lists count their jobs.
func (p *Pool[T]) Budget() *Budget { return p.budget }

// Start starts the slots.
func (p *Pool[T]) Start() {
	for slot := range p.Load().Slots {
		p.serving.Go(func() { p.serve(slot, nil) })
	}
}

// Close ends the slots. It waits for them unless a job is still running.
func (p *Pool[T]) Close() {
	p.mu.Lock()
	p.closed = true
	idle := p.load.Busy == 0
	p.changed.Broadcast()
	p.mu.Unlock()
	if idle {
		p.serving.Wait()
	}
}

// serve runs one job after another. from is the list of the job that the slot ran last.
func (p *Pool[T]) serve(slot int, from *List[T]) {
	defer func() {
		if from != nil { // the job called runtime.Goexit, which takes this goroutine along
			p.serving.Go(func() { p.serve(slot, from) })
		}
	}()
	for {
		var job T
		if from, job = p.next(from); from == nil {
			return
		}
		from.run(slot, job)
	}
}

// next frees the slot of its last job and waits for another. It returns no list once the pool has closed.
func (p *Pool[T]) next(last *List[T]) (from *List[T], job T) {
	p.mu.Lock()
	if last != nil {
		last.running--
		p.load.Busy--
		p.finished++
	}
	from = p.firstStartable()
	hasRoom := last != nil && p.load.Demand(p.budget.Free()) > 0
	if from == nil {
		if hasRoom { // said before the wait, and without the lock
			p.mu.Unlock()
			last.onRoom()
			p.mu.Lock()
		}
		hasRoom = false
		for from = p.firstStartable(); from == nil && !p.closed; from = p.firstStartable() {
			p.changed.Wait()
		}
	}
	if from != nil {
		job = from.pop().Job
		from.running++
		p.load.Busy++
	}
	p.mu.Unlock()
	if hasRoom {
		last.onRoom()
	}
	return from, job
}

func (p *Pool[T]) firstStartable() *List[T] {
	for _, l := range p.lists {
		if l.length > 0 && l.pauses == 0 {
			return l
		}
	}
	return nil
}
