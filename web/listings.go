package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/shareq-go/shareq/inspect"
)

// listing is the jobs in some states.
type listing struct {
	Name, Label string
	Empty       string // what to say if there are none
	Note        string // what it leaves out
	Actions     []*action

	states      []inspect.JobState // nil for all
	needsTimers bool
	within      string // the name of the listing whose tab it is shown under, if it has none
}

const endsNote = "A success is listed only for a task declared with shareq.WithStatus. Of several jobs with one id, only the last is."

var (
	unfinished = []inspect.JobState{inspect.JobQueued, inspect.JobScheduled, inspect.JobRetrying, inspect.JobPaused, inspect.JobWaiting, inspect.JobRunning}

	allJobs = &listing{Name: "all", Label: "All", Empty: "The queue has no jobs.", Note: endsNote, Actions: []*action{cancelAction}}
)

var listings = []*listing{
	inState(inspect.JobQueued, listing{
		Label: "Queued", Empty: "No job is waiting for a worker.", Actions: []*action{cancelAction},
		Note: "Jobs that have only just started count as queued.",
	}),
	inState(inspect.JobRunning, listing{
		Label: "Running", Empty: "No worker is running a job of this queue at this moment.", Actions: []*action{cancelAction}, needsTimers: true,
	}),
	inState(inspect.JobScheduled, listing{Label: "Scheduled", Empty: "No job is waiting for its time.", Actions: []*action{runNowAction, cancelAction}}),
	inState(inspect.JobRetrying, listing{
		Label: "Retrying", Empty: "No failed job is waiting for another try.", Actions: []*action{runNowAction, cancelAction}, needsTimers: true,
	}),
	inState(inspect.JobPaused, listing{Label: "Paused", Empty: "No pause holds a job back.", Actions: []*action{cancelAction}, needsTimers: true}),
	inState(inspect.JobWaiting, listing{
		Label: "Waiting", Empty: "No job waits for a rule, the queue's order, its batch, a signal or its children.", Actions: []*action{cancelAction}, needsTimers: true,
	}),
	inState(inspect.JobDead, listing{
		Label: "Dead", Empty: "There are no dead jobs. One that runs out of attempts or fails for good will show here.", Actions: []*action{replayAction, purgeAction},
	}),
	{
		Name: "finished", Label: "Finished", Empty: "No job has left a status lately.", Note: endsNote, needsTimers: true,
		states: []inspect.JobState{inspect.JobSucceeded, inspect.JobCancelled, inspect.JobSkipped, inspect.JobPurged},
	},
	endedAs(inspect.JobSucceeded, "Succeeded"), endedAs(inspect.JobCancelled, "Cancelled"), endedAs(inspect.JobSkipped, "Skipped"),
	allJobs,
}

func inState(state inspect.JobState, l listing) *listing {
	l.Name, l.states = string(state), []inspect.JobState{state}
	return &l
}

func endedAs(state inspect.JobState, label string) *listing {
	return inState(state, listing{Label: label, Empty: "No job has left such a status lately.", Note: endsNote, needsTimers: true, within: "finished"})
}

// IsUnder reports whether a tab stands for the listing.
func (l *listing) IsUnder(tab *listing) bool { return cmp.Or(l.within, l.Name) == tab.Name }

// Count returns "" if the queue's figures do not say.
func (l *listing) Count(q *queue) string {
	if latest := q.State().Latest; latest != nil {
		return latest.Count(inspect.JobState(l.Name))
	}
	return ""
}

// Tabs returns the listings that the queue's page of jobs offers.
func (q *queue) Tabs() []*listing {
	return slices.DeleteFunc(slices.Clone(listings), func(l *listing) bool { return l.within != "" || (l.needsTimers && !q.HasTimers) })
}

func (r *request) listing() (*listing, error) {
	name := strings.ToLower(cmp.Or(r.param("state"), listings[0].Name))
	for _, l := range listings {
		if l.Name == name && (r.Queue.HasTimers || !l.needsTimers) {
			return l, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "This queue has no jobs in such a state.", "Choose one on its Jobs page.")
}

// actionsIn returns those that a queue can carry out.
func (l *listing) actionsIn(q *queue) []*action {
	return slices.DeleteFunc(slices.Clone(l.Actions), func(a *action) bool { return a.needsTimers && !q.HasTimers })
}
