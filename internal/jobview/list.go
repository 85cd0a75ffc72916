package jobview

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/status"
)

// search is one call of [View.List].
type search struct {
	*View
	filter *Filter
	page   Page
	orders *control.View

	hasWorkers func() (bool, error)
	activity   func() (*activity, error)
}

// section adds its first jobs after a cursor.
type section func(ctx context.Context, from *Cursor, first *First[*Job]) error

// List returns a page of the jobs that pass a filter, and the cursor of the next, or "".
func (v *View) List(ctx context.Context, filter *Filter, page Page) (jobs []*Job, next string, err error) {
	limit, from, err := page.Open("jobs")
	if err != nil {
		return nil, "", err
	}
	s := &search{View: v, filter: filter, page: page}
	s.hasWorkers = sync.OnceValues(func() (bool, error) {
		workers, err := v.queue.Workers(ctx)
		return workers > 0, err
	})
	s.activity = sync.OnceValues(func() (*activity, error) { return v.askWorkers(ctx, s.orders) })
	if s.orders, err = v.queue.Orders.ReadIfAny(ctx); err != nil {
		return nil, "", err
	}
	round := limit + 1 // one more, to know whether there is a next page
	// A job that was passed on to the retry topic during a look at the backlogs lies past its end. So those that have left get one more.
	var passedOn Set[jobKey]
	for sections := s.sections(); from.Section < len(sections); {
		first := First[*Job]{Limit: round, After: from.After}
		if read := sections[from.Section]; read != nil {
			if err := read(ctx, &from, &first); err != nil {
				return nil, "", err
			}
		}
		found := slices.Clone(first.Items)
		if err := s.confirm(ctx, first.Items); err != nil {
			return nil, "", err
		}
		left := leftBacklog(found, first.Items)
		for i, job := range first.Items {
			if job != nil && (!filter.States.Allows(job.State) || (passedOn != nil && !passedOn[job.key()])) {
				first.Items[i] = nil
			}
		}
		if jobs, err = s.dropDoubles(ctx, jobs, first.Items); err != nil {
			return nil, "", err
		}
		for i, job := range first.Items {
			if job != nil && len(jobs) == limit {
				return jobs, from.String(), nil
			}
			if job != nil {
				jobs = append(jobs, job)
			}
			from.pass(first.Keys[i])
		}
		switch {
		case passedOn == nil && first.IsFull(): // of jobs that have moved on
			round = max(round, min(2*round, MaxPageSize))
		case passedOn == nil && len(left) > 0:
			passedOn = left
		default:
			from, round, passedOn = Cursor{Listing: from.Listing, Section: from.Section + 1}, limit+1, nil
		}
	}
	return jobs, "", nil
}

// ListByID is [View.Find] for a page of some ids, without the jobs that do not pass a filter.
func (v *View) ListByID(ctx context.Context, ids []string, filter *Filter, page Page) (jobs []*Job, next string, err error) {
	page.Limit = cmp.Or(page.Limit, MaxPageSize)
	limit, from, err := page.Open("jobs by id")
	if err != nil {
		return nil, "", err
	}
	ids = ids[min(from.Section, len(ids)):]
	if len(ids) > limit {
		from.Section += limit
		ids, next = ids[:limit], from.String()
	}
	if jobs, err = v.Find(ctx, ids, page.MaxValueBytes); err != nil {
		return nil, "", err
	}
	return slices.DeleteFunc(jobs, func(job *Job) bool { return !filter.Matches(job) }), next, nil
}

func (c *Cursor) pass(key Key) {
	c.After = &key
	if offsets := c.Offsets[key.Name]; int(key.Partition) < len(offsets) {
		offsets[key.Partition] = key.Offset + 1
	}
}

// sections has nil for each that can have none of the filter's jobs, so that a cursor's number means the same for any filter.
func (s *search) sections() []section {
	f := s.filter
	indexed := func(of func(context.Context) Indexed) section {
		return func(ctx context.Context, _ *Cursor, first *First[*Job]) error {
			return s.readIndexed(ctx, of(ctx), first)
		}
	}
	only := func(store Store, read section, states ...status.State) section {
		if (f.Store != AnyStore && f.Store != store) || (f.namesGate() && store != Gates) || (len(states) > 0 && !f.States.Allows(states...)) {
			return nil
		}
		return read
	}
	var running section
	if s.listsRunning() {
		running = only(Backlog, s.running)
	}
	live := []status.State{status.Queued, status.Scheduled, status.Retrying, status.Paused, status.Waiting, status.Running, status.Dead, status.Cancelled, status.Skipped}
	return []section{
		running,
		only(Backlog, s.scanBacklogs, live...),
		only(Timers, indexed(s.timers), live...),
		only(Gates, indexed(s.gates), live...),
		only(Letters, s.deadLetters, status.Dead, status.Replayed),
		only(Statuses, indexed(s.ends), status.Succeeded, status.Cancelled, status.Skipped, status.Purged),
	}
}

func (s *search) progress(searched, total int64) {
	if s.page.Progress != nil {
		s.page.Progress(searched, total)
	}
}

// sift applies the orders, and returns nil for a job that cannot turn out to pass the filter.
func (s *search) sift(job *Job) *Job {
	if job == nil || !s.filter.MatchesInAnyState(job) {
		return nil
	}
	if job.Copy != nil && job.Copy.Written != nil && s.filter.Store == AnyStore { // it is listed by its letter
		return nil
	}
	job.applyOrders(s.orders)
	states := s.filter.States
	if states.Allows(job.State) || job.Gate.Holding || (job.Cancelling && states.Allows(status.Cancelled, status.Paused)) {
		return job
	}
	return nil
}

// listsRunning reports whether the roll call has a section. With the queued ones, the backlog has its jobs, though not all as running.
func (s *search) listsRunning() bool {
	return s.filter.States[status.Running] && !s.filter.States[status.Queued]
}

// running lists the jobs that the workers name, the longest running first. Those with a lease are left to the timers.
func (s *search) running(ctx context.Context, _ *Cursor, first *First[*Job]) error {
	a, err := s.activity()
	if err != nil {
		return err
	}
	ids := slices.DeleteFunc(slices.Collect(maps.Keys(a.running)), func(id string) bool { return !s.filter.IDs.Allows(id) })
	jobs, err := s.settle(ctx, lookup{ids: ids, maxValueBytes: s.page.MaxValueBytes}, a, func(_ int, e *evidence) *Job {
		for _, job := range e.live {
			if current := e.of(job); current != nil && current.Store == Backlog && current.mayBeFetched {
				return current
			}
		}
		return nil
	})
	for _, job := range jobs {
		if job != nil && s.filter.Matches(job) {
			first.Add(Key{Micros: job.At.UnixMicro(), Name: job.ID}, func() *Job { return job })
		}
	}
	return err
}

func (s *search) deadLetters(ctx context.Context, _ *Cursor, first *First[*Job]) error {
	letters, err := s.letters.List(ctx, s.filter)
	if err != nil {
		return err
	}
	return s.readIndexed(ctx, letters, first)
}
