package slots

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/worker/internal/bulk"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

// member is a job of a bulk handler. It has a slot on its way in, none while it gathers,
// and shares its call's on its way out. It is a [bulk.Member].
//
// Middleware waits for the job's result, so a job that has any needs a goroutine. A direct job has none:
// the slot of its call ends it.
type member struct {
	slot     slot
	executor *Executor
	attempt  attempt
	index    int // among the members

	// Of a direct job, from Join until it is in its group.
	bulk *runctx.Bulk
	job  runctx.TypedJob
}

// waitingMember is a member that has a goroutine.
type waitingMember struct {
	*member
	joined atomic.Bool
	err    error    // the result of its call
	parks  chan int // has the number of jobs that its group wants
	ended  chan struct{}
}

// startMember starts a job, and returns once that has no more use for the slot.
func (x *Executor) startMember(a *attempt) pool.Result {
	if a.kind.Direct {
		return x.startDirectMember(a)
	}
	m := &waitingMember{member: x.members.add(x), parks: make(chan int, 1), ended: make(chan struct{})}
	m.slot.member, m.attempt = m, *a
	go func() {
		defer m.end()
		x.run(&m.slot, &m.attempt)
	}()
	return m.awaitPark()
}

func (x *Executor) startDirectMember(a *attempt) (result pool.Result) {
	m := x.members.add(x)
	m.slot.member, m.attempt = m, *a
	if !x.begin(&m.slot, &m.attempt) {
		x.members.recycle(m)
		return pool.Result{Finished: 1}
	}
	var res policy.Result
	defer func() { // the codec may call runtime.Goexit
		e := bulk.Entry{Member: m, Context: m.attempt.run, Job: m.job}
		if m.job = nil; e.Job == nil {
			m.end(&res)
			result.Finished = 1
			return
		}
		m.slot.parked.Store(true)
		result.Wanted, _ = x.gatherer.Add(m.bulk, e)
	}()
	x.handle(&m.attempt, &res, func() error { return x.call(&m.attempt) })
	return result
}

// Join implements [runctx.Member], and returns at once.
func (m *member) Join(_ context.Context, handler *runctx.Bulk, job runctx.TypedJob) error {
	m.bulk, m.job = handler, job
	return nil
}

func (m *member) Deadline() time.Time { return m.attempt.deadline }
func (m *member) Gathered(int)        {}
func (m *member) Lead()               { m.slot.parked.Store(false) }
func (m *member) AwaitExit()          {}

func (m *member) Withdraw() bool {
	cause := m.attempt.run.Interruption()
	if cause != nil {
		go m.fail(cause)
	}
	return cause != nil
}

func (m *member) LeaveOut(now time.Time) bool { return m.interruptUnlessStartable(now) && m.Withdraw() }

// interruptUnlessStartable reports whether the job may no longer start.
func (m *member) interruptUnlessStartable(now time.Time) bool {
	a, orders := &m.attempt, m.executor.cfg.Orders
	paused := false
	if a.claim != nil || a.orders != orders.Version() {
		// The run has ended if its middleware has left the handler behind on another goroutine.
		_ = a.run.withClaim(func(c *claim.Claim) { _, paused = orders.Check(&c.Job) })
	}
	switch {
	case !a.deadline.IsZero() && !now.Before(a.deadline):
		a.run.interrupt(policy.ErrExpired)
	case paused || orders.Halted(now):
		a.run.interrupt(policy.ErrPaused)
	default:
		return false
	}
	return true
}

func (m *member) Finish(err error, ending *sync.WaitGroup) {
	if err == nil {
		m.end(&policy.Result{})
	} else {
		ending.Go(func() { m.fail(err) })
	}
}

// fail runs user code that may call runtime.Goexit, so it needs a goroutine of its own.
func (m *member) fail(err error) {
	var res policy.Result
	defer m.end(&res)
	m.executor.handle(&m.attempt, &res, func() error { return err })
}

func (m *member) end(res *policy.Result) {
	m.executor.finish(&m.slot, &m.attempt, res)
	m.executor.members.recycle(m)
}

// Join implements [runctx.Member], and returns the job's result.
func (m *waitingMember) Join(ctx context.Context, handler *runctx.Bulk, job runctx.TypedJob) error {
	if m.joined.Swap(true) { // from another goroutine of the job's middleware
		return handler.CallAlone(ctx, job)
	}
	defer m.joined.Store(false)
	m.slot.parked.Store(true)
	_, g := m.executor.gatherer.Add(handler, bulk.Entry{Member: m, Context: ctx, Job: job})
	select {
	case <-g.Done():
	case <-ctx.Done():
		if m.executor.gatherer.Leave(g, m) {
			return context.Cause(ctx)
		}
		<-g.Done()
	}
	return m.err
}

// end lets the member be used again, unless a goroutine that the job's middleware has left behind is in a group.
func (m *waitingMember) end() {
	if m.joined.Swap(true) {
		m.executor.members.remove(m.member)
	} else {
		m.executor.members.recycle(m.member)
	}
	close(m.ended)
}

func (m *waitingMember) Gathered(wanted int) {
	select {
	case m.parks <- wanted:
	default: // it has left a group before, and nobody is waiting
	}
}

// Withdraw leaves that to Join, which sees the job's context end.
func (m *waitingMember) Withdraw() bool { return false }

func (m *waitingMember) LeaveOut(now time.Time) bool {
	isLeftOut := m.interruptUnlessStartable(now)
	m.err = m.attempt.run.Interruption()
	return isLeftOut
}

func (m *waitingMember) Finish(err error, _ *sync.WaitGroup) { m.err = err }
func (m *waitingMember) AwaitExit()                          { m.awaitPark() }

func (m *waitingMember) awaitPark() pool.Result {
	select {
	case wanted := <-m.parks:
		return pool.Result{Wanted: wanted}
	case <-m.ended:
		return pool.Result{Finished: 1}
	}
}
