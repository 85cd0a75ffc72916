// Package slots runs handlers: in the pool's slots or, for a job of a bulk handler that has middleware, on a goroutine
// of its own. It accepts a plain job that succeeds, and reports any other end to the job's claim.
// Others reach a running job only under its slot's lock.
package slots

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/bulk"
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

// quickJob is the longest that a job may take if its slot is to go on to another without asking the pool.
const quickJob = 50 * time.Microsecond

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

// Work runs a portion's jobs in a slot, up to the first that is not quick. The end of one is the start of the next.
func (x *Executor) Work(index int, jobs *pool.Portion[intake.Job]) (total pool.Result) {
	s := &x.cfg.Slots.all[index]
	defer s.rest()
	start := time.Now()
	for job, found := jobs.Next(); found; job, found = jobs.Next() {
		if job.Call != nil { // calls have a list of their own, so no job came before it
			return job.Call()
		}
		s.started++
		a := attempt{start: start, claim: job.Claim, record: job.Record}
		if total.WasQuick {
			a.counts = &s.counts
		}
		result := x.work(s, &a)
		end := a.plainEnd
		if end.IsZero() {
			end = time.Now()
		}
		took := end.Sub(start)
		result.Finished += total.Finished
		result.WasQuick, result.WasLong = took <= quickJob, took >= intake.PassOnAfter && !a.gathers
		total, start = result, end
		if !total.WasQuick {
			break
		}
	}
	return total
}

func (x *Executor) work(s *slot, a *attempt) pool.Result {
	defer s.spare.forgetMessage()
	if a.claim == nil {
		x.read(s, a)
	}
	if a.claim != nil && !x.admit(s, a) {
		return pool.Result{Finished: 1}
	}
	if a.gathers {
		return x.startMember(a)
	}
	x.run(s, a)
	return pool.Result{Finished: 1}
}

// run calls a job's handler, and reports the result.
func (x *Executor) run(s *slot, a *attempt) {
	if !x.begin(s, a) {
		return
	}
	var res policy.Result
	defer x.finish(s, a, &res) // the handler may call runtime.Goexit
	x.handle(a, &res, func() error { return x.call(a) })
}

// call opens a sealed job before any of the user's code sees it.
func (x *Executor) call(a *attempt) (err error) {
	msg := a.message
	if a.seal != nil {
		a.run.sealed, msg.Value, err = x.cfg.Opener.Open(a.run, a.seal, msg.Value)
		msg.Headers = wire.Opened(msg.Headers)
	}
	if err == nil {
		return x.cfg.Mux.Handle(a.run, msg)
	}
	a.run.slot.lockedClaim().NotCalled()
	if errors.Is(err, policy.ErrErased) {
		a.run.interrupt(err)
	}
	return err
}

// begin reports false if the job has been passed on instead.
func (x *Executor) begin(s *slot, a *attempt) bool {
	a.run = s.enter(x, a)
	if x.draining.Load() { // read after entering, so that the drain cannot miss the job
		if c, isOwn := s.leave(false); isOwn {
			c.Step(policy.Event{Kind: policy.NotStarted, Now: a.start})
		}
		return false
	}
	if a.claim != nil {
		a.claim.Started(a.start)
	}
	if !a.dueAt.IsZero() {
		a.counts.Started(a.kind.Metrics, a.start.Sub(a.dueAt))
	}
	if a.gathers { // it ends in another slot
		a.counts = nil
	}
	return true
}

// finish reports how an attempt has ended.
func (x *Executor) finish(s *slot, a *attempt, res *policy.Result) {
	res.Interrupted = a.run.end()
	end := time.Now()
	ran := end.Sub(a.start)
	c, isOwn := s.leave(res.Outcome == shareq.Succeeded)
	if c == nil {
		a.plainEnd = end
		a.counts.Succeeded(a.kind.Metrics, ran)
		a.record.Settle(share.Accept)
		return
	}

	if res.Interrupted == nil && res.Outcome != shareq.Succeeded {
		if owned, _ := c.Owned(end); !owned {
			res.Interrupted = shareq.ErrLockLost
		}
	}
	if a.kind.Metrics.Ran(res.Outcome, res.Interrupted != nil, ran); !isOwn {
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
}
