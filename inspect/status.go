package inspect

import (
	"context"
	"encoding/json"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/status"
)

// JobState is where a job is in its life.
type JobState string

// The states of a job.
const (
	JobQueued    JobState = "queued"    // due, and waits for a worker; one that is not tracked may be running
	JobScheduled JobState = "scheduled" // delayed, snoozed or asleep
	JobRetrying  JobState = "retrying"  // waits for its next attempt
	JobPaused    JobState = "paused"
	JobWaiting   JobState = "waiting" // for a rule, the queue's order, its batch's members, its chain's earlier links, its transaction, a signal or its children
	JobRunning   JobState = "running"
	JobSucceeded JobState = "succeeded"
	JobDead      JobState = "dead"
	JobCancelled JobState = "cancelled"
	JobSkipped   JobState = "skipped" // as a duplicate, or for a newer job
	JobPurged    JobState = "purged"  // it was dead

	// JobReplayed means that the job was dead and has been replayed, and that no topic says what became of the replay.
	JobReplayed JobState = "replayed"

	// JobUnknown means that no topic has a trace of the job. It is not tracked and has succeeded, or
	// its status has expired, or it was never enqueued.
	JobUnknown JobState = "unknown"
)

// Ended reports whether no more will happen to a job in that state.
func (s JobState) Ended() bool { return s == JobUnknown || status.State(s).Ended() }

// ReasonUnrecorded is the reason of a letter that only the broker wrote, for a job
// that a worker rejected. The worker's log has the error.
const ReasonUnrecorded shareq.Reason = "unrecorded"

// JobStatus is what is known of a job.
type JobStatus struct {
	ID, Kind, Tenant string
	Batch            string // that it is a member of
	Parent           string // the id of the job whose step has called it
	State            JobState
	EnqueuedAt       time.Time
	UpdatedAt        time.Time     // of its last status or its dead letter; zero without either
	Due              time.Time     // of a job that is scheduled or retrying
	Error            string        // of the last failure
	Reason           shareq.Reason // of a dead one; "duplicate", "replaced" or "resent" for a skipped one
	Spent            int           // attempts, since it was enqueued or last replayed
	Gate             JobGate       // where it waits; in a listing by Rule or Key, also whose permit it holds
	Events           []JobEvent    // the last 25, oldest first

	// Cancelling means that a cancellation covers a job which may be running, and so may yet succeed.
	Cancelling bool

	// MayHaveEnded means that some jobs around this one in a backlog have ended, and Kafka does not
	// tell which. It is never set for a job whose end would have left a status.
	MayHaveEnded bool

	// ExpiredAt is set for an unknown job if it had a status until then.
	ExpiredAt time.Time

	// Sealed means that the job was enqueued [shareq.WithSeal]. Unopened is why some of its values cannot be shown, and matches
	// [seal.ErrErased] after an erasure. Such results and checkpoints are nil, such errors read "(sealed)", and the Message stays sealed.
	Sealed   bool
	Unopened error

	// Message is nil if no record that was read has the job's arguments; see [Inspector.JobWithMessage].
	Message        *shareq.Message
	LastCheckpoint json.RawMessage
	// Position is the record that the state was read from. For a dead job that can be replayed, that is its letter.
	Position shareq.Position

	// Tracked means that a worker has noted the job's runs, as it does for a task declared
	// [shareq.WithStatus]. The rest is known only then, and in a listing of running jobs.
	Tracked     bool
	Attempts    []Attempt       // the last 25, oldest first, with those before a replay
	Done, Total int64           // as given to SetProgress in the last
	Result      json.RawMessage // as given to SetResult in the last; nil while that runs

	// Steps is those of a task declared [shareq.WithSteps], as they were recorded. A listing may lack the last few of a running job.
	Steps []Step
}

// JobGate names a gate, with Type, Rule and Key as in [Gate]. A batch's callback waits at one of the type "batch",
// and a queued job of a fair queue at one of the type "turn", whose key is its tenant.
type JobGate struct {
	Type, Rule, Key string
	Holding         bool
}

// JobEvent is a cancellation, a replay or a purge, or the death that came before either of those two.
type JobEvent struct {
	State JobState // JobCancelled, JobReplayed, JobPurged or JobDead
	At    time.Time
	By    string // as given to [WithUser]

	// These are of a death.
	Reason shareq.Reason
	Error  string // up to 512 bytes of it
	Spent  int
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

func (in *Inspector) statusOf(ctx context.Context, job *jobview.Job) JobStatus {
	job = job.Opened(ctx, in.queue.Keys)
	s := JobStatus{
		ID: job.ID, Kind: job.Kind, Tenant: job.Tenant, Batch: job.Batch, State: JobState(job.State),
		EnqueuedAt: job.EnqueuedAt, UpdatedAt: job.UpdatedAt, Due: job.Due, Error: job.Error, Reason: job.Reason, Spent: job.Spent,
		Gate: JobGate(job.Gate), Cancelling: job.Cancelling, MayHaveEnded: job.MayHaveEnded, ExpiredAt: job.ExpiredAt,
		Position: shareq.Position(job.Position), Tracked: !job.Untracked, Done: job.Done, Total: job.Total, Result: job.Result,
	}
	s.Sealed, s.Unopened = job.Seal != nil, job.Unopened
	s.Parent, s.Steps = job.Parent, stepsOf(job.Steps, job.State.Ended())
	s.Attempts = convertAll(job.Attempts, func(a status.Attempt) Attempt { return Attempt(a) })
	s.Events = convertAll(job.Events, func(e status.Event) JobEvent {
		return JobEvent{State: JobState(e.State), At: e.At, By: e.By, Reason: shareq.Reason(e.Reason), Error: e.Error, Spent: e.Spent}
	})
	if job.Copy != nil && !job.Copy.AtSource {
		s.Message, s.LastCheckpoint = new(jobview.Message(in.queue.Names.Queue, job.Copy)), jobview.Checkpoint(job.Copy)
	}
	return s
}
