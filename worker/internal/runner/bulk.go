package runner

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

const (
	// gatherGrowth is how many jobs are asked for by each that has gathered. A whole group's
	// worth at once could be slow jobs of another kind, for which there are no slots.
	gatherGrowth = 4

	// quickCall is the longest call after which it pays to fetch the next group ahead.
	quickCall = 100 * time.Millisecond
)

// bulks is the jobs of bulk handlers, from their start to their end.
type bulks struct {
	mu      sync.Mutex
	open    map[*runctx.Bulk]*group // those that take more jobs
	members map[*member]struct{}
}

// member is a job of a bulk handler. It has a slot on its way in through the middleware,
// none while it gathers, and shares its call's on its way out.
type member struct {
	slot   slot
	runner *Runner
	joined atomic.Bool
	parks  chan int // has the number of jobs that its group wants
	ended  chan struct{}
}

// group is the jobs of one call. It takes more until it is full or has its slot.
type group struct {
	bulk               *runctx.Bulk
	entries            []*entry
	wait               *time.Timer
	submitted, started bool
	done               chan struct{}
}

type entry struct {
	ctx    context.Context
	member *member
	job    runctx.TypedJob
	err    error
}

// startMember starts a job on a goroutine of its own, and returns once that has no more use for the slot.
func (r *Runner) startMember(c *claim.Claim, k *kind, justRead bool, start time.Time) pool.Result {
	m := &member{runner: r, parks: make(chan int, 1), ended: make(chan struct{})}
	m.slot.member, m.slot.runs = m, make([]handlerRun, 1)
	all := &r.bulks
	all.mu.Lock()
	all.members[m] = struct{}{}
	all.mu.Unlock()
	go func() {
		defer func() {
			all.mu.Lock()
			delete(all.members, m)
			all.mu.Unlock()
			close(m.ended)
		}()
		r.run(&m.slot, c, k, justRead, start)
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

// Join implements [runctx.Member].
func (m *member) Join(ctx context.Context, bulk *runctx.Bulk, job runctx.TypedJob) error {
	if m.joined.Swap(true) { // from another goroutine of the job's middleware
		return bulk.Call(ctx, []runctx.TypedJob{job})[0]
	}
	defer m.joined.Store(false)
	e := &entry{ctx: ctx, member: m, job: job}
	m.slot.parked.Store(true)
	g := m.runner.gather(bulk, e)
	select {
	case <-g.done:
	case <-ctx.Done():
		if m.runner.bulks.leave(g, e) {
			return context.Cause(ctx)
		}
		<-g.done
	}
	return e.err
}

// gather adds a job to its handler's open group, and frees the job's slot.
func (r *Runner) gather(bulk *runctx.Bulk, e *entry) *group {
	all := &r.bulks
	all.mu.Lock()
	defer all.mu.Unlock()
	g := all.open[bulk]
	if g == nil {
		g = &group{bulk: bulk, done: make(chan struct{})}
		g.wait = time.AfterFunc(bulk.Wait, func() {
			all.mu.Lock()
			defer all.mu.Unlock()
			r.submit(g)
		})
		all.open[bulk] = g
	}
	g.entries = append(g.entries, e)
	missing := bulk.Size - len(g.entries)
	if missing == 0 {
		delete(all.open, bulk)
	}
	if missing == 0 || r.draining.Load() {
		r.submit(g)
	}
	select {
	case e.member.parks <- min(missing, gatherGrowth*len(g.entries)):
	default: // it has left a group before, and nobody was waiting
	}
	return g
}

// submit has a group wait for a slot. It needs the bulks' lock.
func (r *Runner) submit(g *group) {
	if !g.submitted {
		g.submitted = true
		g.wait.Stop()
		r.push(r.callList, []pool.Item[Job]{{Job: Job{call: g}}}, 0)
	}
}

// submitOpenGroups lets the jobs that have gathered finish within a drain.
func (r *Runner) submitOpenGroups() {
	r.bulks.mu.Lock()
	defer r.bulks.mu.Unlock()
	for _, g := range r.bulks.open {
		r.submit(g)
	}
}

// leave takes a job out of its group, unless the call has begun.
func (all *bulks) leave(g *group, e *entry) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !g.started {
		g.entries = slices.DeleteFunc(g.entries, func(other *entry) bool { return other == e })
	}
	return !g.started
}

func (all *bulks) start(g *group) {
	all.mu.Lock()
	defer all.mu.Unlock()
	g.started = true
	if all.open[g.bulk] == g {
		delete(all.open, g.bulk)
	}
}

func (all *bulks) hasMembers() bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(all.members) > 0
}

func (all *bulks) allMembers() []*member {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Keys(all.members))
}

// call runs a bulk handler in a slot, and keeps the slot until the jobs have left their middleware.
func (r *Runner) call(g *group) pool.Result {
	if r.bulks.start(g); len(g.entries) == 0 {
		return pool.Result{}
	}
	start := time.Now()
	r.metrics.BulkCalled(g.bulk.Kind, len(g.entries))
	g.entries[0].member.slot.parked.Store(false) // it stands for the call, should that get stuck
	r.callHandler(g)
	for _, e := range g.entries {
		e.member.awaitPark()
	}
	if time.Since(start) > quickCall {
		return pool.Result{Finished: 1}
	}
	return pool.Result{Finished: len(g.entries)}
}

// callHandler gives each job its error, even if the handler panics or ends its goroutine.
func (r *Runner) callHandler(g *group) {
	ctx, cancel := context.WithCancelCause(runctx.WithoutRun(context.WithoutCancel(g.entries[0].ctx)))
	defer cancel(nil)
	var left atomic.Int64
	left.Store(int64(len(g.entries)))
	jobs := make([]runctx.TypedJob, len(g.entries))
	for i, e := range g.entries {
		jobs[i] = e.job
		context.AfterFunc(e.ctx, func() {
			if left.Add(-1) == 0 {
				cancel(runctx.Cause(e.ctx))
			}
		})
	}

	var errs []error
	defer func() {
		if errs == nil {
			err, stack := notReturned(recover()), string(debug.Stack())
			r.cfg.Log.Error("a bulk handler did not return", "kind", g.bulk.Kind, "jobs", len(jobs), "error", wire.ClipError(err.Error()), "stack", stack)
			errs = slices.Repeat([]error{fmt.Errorf("%w\n%s", err, stack)}, len(jobs))
		}
		for i, e := range g.entries {
			e.err = errs[i]
		}
		close(g.done)
	}()
	errs = g.bulk.Call(ctx, jobs)
}
