package inspect

import (
	"encoding/json"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

// JobState is where a job is in its life.
type JobState string

// The states of a job.
const (
	JobQueued    JobState = "queued"    // due, and in a backlog; one that is not tracked may be running
	JobScheduled JobState = "scheduled" // delayed or snoozed
	JobRetrying  JobState = "retrying"  // waits for its next attempt
	JobPaused    JobState = "paused"
	JobWaiting   JobState = "waiting" // for a rule, the queue's order, its batch's members, its chain's earlier links or its transaction
	JobRunning   JobState = "running"
	JobSucceeded JobState = "succeeded"
	JobDead      JobState = "dead"
	JobCancelled JobState = "cancelled"
	JobSkipped   JobState = "skipped" // as a duplicate, or for a newer job

	// JobUnknown means that no topic has a trace of the job. It has ended with no status
	// and no dead letter, or those have expired, or it was never enqueued.
	JobUnknown JobState = "unknown"
)

// Ended reports whether no more will happen to a job in that state.
func (s JobState) Ended() bool { return s == JobUnknown || status.State(s).Ended() }

// JobStatus is what is known of a job.
type JobStatus struct {
	ID, Kind   string
	State      JobState
	EnqueuedAt time.Time
	Due        time.Time     // of a job that is scheduled or retrying
	Error      string        // of the last failure
	Reason     shareq.Reason // of a dead one; "duplicate", "replaced" or "resent" for a skipped one

	// MayHaveEnded means that some jobs around a queued one have ended, and Kafka does not
	// tell which. A tracked job that has ended has its status.
	MayHaveEnded bool

	// Tracked means that a worker has written a status, as it does for a task declared
	// [shareq.WithStatus]. The rest is known only then.
	Tracked     bool
	UpdatedAt   time.Time
	Attempts    []Attempt       // the last 25, oldest first
	Done, Total int64           // as given to SetProgress in the last
	Result      json.RawMessage // as given to SetResult in the last; nil while that runs
}

// Attempt is one run of a job. One whose worker died is left out, unless it had a lease.
type Attempt struct {
	Number    int // a snooze or an interruption repeats it
	Worker    string
	StartedAt time.Time
	EndedAt   time.Time // zero while it runs, or if its worker died
	Outcome   string    // "succeeded", "failed", "snoozed", "rejected", "interrupted", or "" if EndedAt is zero
	Error     string    // up to 512 bytes of it
}

// sighting is a job's status as one topic shows it.
type sighting struct {
	JobStatus
	job wire.Copy // with the birth, and the headers if the topic has them

	copied bool            // job is whole
	letter *shareq.Message // of a dead letter that has its payload
}

func sightingOfStatus(r *status.Record) *sighting {
	return &sighting{job: wire.Copy{Job: wire.Job{ID: r.ID, Kind: r.Kind}, Birth: r.Birth}, JobStatus: JobStatus{
		ID: r.ID, Kind: r.Kind, State: JobState(r.State), EnqueuedAt: r.EnqueuedAt, Due: r.Due, Error: r.Error, Reason: shareq.Reason(r.Reason),
		Tracked: true, UpdatedAt: r.UpdatedAt, Attempts: attemptsOf(r.History), Done: r.Done, Total: r.Total, Result: r.Result,
	}}
}

func sightingOfCopy(job *wire.Copy, state JobState) *sighting {
	s := &sighting{job: *job, copied: true, JobStatus: JobStatus{
		ID: job.ID, Kind: job.Kind, State: state, EnqueuedAt: job.EnqueuedAt, Error: job.Error,
		Tracked: job.History != "", Attempts: attemptsOf(status.ParseHistory(job.History)),
	}}
	switch {
	case job.Verdict == wire.VerdictCancelled:
		s.State = JobCancelled
	case job.SameJob: // the job that it gives way to is what counts
		s.State = JobWaiting
	case wire.Skips(job.Verdict):
		s.State, s.Reason = JobSkipped, shareq.Reason(job.Verdict)
	case job.Verdict != "":
		s.State, s.Reason = JobDead, shareq.Reason(job.Verdict)
	case state == JobQueued && job.Due.After(time.Now()) && job.HasFailed():
		s.State, s.Due = JobRetrying, job.Due
	case state == JobQueued && job.Due.After(time.Now()):
		s.State, s.Due = JobScheduled, job.Due
	}
	return s
}

// sightingOfLink returns the job if it has the id, or else its later link that has; or nil.
func sightingOfLink(job *wire.Copy, id string, state JobState) *sighting {
	if job.ID == id {
		return sightingOfCopy(job, state)
	}
	for link := range job.LaterLinks() {
		if link.ID == id && job.Verdict == "" {
			return sightingOfCopy(link, JobWaiting)
		}
	}
	return nil
}

func attemptsOf(history status.History) (attempts []Attempt) {
	for _, attempt := range history.Attempts {
		attempts = append(attempts, Attempt(attempt))
	}
	return attempts
}
