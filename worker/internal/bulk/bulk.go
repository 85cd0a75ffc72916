// Package bulk gathers the jobs of bulk handlers into groups, and makes each group's call. It has no goroutine:
// a call runs in a slot, and jobs come from theirs.
package bulk

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

const (
	// gatherGrowth is how many jobs are asked for by each that has gathered. A whole group's
	// worth at once could be slow jobs of another kind, for which there are no slots.
	gatherGrowth = 4

	groupRoom = 512 // the entries that a new group has memory for

	// deadlineMargin is how long before its first deadline a group stops waiting for more jobs.
	deadlineMargin = 2 * time.Second
)

// Member is a job that gathers. The first four methods are called under the gatherer's lock.
type Member interface {
	Deadline() time.Time
	// Gathered tells a job that it is in a group, which wants so many more.
	Gathered(wanted int)
	// Withdraw and LeaveOut report whether the job has ended itself, and leaves its group: the first
	// if it has been interrupted, and the second if it may no longer start.
	Withdraw() bool
	LeaveOut(now time.Time) bool

	// Lead has the job stand for its call, should that get stuck.
	Lead()
	// Finish gives the job its result. What may run the user's code is started in ending.
	Finish(err error, ending *sync.WaitGroup)
	// AwaitExit returns once the job has no more use for the call's slot.
	AwaitExit()
}

// Entry is a member, and what its handler is to be given.
type Entry struct {
	Member
	Context context.Context
	Job     runctx.TypedJob
}

// Config is what a [Gatherer] needs. Its functions must not block.
type Config struct {
	Submit func(call func() pool.Result) // has a call wait for a slot
	Called func(kind string, jobs int)
	Log    *slog.Logger
}

// Gatherer has the groups of one queue. It is safe for concurrent use.
type Gatherer struct {
	cfg         Config
	withdrawing atomic.Bool // a look for interrupted members is about to begin

	mu       sync.Mutex
	open     map[*runctx.Bulk]*Group // those that take more jobs
	waiting  map[*Group]struct{}     // those whose call has not begun
	draining bool
}

// Group is the jobs of one call. It takes more until it is full or has its slot.
type Group struct {
	bulk               *runctx.Bulk
	entries            []Entry
	wait               *time.Timer
	waitUntil          time.Time
	submitted, started bool
	done               chan struct{}
}

// Done is closed once each member has its result.
func (g *Group) Done() <-chan struct{} { return g.done }

// New returns a gatherer with no groups.
func New(cfg Config) *Gatherer {
	return &Gatherer{cfg: cfg, open: map[*runctx.Bulk]*Group{}, waiting: map[*Group]struct{}{}}
}

// Add puts a job in its handler's open group, unless it withdraws. It returns how many more to fetch.
func (b *Gatherer) Add(bulk *runctx.Bulk, e Entry) (wanted int, _ *Group) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.Withdraw() {
		return 0, nil
	}
	g := b.open[bulk]
	if g == nil {
		g = b.openGroup(bulk)
	}
	g.entries = append(g.entries, e)
	g.meet(e.Deadline())
	missing := bulk.Size - len(g.entries)
	if missing == 0 {
		delete(b.open, bulk)
	}
	if missing == 0 || b.draining {
		b.submit(g)
	}
	wanted = min(missing, gatherGrowth*len(g.entries))
	e.Gathered(wanted)
	return wanted, g
}

// openGroup needs mu.
func (b *Gatherer) openGroup(bulk *runctx.Bulk) *Group {
	g := &Group{bulk: bulk, entries: make([]Entry, 0, min(bulk.Size, groupRoom)), done: make(chan struct{})}
	g.waitUntil = time.Now().Add(bulk.Wait)
	g.wait = time.AfterFunc(bulk.Wait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.submit(g)
	})
	b.open[bulk], b.waiting[g] = g, struct{}{}
	return g
}

// meet shortens the group's wait, so that its call has time to find a slot before a job's deadline.
func (g *Group) meet(deadline time.Time) {
	if deadline.IsZero() || g.submitted {
		return
	}
	if until := deadline.Add(-min(time.Until(deadline)/2, deadlineMargin)); until.Before(g.waitUntil) {
		g.waitUntil = until
		g.wait.Reset(time.Until(until))
	}
}

// submit has a group wait for a slot. It needs mu.
func (b *Gatherer) submit(g *Group) {
	if !g.submitted {
		g.submitted = true
		g.wait.Stop()
		b.cfg.Submit(func() pool.Result { return b.call(g) })
	}
}

// NoteInterruption has the members that wait asked, soon, whether they withdraw.
func (b *Gatherer) NoteInterruption() {
	if b.withdrawing.Swap(true) {
		return
	}
	go func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.withdrawing.Store(false)
		for g := range b.waiting {
			g.entries = slices.DeleteFunc(g.entries, Entry.Withdraw)
		}
	}()
}

// Drain has no group wait for more jobs, now or from now on.
func (b *Gatherer) Drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.draining = true
	for _, g := range b.open {
		b.submit(g)
	}
}

// Leave takes a job out of its group, and reports false if the call has begun.
func (b *Gatherer) Leave(g *Group, m Member) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !g.started {
		g.entries = slices.DeleteFunc(g.entries, func(e Entry) bool { return e.Member == m })
	}
	return !g.started
}

// start closes a group, and leaves out the jobs that may no longer start.
func (b *Gatherer) start(g *Group, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	g.entries = slices.DeleteFunc(g.entries, func(e Entry) bool { return e.LeaveOut(now) })
	g.started = true
	delete(b.waiting, g)
	if b.open[g.bulk] == g {
		delete(b.open, g.bulk)
	}
}
