package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/shareq-go/shareq/inspect"
)

const pageSize, maxListedValueBytes = 50, 4 << 10

// listing is the jobs in one state.
type listing struct {
	Name, Label string
	TimeLabel   string
	Empty       string // what to say if there are none
	Actions     []*action

	needsTimers bool
	wait        inspect.Wait        // of a listing of timers
	count       func(*sample) int64 // nil if no sample has it
	read        func(context.Context, *request, inspect.Filter, inspect.Page) (rows []row, next string, err error)
}

var listings = []*listing{
	{
		Name: "queued", Label: "Queued", TimeLabel: "Enqueued", Empty: "No job is waiting for a worker.",
		Actions: []*action{cancelAction}, read: readQueued, count: (*sample).Queued,
	},
	{
		Name: "running", Label: "Running", TimeLabel: "Started", Empty: "No worker is running a job of this queue at this moment.",
		needsTimers: true, read: readRunning,
	},
	{
		Name: "scheduled", Label: "Scheduled", TimeLabel: "Due", Empty: "No job is waiting for its time. A delayed job shows here once a worker has fetched it.",
		Actions: []*action{runNowAction, cancelTimersAction}, needsTimers: true, read: readTimers, wait: inspect.WaitScheduled,
	},
	{
		Name: "retrying", Label: "Retrying", TimeLabel: "Next try", Empty: "No failed job is waiting for another try.",
		Actions: []*action{runNowAction, cancelTimersAction}, needsTimers: true, read: readTimers, wait: inspect.WaitRetrying,
	},
	{
		Name: "waiting", Label: "At a gate", TimeLabel: "Came", Empty: "No job is held back by a limit, by debouncing or by the queue's order.",
		Actions: []*action{cancelAction}, needsTimers: true, read: readWaiters, count: func(s *sample) int64 { return s.AtGates() },
	},
	{
		Name: "dead", Label: "Dead", TimeLabel: "Died", Empty: "There are no dead jobs. One that runs out of attempts or fails for good will show here.",
		Actions: []*action{replayAction, purgeAction}, read: readLetters, count: func(s *sample) int64 { return s.DeadLetters },
	},
	{
		Name: "finished", Label: "Finished", TimeLabel: "Ended", Empty: "No tracked job has ended lately. Only the jobs of a task declared with shareq.WithStatus show here.",
		needsTimers: true, read: readFinished,
	},
}

// filter selects the same jobs for the list and for an action on it.
func (l *listing) filter(s search) inspect.Filter {
	filter := s.filter()
	filter.Wait = l.wait
	return filter
}

// Count returns "" if the queue's figures do not say.
func (l *listing) Count(q *queue) string {
	if latest := q.State().Latest; l.count != nil && latest != nil {
		return number(l.count(latest))
	}
	return ""
}

// Listings returns those that the queue can have.
func (q *queue) Listings() []*listing {
	return slices.DeleteFunc(slices.Clone(listings), func(l *listing) bool { return l.needsTimers && !q.HasTimers })
}

func (r *request) listing() (*listing, error) {
	name := strings.ToLower(cmp.Or(r.param("state"), listings[0].Name))
	for _, l := range r.Queue.Listings() {
		if l.Name == name {
			return l, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "This queue has no jobs in such a state.", "Choose one on its Jobs page.")
}

// jobList is one page of a listing.
type jobList struct {
	Listing *listing
	Search  search
	Rows    []row
	Trouble *problem // the rest of the page still works

	IsFirst bool
	next    string

	Groups       []inspect.LetterGroup // the largest, on the first page of all dead letters
	OtherLetters int64                 // in no group that is shown

	queue *queue
}

const shownGroups = 20

func loadJobs(ctx context.Context, r *request) (list jobList, err error) {
	if list.Listing, err = r.listing(); err != nil {
		return list, err
	}
	r.awaitSamples(ctx, r.Queue)
	page := inspect.Page{Limit: pageSize, Cursor: r.param("after"), MaxValueBytes: maxListedValueBytes, Progress: r.progress}
	list.queue, list.IsFirst = r.Queue, page.Cursor == ""
	if list.Search, err = r.search(); err == nil {
		list.Rows, list.next, err = list.Listing.read(ctx, r, list.Listing.filter(list.Search), page)
	}
	if err == nil && list.Listing.Name == "dead" && list.IsFirst && !list.Search.IsSet() {
		list.Groups, list.OtherLetters, err = r.Queue.inspector.DeadLetterGroups(ctx)
		for _, group := range list.Groups[min(len(list.Groups), shownGroups):] {
			list.OtherLetters += group.Count
		}
		list.Groups = list.Groups[:min(len(list.Groups), shownGroups)]
	}
	list.Trouble = problemOf(err)
	return list, nil
}

// Link returns the address of a route with this state and search.
func (l jobList) Link(route string, pairs ...string) string {
	return l.queue.Link(route, slices.Concat([]string{"state", l.Listing.Name}, l.Search.pairs(), pairs)...)
}

// ActionLink returns the address that prepares an action on the jobs of the list.
func (l jobList) ActionLink(a *action) string {
	if l.Search.IsSet() {
		return l.Link("prepare", "action", a.Name)
	}
	return l.Link("prepare", "action", a.Name, "all", "jobs")
}

// ActionLabel says on the button if the action reaches further than a search or this state.
func (l jobList) ActionLabel(a *action) string {
	switch {
	case a == cancelAction && l.Search.IsSet():
		return a.Label + " in all states"
	case a == cancelAction:
		return a.Label + " all, in all states"
	case l.Search.IsSet():
		return a.Label
	case a == runNowAction:
		return "Run all now"
	}
	return a.Label + " all"
}

// NextLink returns "" on the last page.
func (l jobList) NextLink() string {
	if l.next == "" {
		return ""
	}
	return l.Link("jobs", "after", l.next)
}

// In returns the same search in another state.
func (l jobList) In(other *listing) jobList {
	l.Listing, l.Search.Cause = other, nil
	return l
}

// Of returns the list of one group's letters.
func (l jobList) Of(group inspect.LetterGroup) jobList {
	l.Search = search{Cause: &group.Cause}
	return l
}

// Actions returns those that can take exactly the jobs of the search.
func (l jobList) Actions() []*action {
	return slices.DeleteFunc(slices.Clone(l.Listing.Actions), func(a *action) bool { return a == cancelAction && !l.CanOrder() })
}

// CanOrder reports whether workers can be told to pause or cancel the jobs of the search.
func (l jobList) CanOrder() bool { return l.queue.HasTimers && l.Search.IsMatch() }
