package runner

import (
	"context"
	"sync/atomic"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

// member is a job of a bulk handler. It has a slot on its way in, none while it gathers,
// and shares its call's on its way out.
//
// Middleware waits for the job's result, so a job that has any needs a goroutine. A direct job has none:
// the slot of its call ends it, and the member is used again.
type member struct {
	slot    slot
	runner  *Runner
	attempt attempt
	index   int // among the bulks' members

	// Of a direct job, from Join until it is in its group.
	bulk *runctx.Bulk
	job  runctx.TypedJob

	// Of a job with a goroutine.
	joined atomic.Bool
	parks  chan int // has the number of jobs that its group wants
	ended  chan struct{}
}

func (r *Runner) newMember() *member {
	m := &member{runner: r}
	m.slot.member = m
	return m
}

// startMember starts a job, and returns once that has no more use for the slot.
func (r *Runner) startMember(s *slot, a attempt) pool.Result {
	if a.kind.direct {
		return r.startDirectMember(s, a)
	}
	m := r.newMember()
	m.attempt, m.parks, m.ended, m.slot.spare.runs = a, make(chan int, 1), make(chan struct{}), make([]handlerRun, 1)
	r.bulks.add(m)
	go func() {
		defer close(m.ended)
		defer r.bulks.remove(m)
		r.run(&m.slot, &m.attempt)
	}()
	return m.awaitPark()
}

func (m *member) awaitPark() pool.Result {
	select {
	case wanted := <-m.parks:
		return pool.Result{Wanted: wanted}
	case <-m.ended:
		return pool.Result{Finished: 1}
	}
}

func (r *Runner) startDirectMember(s *slot, a attempt) (result pool.Result) {
	m := r.bulks.addSpare(r)
	m.attempt = a
	if a.justRead { // the member has the slot's claim now
		s.spare.claim, m.slot.spare.claim = m.slot.spare.claim, nil
	}
	msg := r.begin(&m.slot, &m.attempt)
	if msg == nil {
		r.bulks.recycle(m)
		return pool.Result{Finished: 1}
	}
	var res policy.Result
	defer func() { // the codec may call runtime.Goexit
		m.slot.spare.forgetMessage()
		e := entry{ctx: m.attempt.run, member: m, direct: true, job: m.job}
		if m.job = nil; e.job == nil {
			r.finishDirectMember(m, &res)
			result.Finished = 1
			return
		}
		m.slot.parked.Store(true)
		result.Wanted, _ = r.gather(m.bulk, e)
	}()
	r.handle(&m.attempt, &res, func() error { return r.cfg.Mux.Handle(m.attempt.run, msg) })
	return result
}

// failDirectMember runs user code that may call runtime.Goexit, so it needs a goroutine of its own.
func (r *Runner) failDirectMember(m *member, err error) {
	var res policy.Result
	defer r.finishDirectMember(m, &res)
	r.handle(&m.attempt, &res, func() error { return err })
}

func (r *Runner) finishDirectMember(m *member, res *policy.Result) {
	r.finish(&m.slot, &m.attempt, res)
	r.bulks.recycle(m)
}

// Join implements [runctx.Member]. For a direct job it returns at once.
func (m *member) Join(ctx context.Context, bulk *runctx.Bulk, job runctx.TypedJob) error {
	if m.attempt.kind.direct {
		m.bulk, m.job = bulk, job
		return nil
	}
	if m.joined.Swap(true) { // from another goroutine of the job's middleware
		return bulk.Call(ctx, []runctx.TypedJob{job})[0]
	}
	defer m.joined.Store(false)
	m.slot.parked.Store(true)
	var err error
	e := entry{ctx: ctx, member: m, job: job, err: &err}
	_, g := m.runner.gather(bulk, e)
	select {
	case <-g.done:
	case <-ctx.Done():
		if m.runner.bulks.leave(g, m) {
			return context.Cause(ctx)
		}
		<-g.done
	}
	return err
}
