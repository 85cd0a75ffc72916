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
	"github.com/shareq-go/shareq/worker/internal/pool"
)

const (
	runsPerSlab = 8

	// Slots that never block would be preempted in mid-job, and a job that waits
	// behind them all for a processor pins its partition's window.
	runsPerYield = 8

	// maxSpareBytes is the largest buffer that a slot keeps for its next job.
	maxSpareBytes = 2 << 10
)

// slot is the runners' view of one of the pool's slots. A job of a bulk handler has one of its own.
type slot struct {
	member *member     // set if this is such a job's
	parked atomic.Bool // that job has none of the pool's slots now

	mu     sync.Mutex
	runner *Runner
	claim  atomic.Pointer[claim.Claim] // nil unless a handler runs; changed under mu
	run    *handlerRun

	startedAt time.Time
	seenAt    time.Time // when the monitor first saw the run

	// The rest belongs to the slot's goroutine.
	spare   *claim.Claim // memory for the next job that is still unread
	payload wire.Buffer  // and for that claim's key, value and headers
	runs    []handlerRun // allocated together
	started int
}

// work runs one job in a slot.
func (r *Runner) work(index int, job Job) pool.Result {
	if job.call != nil {
		return r.call(job.call)
	}
	s := &r.cfg.Pool.slots[index]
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
		return pool.Result{Finished: 1}
	}
	switch {
	case r.orders.halted(start): // the lists are about to be paused
		c.Step(policy.Event{Kind: policy.NotStarted, Now: start})
	case !r.admit(c, start):
	case k.bulk.Size > 0 && !c.Facts.IsSuspect():
		return r.startMember(c, k, job.claim == nil, start)
	default:
		r.run(s, c, k, job.claim == nil, start)
	}
	return pool.Result{Finished: 1}
}

// run calls a job's handler, and reports the result. justRead means that nobody else has seen the claim.
func (r *Runner) run(s *slot, c *claim.Claim, k *kind, justRead bool, start time.Time) {
	msg := new(c.Message())
	var payload wire.Buffer
	if justRead {
		// The handler may keep its bytes, so the copy is the claim's and can be used again.
		payload, s.payload = s.payload, wire.Buffer{}
		c.Job.Key, c.Job.Value, c.Job.Headers = payload.Copy(msg.Key, msg.Value, msg.Headers)
	} else { // a lease may be reading the claim's
		msg.Key, msg.Value, msg.Headers = wire.Clone(msg.Key, msg.Value, msg.Headers)
	}
	run := s.enter(r, c, start)
	if r.draining.Load() { // read after entering, so that the drain cannot miss the job
		if s.leave() {
			c.Step(policy.Event{Kind: policy.NotStarted, Now: start})
		}
		return
	}
	c.Started(start)
	if c.Facts.Deliveries == 1 { // nothing says when a later delivery became due
		k.metrics.Started(start.Sub(dueSince(c)))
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
		if justRead && c.Reusable() {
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
func (s *slot) enter(r *Runner, c *claim.Claim, start time.Time) *handlerRun {
	if len(s.runs) == 0 {
		s.runs = make([]handlerRun, runsPerSlab)
	}
	run := &s.runs[0]
	run.runSettings, run.slot = r.runs, s
	if s.member != nil {
		run.rare = &runDetails{member: s.member}
	}
	s.runs = s.runs[1:]

	s.mu.Lock()
	defer s.mu.Unlock()
	s.runner, s.run, s.startedAt, s.seenAt = r, run, start, time.Time{}
	s.claim.Store(c)
	return run
}

// leave takes the claim back, unless a drain has taken it meanwhile.
func (s *slot) leave() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.claim.Swap(nil) != nil
}

// eachRunning visits the queue's running jobs, none of which can leave its slot meanwhile.
func (r *Runner) eachRunning(visit func(*slot, *claim.Claim)) {
	look := func(s *slot) {
		if s.claim.Load() == nil {
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if c := s.claim.Load(); c != nil && s.runner == r {
			visit(s, c)
		}
	}
	for i := range r.cfg.Pool.slots {
		look(&r.cfg.Pool.slots[i])
	}
	for _, m := range r.bulks.allMembers() {
		look(&m.slot)
	}
}

// dueSince returns from when a job has waited only for a worker. No more workers would shorten a wait at a gate.
func dueSince(c *claim.Claim) time.Time {
	since := c.Job.EnqueuedAt
	if c.Facts.HasPermits {
		since = c.WrittenAt
	} else if !c.Job.ReadyAt.IsZero() {
		since = c.Job.ReadyAt
	}
	if c.Job.Due.After(since) {
		return c.Job.Due
	}
	return since
}
