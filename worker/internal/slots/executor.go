// Package slots runs handlers: in the pool's slots or, for a job of a bulk handler that has middleware, on a goroutine
// of its own. It reports how each run has ended to the job's claim. Others reach a running job only under its slot's lock.
package slots

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/bulk"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/intake"
	"github.com/shareq-go/shareq/worker/internal/kinds"
	"github.com/shareq-go/shareq/worker/internal/metrics"
	"github.com/shareq-go/shareq/worker/internal/orders"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
	"github.com/shareq-go/shareq/worker/internal/usercode"
)

// Slots that never block would be preempted in mid-job, and a job that waits
// behind them all for a processor pins its partition's window.
const runsPerYield = 8

// Config is what an [Executor] needs.
type Config struct {
	Slots   *Slots
	Lists   *intake.Lists
	Orders  *orders.Orders
	Policy  *policy.Policy
	Kinds   kinds.Table
	Mux     *shareq.Mux
	Opener  *usercode.Opener
	Ordered bool // the queue is
	Metrics *metrics.Metrics
	Log     *slog.Logger
	Values  context.Context // handlers get its values
}

// Executor runs the jobs of one queue.
type Executor struct {
	cfg      Config
	runs     *runSettings
	gatherer *bulk.Gatherer
	members  members
	draining atomic.Bool
	stuck    atomic.Int64 // slots whose handlers are long overdue
}

// New returns an executor that runs no job until the pool calls [Executor.Work].
func New(cfg Config) *Executor {
	x := &Executor{cfg: cfg, runs: &runSettings{values: cfg.Values, group: cfg.Policy.Group, ordered: cfg.Ordered}}
	x.runs.unsealed = &sealing.Job{Keys: cfg.Opener.Keys}
	if !cfg.Policy.Timers {
		x.runs.maxSnooze = policy.MaxHold
	}
	x.gatherer = bulk.New(bulk.Config{Submit: cfg.Lists.Call, Called: cfg.Metrics.BulkCalled, Log: cfg.Log})
	x.runs.gatherer = x.gatherer
	return x
}

// attempt is one run of a job in a slot.
type attempt struct {
	claim    *claim.Claim
	kind     *kinds.Kind
	start    time.Time
	ran      time.Duration // once its handler has returned
	justRead bool          // nobody else has seen the claim
	run      *handlerRun
	payload  wire.Buffer

	suspension *steprun.Suspension // set once its handler has returned for one
}

// Work runs one job in a slot.
func (x *Executor) Work(index int, job intake.Job) pool.Result {
	if job.Call != nil {
		return job.Call()
	}
	s := &x.cfg.Slots.all[index]
	s.started++
	if s.started%runsPerYield == 0 {
		defer runtime.Gosched()
	}
	c := job.Claim
	var k *kinds.Kind
	if c != nil {
		k = x.cfg.Kinds.Find(c.Job.Kind)
	} else {
		c = s.spare.takeClaim()
		k = x.cfg.Lists.Read(c, &job.Record)
	}

	start := time.Now()
	if owned, _ := c.Owned(start); !owned {
		c.Step(policy.Event{Kind: policy.Lost, Now: start})
		return pool.Result{Finished: 1}
	}
	a := attempt{claim: c, kind: k, start: start, justRead: job.Claim == nil}
	switch {
	case x.cfg.Orders.Halted(start): // the lists are about to be paused
		c.Step(policy.Event{Kind: policy.NotStarted, Now: start})
	case !x.cfg.Lists.Admit(c, start):
	case k.Bulk.Size > 0 && !c.Facts.IsSuspect() && c.Job.Ticket == nil:
		return x.startMember(s, a)
	default:
		x.run(s, &a)
	}
	return pool.Result{Finished: 1, WasLong: a.ran >= intake.PassOnAfter}
}

// run calls a job's handler, and reports the result.
func (x *Executor) run(s *slot, a *attempt) {
	msg := x.begin(s, a)
	if msg == nil {
		return
	}
	var res policy.Result
	defer x.finish(s, a, &res) // the handler may call runtime.Goexit
	x.handle(a, &res, func() error { return x.call(a, msg) })
}

// call opens a sealed job before any of the user's code sees it.
func (x *Executor) call(a *attempt, msg *shareq.Message) (err error) {
	if a.claim.Job.Sealed {
		a.run.sealed, msg.Value, err = x.cfg.Opener.Open(a.run, a.claim.Job.Seal(), msg.Value)
		msg.Headers = wire.Opened(msg.Headers)
	}
	if err == nil {
		return x.cfg.Mux.Handle(a.run, msg)
	}
	a.claim.NotCalled()
	if errors.Is(err, policy.ErrErased) {
		a.run.interrupt(err)
	}
	return err
}

// begin returns the message for the handler, or nil if the job has been passed on instead.
func (x *Executor) begin(s *slot, a *attempt) *shareq.Message {
	c := a.claim
	msg := s.spare.messageFor(a)
	a.run = s.enter(x, c, a.start)
	if x.draining.Load() { // read after entering, so that the drain cannot miss the job
		if s.leave() {
			c.Step(policy.Event{Kind: policy.NotStarted, Now: a.start})
		}
		s.spare.forgetMessage()
		return nil
	}
	c.Started(a.start)
	if c.Facts.Deliveries == 1 { // nothing says when a later delivery became due
		a.kind.Metrics.Started(a.start.Sub(dueSince(c)))
	}
	return msg
}

// finish reports how an attempt has ended.
func (x *Executor) finish(s *slot, a *attempt, res *policy.Result) {
	c := a.claim
	res.Interrupted = a.run.end()
	end := time.Now()
	a.ran = end.Sub(a.start)
	if res.Interrupted == nil && res.Outcome != shareq.Succeeded {
		if owned, _ := c.Owned(end); !owned {
			res.Interrupted = shareq.ErrLockLost
		}
	}
	a.kind.Metrics.Ran(res.Outcome, res.Interrupted != nil, end.Sub(a.start))
	s.spare.forgetMessage()
	if !s.leave() {
		return
	}
	if res.Outcome == shareq.Failed && res.Interrupted == nil {
		runctx.ReportFailure(x.runs.values, &c.Job.Job, res.Message)
	}
	if a.suspension != nil && res.Interrupted == nil && c.Facts.Home == policy.Acting {
		res.Suspended = true
		c.Suspend(a.suspension.Step)
	}
	res.Message = a.run.Sealing().SealText(res.Message)
	c.Step(policy.Event{Kind: policy.Returned, Now: end, Result: *res})
	s.spare.takeBack(a)
}

// dueSince returns from when a job has waited only for a worker. No more workers would shorten a wait at a gate.
func dueSince(c *claim.Claim) time.Time {
	since := c.Job.EnqueuedAt
	if c.Facts.HasPermits || c.Job.Ticket != nil {
		since = c.WrittenAt
	} else if !c.Job.ReadyAt.IsZero() {
		since = c.Job.ReadyAt
	}
	if c.Job.Due.After(since) {
		return c.Job.Due
	}
	return since
}
