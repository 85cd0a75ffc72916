package runner

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/worker/internal/policy"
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

// bulks is the jobs of bulk handlers, from their start to their end.
type bulks struct {
	mu      sync.Mutex
	open    map[*runctx.Bulk]*group // those that take more jobs
	waiting map[*group]struct{}     // those whose call has not begun
	members []*member
	spares  sync.Pool // of direct members

	withdrawing atomic.Bool // a call of withdrawInterrupted is about to look
}

// group is the jobs of one call. It takes more until it is full or has its slot.
type group struct {
	bulk               *runctx.Bulk
	entries            []entry
	wait               *time.Timer
	waitUntil          time.Time
	submitted, started bool
	done               chan struct{}
}

type entry struct {
	ctx    context.Context
	member *member
	direct bool
	job    runctx.TypedJob
	err    *error // takes the result, unless the job is direct
}

// gather adds a job to its handler's open group, and frees the job's slot. It returns how many more to fetch.
func (r *Runner) gather(bulk *runctx.Bulk, e entry) (wanted int, _ *group) {
	all := &r.bulks
	all.mu.Lock()
	defer all.mu.Unlock()
	if r.failIfInterrupted(e) {
		return 0, nil
	}
	g := all.open[bulk]
	if g == nil {
		g = r.openGroup(bulk)
	}
	g.entries = append(g.entries, e)
	g.meet(e.member.attempt.claim.Facts.Deadline)
	missing := bulk.Size - len(g.entries)
	if missing == 0 {
		delete(all.open, bulk)
	}
	if missing == 0 || r.draining.Load() {
		r.submit(g)
	}
	wanted = min(missing, gatherGrowth*len(g.entries))
	select {
	case e.member.parks <- wanted:
	default: // it is direct, or has left a group before, and nobody is waiting
	}
	return wanted, g
}

// openGroup needs the bulks' lock.
func (r *Runner) openGroup(bulk *runctx.Bulk) *group {
	all := &r.bulks
	g := &group{bulk: bulk, entries: make([]entry, 0, min(bulk.Size, groupRoom)), done: make(chan struct{})}
	g.waitUntil = time.Now().Add(bulk.Wait)
	g.wait = time.AfterFunc(bulk.Wait, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		r.submit(g)
	})
	all.open[bulk], all.waiting[g] = g, struct{}{}
	return g
}

// meet shortens the group's wait, so that its call has time to find a slot before a job's deadline.
func (g *group) meet(deadline time.Time) {
	if deadline.IsZero() || g.submitted {
		return
	}
	if until := deadline.Add(-min(time.Until(deadline)/2, deadlineMargin)); until.Before(g.waitUntil) {
		g.waitUntil = until
		g.wait.Reset(time.Until(until))
	}
}

// withdrawInterrupted ends the direct jobs that the worker has stopped before their call.
func (r *Runner) withdrawInterrupted() {
	all := &r.bulks
	all.mu.Lock()
	defer all.mu.Unlock()
	all.withdrawing.Store(false)
	for g := range all.waiting {
		g.entries = slices.DeleteFunc(g.entries, r.failIfInterrupted)
	}
}

func (r *Runner) failIfInterrupted(e entry) bool {
	if !e.direct {
		return false
	}
	cause := e.member.attempt.run.Interruption()
	if cause != nil {
		go r.failDirectMember(e.member, cause)
	}
	return cause != nil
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
func (all *bulks) leave(g *group, m *member) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !g.started {
		g.entries = slices.DeleteFunc(g.entries, func(e entry) bool { return e.member == m })
	}
	return !g.started
}

// startGroup closes a group, and leaves out the jobs that may no longer start.
func (r *Runner) startGroup(g *group, now time.Time) {
	all, halted := &r.bulks, r.orders.halted(now)
	all.mu.Lock()
	defer all.mu.Unlock()
	g.entries = slices.DeleteFunc(g.entries, func(e entry) bool {
		a := &e.member.attempt
		_, paused := r.orders.view.Check(&a.claim.Job)
		switch {
		case a.claim.Facts.IsExpired(now):
			a.run.interrupt(policy.ErrExpired)
		case paused || halted:
			a.run.interrupt(policy.ErrPaused)
		default:
			return false
		}
		if !e.direct {
			*e.err = a.run.Interruption()
		}
		r.failIfInterrupted(e)
		return true
	})
	g.started = true
	delete(all.waiting, g)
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
	return slices.Clone(all.members)
}

func (all *bulks) add(m *member) {
	all.mu.Lock()
	defer all.mu.Unlock()
	m.index, all.members = len(all.members), append(all.members, m)
}

func (all *bulks) remove(m *member) {
	all.mu.Lock()
	defer all.mu.Unlock()
	last := len(all.members) - 1
	all.members[last].index, all.members[m.index] = m.index, all.members[last]
	all.members = slices.Delete(all.members, last, last+1)
}

func (all *bulks) addSpare(r *Runner) *member {
	m, found := all.spares.Get().(*member)
	if !found {
		m = r.newMember()
	}
	all.add(m)
	return m
}

func (all *bulks) recycle(m *member) {
	all.remove(m)
	m.attempt = attempt{}
	m.slot.parked.Store(false)
	all.spares.Put(m)
}
