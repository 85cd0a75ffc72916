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

// Slots that never block would be preempted in mid-job, and a job that waits
// behind them all for a processor pins its partition's window.
const runsPerYield = 8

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
	spare   spare
	started int
}

// attempt is one run of a job in a slot.
type attempt struct {
	claim    *claim.Claim
	kind     *kind
	start    time.Time
	justRead bool // nobody else has seen the claim
	run      *handlerRun
	payload  wire.Buffer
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
		c = s.spare.takeClaim()
		k = r.read(c, &job.record)
	}

	start := time.Now()
	if owned, _ := c.Owned(start); !owned {
		c.Step(policy.Event{Kind: policy.Lost, Now: start})
		return pool.Result{Finished: 1}
	}
	a := attempt{claim: c, kind: k, start: start, justRead: job.claim == nil}
	switch {
	case r.orders.halted(start): // the lists are about to be paused
		c.Step(policy.Event{Kind: policy.NotStarted, Now: start})
	case !r.admit(c, start):
	case k.bulk.Size > 0 && !c.Facts.IsSuspect():
		return r.startMember(s, a)
	default:
		r.run(s, &a)
	}
	return pool.Result{Finished: 1}
}

// run calls a job's handler, and reports the result.
func (r *Runner) run(s *slot, a *attempt) {
	msg := r.begin(s, a)
	if msg == nil {
		return
	}
	var res policy.Result
	defer r.finish(s, a, &res) // the handler may call runtime.Goexit
	r.handle(a, &res, func() error { return r.cfg.Mux.Handle(a.run, msg) })
}

// begin returns the message for the handler, or nil if the job has been passed on instead.
func (r *Runner) begin(s *slot, a *attempt) *shareq.Message {
	c := a.claim
	msg := s.spare.messageFor(a)
	a.run = s.enter(r, c, a.start)
	if r.draining.Load() { // read after entering, so that the drain cannot miss the job
		if s.leave() {
			c.Step(policy.Event{Kind: policy.NotStarted, Now: a.start})
		}
		s.spare.forgetMessage()
		return nil
	}
	c.Started(a.start)
	if c.Facts.Deliveries == 1 { // nothing says when a later delivery became due
		a.kind.metrics.Started(a.start.Sub(dueSince(c)))
	}
	return msg
}

// finish reports how an attempt has ended.
func (r *Runner) finish(s *slot, a *attempt, res *policy.Result) {
	c := a.claim
	res.Interrupted = a.run.end()
	end := time.Now()
	if res.Interrupted == nil && res.Outcome != shareq.Succeeded {
		if owned, _ := c.Owned(end); !owned {
			res.Interrupted = shareq.ErrLockLost
		}
	}
	a.kind.metrics.Ran(res.Outcome, res.Interrupted != nil, end.Sub(a.start))
	s.spare.forgetMessage()
	if !s.leave() {
		return
	}
	if res.Outcome == shareq.Failed && res.Interrupted == nil {
		runctx.ReportFailure(r.runs.values, &c.Job.Job, res.Message)
	}
	c.Step(policy.Event{Kind: policy.Returned, Now: end, Result: *res})
	s.spare.takeBack(a)
}

// enter shows a job to the monitor, and returns its handler's context.
func (s *slot) enter(r *Runner, c *claim.Claim, start time.Time) *handlerRun {
	run := s.spare.takeRun()
	run.runSettings, run.slot = r.runs, s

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
