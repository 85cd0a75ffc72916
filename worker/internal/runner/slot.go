package runner

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

const (
	runsPerSlab = 8

	// Slots that never block would be preempted in mid-job, and a job that waits
	// behind them all for a processor pins its partition's window.
	runsPerYield = 8

	// maxSpareBytes is the largest buffer that a slot keeps for its next job.
	maxSpareBytes = 2 << 10
)

// slot is the runner's view of one of the pool's slots.
type slot struct {
	mu     sync.Mutex
	claim  atomic.Pointer[claim.Claim] // nil unless a handler runs; changed under mu
	run    *handlerRun
	seenAt time.Time // when the monitor first saw the run

	// The rest belongs to the slot's goroutine.
	spare   *claim.Claim // memory for the next job that is still unread
	payload wire.Buffer  // and for that claim's key, value and headers
	runs    []handlerRun // allocated together
	started int
}

// work runs one job in a slot.
func (r *Runner) work(index int, job Job) {
	s := &r.slots[index]
	s.started++
	if s.started%runsPerYield == 0 {
		defer runtime.Gosched()
	}
	c := job.claim
	var k *kind
	if c != nil {
		k = r.kinds.find(c.Job.Kind)
	} else {
		c, s.spare = s.spare, nil
		if c == nil {
			c = new(claim.Claim)
		}
		k = r.read(c, &job.record)
	}

	start := time.Now()
	if owned, _ := c.Owned(start); !owned {
		c.Step(policy.Event{Kind: policy.Lost, Now: start})
		return
	}
	if !r.admit(c, start) {
		return
	}
	msg := new(c.Message())
	var payload wire.Buffer
	if job.claim == nil {
		// The handler may keep its bytes, so the copy is the claim's and can be used again.
		payload, s.payload = s.payload, wire.Buffer{}
		c.Job.Key, c.Job.Value, c.Job.Headers = payload.Copy(msg.Key, msg.Value, msg.Headers)
	} else { // a lease may be reading the claim's
		msg.Key, msg.Value, msg.Headers = wire.Clone(msg.Key, msg.Value, msg.Headers)
	}
	run := s.enter(c, r.runs)
	if r.draining.Load() { // read after entering, so that the drain cannot miss the job
		if s.leave() {
			c.Step(policy.Event{Kind: policy.NotStarted, Now: start})
		}
		return
	}
	if c.Facts.Deliveries == 1 { // nothing says when a later delivery became due
		k.metrics.Started(start.Sub(later(c.Job.EnqueuedAt, c.Job.Due)))
	}

	var res policy.Result
	defer func() { // the handler may call runtime.Goexit
		res.Interrupted = run.end()
		end := time.Now()
		if res.Interrupted == nil && res.Outcome != shareq.Succeeded {
			if owned, _ := c.Owned(end); !owned {
				res.Interrupted = shareq.ErrLockLost
			}
		}
		k.metrics.Ran(res.Outcome, res.Interrupted != nil, end.Sub(start))
		if !s.leave() {
			return
		}
		if res.Outcome == shareq.Failed && res.Interrupted == nil {
			runctx.ReportFailure(r.runs.values, &c.Job.Job, res.Message)
		}
		c.Step(policy.Event{Kind: policy.Returned, Now: end, Result: res})
		if job.claim == nil && c.Reusable() {
			*c = claim.Claim{}
			s.spare = c
			if payload.Size() <= maxSpareBytes {
				s.payload = payload
			}
		}
	}()
	r.handle(run, msg, c, k, &res)
}

// enter shows a job to the monitor, and returns its handler's context.
func (s *slot) enter(c *claim.Claim, settings *runSettings) *handlerRun {
	if len(s.runs) == 0 {
		s.runs = make([]handlerRun, runsPerSlab)
	}
	run := &s.runs[0]
	run.runSettings = settings
	s.runs = s.runs[1:]

	s.mu.Lock()
	defer s.mu.Unlock()
	s.run, s.seenAt = run, time.Time{}
	s.claim.Store(c)
	return run
}

// leave takes the claim back, unless a drain has taken it meanwhile.
func (s *slot) leave() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.claim.Swap(nil) != nil
}

// eachRunning visits the running jobs, none of which can leave its slot meanwhile.
func (r *Runner) eachRunning(visit func(*slot, *claim.Claim)) {
	for i := range r.slots {
		s := &r.slots[i]
		if s.claim.Load() == nil {
			continue
		}
		s.mu.Lock()
		if c := s.claim.Load(); c != nil {
			visit(s, c)
		}
		s.mu.Unlock()
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
