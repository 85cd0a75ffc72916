package worker

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/share"
)

// waiting is a place in the pool's queue. Most records wait unread: a slot reads them
// into memory of its own, so that thousands fetched ahead add little garbage.
type waiting struct {
	record *share.Record
	job    *job // nil while the record is unread
	size   int
	since  time.Time
}

func newWaiting(r *share.Record) waiting {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return waiting{record: r, size: size}
}

// pool is the slots and the jobs that wait for one.
type pool struct {
	onRoom func() // called without the lock when the demand has grown

	mu      sync.Mutex
	changed sync.Cond
	load
	queue    []waiting
	running  []*job // by slot
	finished int    // since the last measure
	recent   float64
	pauses   int
	reserved bool // for a job that must run alone
	closed   bool
}

func newPool(slots int) *pool {
	p := &pool{load: load{slots: slots}, running: make([]*job, slots)}
	p.changed.L = &p.mu
	return p
}

func (p *pool) demand() share.Demand {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.reserved || p.pauses > 0 {
		return share.Demand{}
	}
	return p.load.demand()
}

// push queues jobs, unless the pool has closed. elsewhere is how many others came
// with them and needed no slot, which is throughput too.
func (p *pool) push(jobs []waiting, elsewhere int, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	if p.busy+p.queued+len(jobs) < p.slots {
		p.finished += elsewhere
	}
	for i := range jobs {
		jobs[i].since = now
		p.queuedBytes += jobs[i].size
	}
	p.queue = append(p.queue, jobs...)
	p.queued = len(p.queue)
	for range min(len(jobs), p.slots-p.busy) {
		p.changed.Signal()
	}
	return true
}

// next waits for a job for the slot. It returns nil once the pool has closed.
// It calls enter under the lock, so that nobody sees a job half read.
func (p *pool) next(slot int, enter func(waiting) *job) *job {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed {
		i := 0
		if p.reserved {
			i = slices.IndexFunc(p.queue, func(q waiting) bool { return q.job != nil && q.job.Suspicion >= alone })
		}
		if p.pauses > 0 || i < 0 || len(p.queue) == 0 {
			p.changed.Wait()
			continue
		}
		next := p.queue[i]
		copy(p.queue[1:], p.queue[:i])
		p.queue[0] = waiting{}
		p.queue, p.queued, p.queuedBytes = p.queue[1:], p.queued-1, p.queuedBytes-next.size
		p.running[slot] = enter(next)
		p.busy++
		return p.running[slot]
	}
	return nil
}

// free empties a slot, unless its job was abandoned meanwhile. It calls handOver
// under the lock, so that a drain finds the job either here or there.
func (p *pool) free(slot int, handOver func()) {
	p.mu.Lock()
	if p.running[slot] != nil {
		handOver()
		p.running[slot] = nil
	}
	p.busy--
	p.finished++
	wanted := p.load.demand().Records > 0
	p.mu.Unlock()
	if wanted {
		p.onRoom()
	}
}

// takeQueued removes up to most jobs that were queued at or before a time. A paused
// pool keeps them: it is waiting for a write, and passing them on would add many more.
func (p *pool) takeQueued(by time.Time, most int) []waiting {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pauses > 0 && !p.closed {
		return nil
	}
	n := 0
	for ; n < min(len(p.queue), most) && !p.queue[n].since.After(by); n++ {
		p.queuedBytes -= p.queue[n].size
	}
	taken := slices.Clone(p.queue[:n])
	clear(p.queue[:n])
	p.queue, p.queued = p.queue[n:], p.queued-n
	return taken
}

// eachRunning visits the running jobs, none of which can leave its slot meanwhile.
func (p *pool) eachRunning(visit func(*job)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, j := range p.running {
		if j != nil {
			visit(j)
		}
	}
}

// abandon takes the running jobs from their slots, whose handlers go on.
func (p *pool) abandon() []*job {
	p.mu.Lock()
	defer p.mu.Unlock()
	jobs := slices.DeleteFunc(slices.Clone(p.running), func(j *job) bool { return j == nil })
	clear(p.running)
	return jobs
}

// measure renews the prefetch, and reports whether the pool could start nothing
// in the time that has passed.
func (p *pool) measure(elapsed, roundTrip time.Duration) (_ load, full bool) {
	horizon := min(max(roundTripsAhead*roundTrip, minHorizon), maxHorizon)
	p.mu.Lock()
	defer p.mu.Unlock()
	full = p.finished == 0 && p.busy == p.slots || p.reserved
	p.recent = p.recent*math.Exp(-float64(elapsed)/float64(horizon)) + float64(p.finished)
	p.prefetch, p.finished = min(int(p.recent), maxPrefetch), 0
	return p.load, full
}

func (p *pool) snapshot() load {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.load
}

// pause starts and fetches no job until the function that it returns is called.
func (p *pool) pause() (resume func()) {
	p.update(func() { p.pauses++ })
	return sync.OnceFunc(func() {
		p.update(func() { p.pauses-- })
		p.onRoom()
	})
}

// reserve keeps the pool for a job that must run alone, or gives it back.
func (p *pool) reserve(reserved bool) {
	p.update(func() { p.reserved = reserved })
	p.onRoom()
}

// close starts no more jobs and takes no more.
func (p *pool) close() { p.update(func() { p.closed = true }) }

func (p *pool) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if change(); p.pauses == 0 || p.closed {
		p.changed.Broadcast()
	}
}
