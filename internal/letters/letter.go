// Package letters is a group's dead letters, and the ledger that says which were replayed or purged.
//
// A [Store] is safe for concurrent use, and a [Snapshot] is not. Neither starts a goroutine.
package letters

import (
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

// Letter is a dead letter and what has become of it. Pointer is set only if the source record is gone as well.
type Letter struct {
	wire.Letter
	Position wire.Position
	Replayed bool
	ByBroker bool // Kafka wrote it, and no worker did
}

// Copy returns the job as it was at its death.
func (l *Letter) Copy() *wire.Copy {
	return &wire.Copy{Job: l.Job, Attempts: l.Attempts, Error: l.Error, Verdict: l.Reason, Birth: l.Birth, History: l.History, AtSource: l.Pointer}
}

// State returns the job as a view shows it.
func (l *Letter) State() *jobview.Job {
	job := jobview.OfCopy(l.Copy(), status.Dead)
	job.State, job.Reason, job.UpdatedAt, job.At = status.Dead, shareq.Reason(l.Reason), l.FailedAt, l.FailedAt
	job.Store, job.Position, job.ByBroker = jobview.Letters, l.Position, l.ByBroker
	if l.Replayed {
		job.State = status.Replayed
	}
	return job
}

// statusAfter returns the status of the job once someone has replayed or purged it. It shares no memory with the letter.
func (l *Letter) statusAfter(state status.State, by string, now time.Time) status.Record {
	history := status.ParseHistory(l.History)
	history.Add(status.Event{State: status.Dead, At: l.FailedAt, Reason: l.Reason, Error: l.Error, Spent: l.Attempts})
	history.Add(status.Event{State: state, At: now, By: by})
	var parent string
	if l.Parent != nil {
		parent = l.Parent.ID
	}
	return status.Record{
		Parent: parent,
		ID:     l.ID, Kind: l.Kind, Tenant: l.Tenant(), Batch: l.MemberOf(), Birth: l.Copy().Born(), EnqueuedAt: l.EnqueuedAt,
		State: state, UpdatedAt: now.UTC(), Expires: now.Add(status.DefaultKeep),
		Reason: l.Reason, Error: l.Error, Spent: l.Attempts, History: history, Sealed: l.Sealed,
	}
}

// These filters select letters by their state alone.
var (
	pending  = &jobview.Filter{States: jobview.Set[status.State]{status.Dead: true}}
	anyState = jobview.Set[status.State]{status.Dead: true, status.Replayed: true}
)

// allowsState takes a filter without states for one of pending letters, since a replayed job is listed where its replay is.
func allowsState(filter *jobview.Filter, replayed bool) bool {
	if replayed {
		return filter.States[status.Replayed]
	}
	return filter.States.Allows(status.Dead)
}
