package web

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

const (
	maxListedValueBytes = 4 << 10
	shownGroups         = 20

	// A list is counted up to mostCounted jobs, if that takes no longer than countWithin.
	mostCounted, countWithin = 1000, time.Second
)

// jobList is one page of a listing.
type jobList struct {
	paging
	Listing *listing
	Search  search
	Rows    []row
	Total   string   // "" if it is not known
	Trouble *problem // the rest of the page still works

	Groups       []inspect.LetterGroup // the largest, on the first page of all dead letters
	OtherLetters int64                 // in no group that is shown

	queue *queue
}

func loadJobs(ctx context.Context, r *request) (list jobList, err error) {
	if list.Listing, err = r.listing(); err != nil {
		return list, err
	}
	r.awaitSamples(ctx, r.Queue)
	list.queue, list.paging = r.Queue, r.paging()
	list.Trouble = problemOf(list.load(ctx, r))
	return list, nil
}

func (l *jobList) load(ctx context.Context, r *request) (err error) {
	if l.Search, err = r.search(); err != nil {
		return err
	}
	switch err := l.read(ctx, r); {
	case err != nil:
		return err
	case l.Listing.Name == "dead" && l.IsFirst() && !l.Search.IsSet():
		return l.readGroups(ctx)
	case l.Listing.Name == "running":
		return checkRollCall(ctx, r.Queue)
	}
	return nil
}

func (l *jobList) read(ctx context.Context, r *request) error {
	if l.Search.Header != "" && l.Listing.Note == endsNote && l.Listing != allJobs {
		return badInput("Finished jobs cannot be searched by header, since only their status is left. Search by tenant, kind, batch or id.")
	}
	filter := l.Search.filter(l.Listing.states)
	jobs, next, err := l.queue.inspector.Jobs(ctx, filter, inspect.Page{Limit: pageSize, Cursor: l.cursor, MaxValueBytes: maxListedValueBytes, Progress: r.progress})
	for _, job := range jobs {
		if job.State != inspect.JobUnknown {
			l.Rows = append(l.Rows, r.rowOf(job))
		}
	}
	if l.next = next; err == nil {
		l.Total = l.count(ctx, filter)
	}
	return err
}

func (l *jobList) count(ctx context.Context, filter inspect.Filter) string {
	if l.next == "" {
		return display.Number(l.before + len(l.Rows))
	}
	state := inspect.JobState(l.Listing.Name)
	if latest := l.queue.State().Latest; latest != nil && !l.Search.IsSet() && latest.Jobs[state] > mostCounted {
		return latest.Count(state)
	}
	ctx, cancel := context.WithTimeout(ctx, countWithin)
	defer cancel()
	switch jobs, more, err := l.queue.inspector.Jobs(ctx, filter, inspect.Page{Limit: mostCounted, MaxValueBytes: 1}); {
	case err != nil:
		return ""
	case more != "":
		return "over " + display.Number(mostCounted)
	default:
		return display.Number(len(jobs))
	}
}

func (l *jobList) readGroups(ctx context.Context) (err error) {
	l.Groups, l.OtherLetters, err = l.queue.inspector.DeadLetterGroups(ctx)
	for _, group := range l.Groups[min(len(l.Groups), shownGroups):] {
		l.OtherLetters += group.Count
	}
	l.Groups = l.Groups[:min(len(l.Groups), shownGroups)]
	return err
}

func checkRollCall(ctx context.Context, q *queue) error {
	workers, err := q.inspector.Workers(ctx)
	if workers.Silent > 0 {
		return refuse(http.StatusOK, "Jobs may be missing here, since no answer came from "+display.Count(workers.Silent, "worker")+".", "See the Workers page.")
	}
	return err
}

// Range says which of the list's jobs the page has.
func (l jobList) Range() string {
	shown := display.Number(l.before+1) + "–" + display.Number(l.before+len(l.Rows))
	switch {
	case l.IsFirst() && l.next == "":
		return display.Count(len(l.Rows), "job")
	case l.Total == "":
		return shown
	}
	return shown + " of " + l.Total
}

// IsLive reports whether the page is cheap enough to be made again and again. A search may read every job.
func (l jobList) IsLive() bool {
	return l.IsFirst() && (!l.Search.IsSet() || l.Listing.Name == "running") && !l.siftsLargeBacklog()
}

// siftsLargeBacklog reports whether pauses or cancellations make a search of the list.
func (l jobList) siftsLargeBacklog() bool {
	latest := l.queue.State().Latest
	if latest == nil || latest.Backlog() <= mostCounted {
		return false
	}
	hasPauses, hasMarks := latest.Stats.Pauses > 0 && !latest.Stats.Paused, latest.Stats.CancelMarks > 0
	return map[string]bool{"queued": hasPauses || hasMarks, "paused": hasPauses || hasMarks, "finished": hasMarks, "cancelled": hasMarks}[l.Listing.Name]
}

// Link returns the address of a route with this state and search.
func (l jobList) Link(route string, pairs ...string) string {
	return l.queue.Link(route, slices.Concat([]string{"state", l.Listing.Name}, l.Search.pairs(), pairs)...)
}

// Pages returns the addresses of the list's other pages.
func (l jobList) Pages() pageLinks {
	return l.links(func(pairs ...string) string { return l.Link("jobs", pairs...) })
}

// FormAction returns where the search's form is sent for an action. So that takes what the form shows, searched for or not.
func (l jobList) FormAction(a *action) string {
	if l.Search.IsSet() {
		return link("prepare", "action", a.Name)
	}
	return link("prepare", "action", a.Name, "all", "jobs")
}

// ActionLabel says on the button if there is no search.
func (l jobList) ActionLabel(a *action) string {
	switch {
	case l.Search.IsSet():
		return a.Label
	case a == runNowAction:
		return "Run all now"
	}
	return a.Label + " all"
}

// In returns the same search in another state.
func (l jobList) In(other *listing) jobList {
	l.Listing, l.Search.Cause = other, nil
	return l
}

// InAllStates returns the same search in every state.
func (l jobList) InAllStates() jobList { return l.In(allJobs) }

// Of returns the list of one group's letters.
func (l jobList) Of(group inspect.LetterGroup) jobList {
	l.Search = search{Cause: &group.Cause}
	return l
}

// Actions returns those that the listing has.
func (l jobList) Actions() []*action { return l.Listing.actionsIn(l.queue) }

// CanPause reports whether workers can be told to pause the jobs of the search.
func (l jobList) CanPause() bool {
	return l.Search.IsSet() && l.Search.IsMatch() && slices.Contains(l.Actions(), cancelAction)
}
