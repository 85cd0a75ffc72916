package jobview

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// Unknown is the state of an id of which no store has a record.
const Unknown status.State = "unknown"

// Store is a place where a job can have a record. A listing goes through them in this order.
type Store uint8

// The stores.
const (
	AnyStore Store = iota
	Backlog        // the queue's topic and the retry topic
	Timers
	Gates
	Letters
	Statuses
)

// Job is a job's state. Package inspect documents the fields that it shows.
type Job struct {
	ID, Kind, Tenant, Batch    string
	State                      status.State
	EnqueuedAt, UpdatedAt, Due time.Time
	Error                      string
	Reason                     shareq.Reason
	Spent                      int
	MayHaveEnded, Cancelling   bool
	ExpiredAt                  time.Time
	Gate                       Gate
	ByBroker                   bool // Kafka has written its letter
	status.History
	status.Outputs
	Parent string
	Steps  []journal.Step

	// Seal is nil unless the job is sealed. Its values then are, until [Job.Opened], which sets Unopened if some still are.
	Seal     *sealing.Subject
	Unopened error

	// Copy is the job with its payload. It is nil if only a status is left, and AtSource if a letter's payload is gone.
	Copy     *wire.Copy
	Birth    wire.Birth
	Store    Store
	Position wire.Position // of the record in that store
	// WrittenAt orders the records of one job. It is zero for the first, whose time is by the producer's clock.
	WrittenAt time.Time
	// At is the time that a filter bounds, and a listing sorts by.
	At time.Time

	standsIn     bool // the record is not the job's own: it is a gate's for a holder, or an earlier link's
	isLease      bool
	mayBeFetched bool // it lies in the window of a backlog
	isAtFront    bool // it has ended, unless later jobs have overtaken earlier ones

	// These are of a job with steps.
	isAtHome  bool
	mayBeSent bool // it is due at its home, which does not say at once that it has sent a copy
	// stage orders its records, among which a fault can leave stale copies: a run's ticket comes before all that the run writes.
	stage int64
}

// Gate is where a job waits, or whose permit it holds.
type Gate struct {
	Type, Rule, Key string
	Holding         bool
}

// OfCopy returns a job that is in a state unless its record says otherwise.
func OfCopy(c *wire.Copy, state status.State) *Job {
	job := &Job{
		ID: c.ID, Kind: c.Kind, Tenant: c.Tenant(), Batch: c.MemberOf(), State: state, EnqueuedAt: c.EnqueuedAt, At: c.EnqueuedAt,
		Error: c.Error, Spent: c.Attempts, History: status.ParseHistory(c.History), Copy: c, Birth: c.Born(), Seal: c.Seal(),
	}
	if c.Parent != nil {
		job.Parent = c.Parent.ID
	}
	if c.Ticket != nil {
		job.stage = 2 * c.Ticket.Run
	}
	if c.Journal != "" {
		steps, _ := journal.Parse(c.Journal) // a worker makes a dead letter of one that is damaged
		job.Steps = steps.Brief()
	}
	switch {
	case c.Verdict == wire.VerdictSucceeded: // its status will say so, with its result
	case wire.Cancels(c.Verdict):
		job.State = status.Cancelled
	case c.SameJob: // the job that it gives way to is what counts
		job.State = status.Waiting
	case wire.Skips(c.Verdict):
		job.State, job.Reason = status.Skipped, shareq.Reason(c.Verdict)
	case c.Verdict != "":
		job.State, job.Reason = status.Dead, shareq.Reason(c.Verdict)
	case state == status.Queued && c.Due.After(time.Now()):
		job.delayUntil(c.Due)
	}
	return job
}

func (j *Job) delayUntil(due time.Time) {
	j.State, j.Due, j.At = status.Scheduled, due, due
	if j.Copy.HasFailed() {
		j.State = status.Retrying
	}
}

func (j *Job) storedIn(store Store, raw *kgo.Record) *Job {
	j.Store, j.Position, j.WrittenAt = store, wire.PositionOf(raw), raw.Timestamp
	return j
}

// ofTimer returns the job in a timer, before any order is applied.
func ofTimer(timer wait.StoredTimer) *Job {
	c, err := wire.ParseCopy(timer.Record)
	job := OfCopy(&c, status.Waiting)
	job.Store, job.At, job.isLease = Timers, timer.Due, timer.Lease
	switch {
	case c.Verdict != "":
	case err != nil && !errors.Is(err, wire.ErrNewerVersion): // it becomes a dead letter when it fires
		job.State, job.Reason = status.Dead, shareq.ReasonMalformed
	case timer.IsPaused(): // the orders tell whether it still is
		job.State, job.At = status.Queued, c.EnqueuedAt
	case !timer.Due.After(time.Now()):
		job.State = status.Queued
	case timer.Lease:
		job.State = status.Running
	default:
		job.delayUntil(timer.Due)
	}
	return job
}

// ofTimerRecord returns nil for a record that is no timer.
func ofTimerRecord(raw *kgo.Record) *Job {
	timer, ok := wait.TimerOf(raw)
	if !ok {
		return nil
	}
	return ofTimer(timer).storedIn(Timers, raw)
}

// ofEntry takes a holder for queued: if it is in no other store, it is on its way to the retry topic.
func ofEntry(raw *kgo.Record, holding bool) *Job {
	entry := wait.EntryOf(raw)
	job := OfCopy(&entry.Job, status.Waiting).storedIn(Gates, raw)
	job.Gate = Gate{Type: entry.Rule.Type.String(), Rule: entry.Rule.Name, Key: entry.Key, Holding: holding}
	switch {
	case holding:
		job.State, job.standsIn, job.mayBeFetched = status.Queued, true, true
		job.stage = 0 // a job with steps may have come home since, with the permit
	case entry.Rule.Type == rule.Turn: // it waits only for a slot
		job.State = status.Queued
	case entry.Rule.Type == rule.Debounce && entry.Job.Due.After(time.Now()):
		job.delayUntil(entry.Job.Due)
	}
	return job
}

// ofHome returns a job with steps as its home has it. One that is away counts as a gate's holder does.
func ofHome(raw *kgo.Record, state wait.HomeState) *Job {
	entry := wait.EntryOf(raw)
	job := OfCopy(&entry.Job, status.Waiting).storedIn(Gates, raw)
	job.isAtHome, job.stage, job.isLease = true, 2*entry.Run+1, state == wait.HomeLeased
	job.standsIn, job.mayBeFetched, job.mayBeSent = state == wait.HomeAway, state == wait.HomeAway, state == wait.HomeDue
	switch {
	case job.State != status.Waiting, state == wait.HomeSuspended:
	case state == wait.HomeLeased:
		job.State = status.Running
	case state == wait.HomeTimed:
		job.delayUntil(entry.Due)
	default:
		job.State = status.Queued
	}
	return job
}

func ofStatus(raw *kgo.Record) (*Job, error) {
	r, err := status.Decode(raw)
	if err != nil {
		return nil, err
	}
	job := &Job{
		ID: r.ID, Kind: r.Kind, Tenant: r.Tenant, Batch: r.Batch, State: r.State, EnqueuedAt: r.EnqueuedAt, UpdatedAt: r.UpdatedAt, At: r.UpdatedAt,
		Due: r.Due, Error: r.Error, Reason: shareq.Reason(r.Reason), Spent: r.Spent, History: r.History, Outputs: r.Outputs, Birth: r.Birth,
		Parent: r.Parent, Steps: r.Steps,
	}
	if r.Sealed {
		job.Seal = &sealing.Subject{Kind: r.Kind, Tenant: r.Tenant}
	}
	if last := len(r.Attempts) - 1; job.Spent == 0 && last >= 0 { // format version 2 has no Spent
		job.Spent = r.Attempts[last].Number
	}
	return job.storedIn(Statuses, raw), nil
}

// withLaterLinks yields a job and then the links that are to follow it.
func (j *Job) withLaterLinks(yield func(*Job) bool) {
	if !yield(j) || (j.Copy.Verdict != "" && j.Copy.Verdict != wire.VerdictSucceeded) {
		return
	}
	for c := range j.Copy.LaterLinks() {
		link := OfCopy(c, status.Waiting)
		link.Store, link.Position, link.standsIn = j.Store, j.Position, true
		link.MayHaveEnded, link.isAtFront = j.MayHaveEnded, j.isAtFront
		if !yield(link) {
			return
		}
	}
}

// Detach lets go of the fetch that the job came in. If maxValueBytes is set, it leaves out a value
// or a result over that, and of such steps all but the one that is waiting.
func (j *Job) Detach(maxValueBytes int) *Job {
	if c := j.Copy; c != nil {
		if maxValueBytes > 0 && len(c.Value) > maxValueBytes {
			c.Value = nil
		}
		c.Key, c.Value, c.Headers = wire.Clone(c.Key, c.Value, c.Headers)
		c.Unknown, c.Journal = nil, ""
	}
	if maxValueBytes > 0 && len(j.Result) > maxValueBytes {
		j.Result = nil
	}
	if steps := (journal.Journal{Steps: j.Steps}); maxValueBytes > 0 && steps.Bytes() > maxValueBytes {
		j.Steps = steps.PendingOnly()
	}
	return j
}

// Message returns a job as a handler sees it, but with the attempts that are spent.
func Message(queue string, c *wire.Copy) shareq.Message {
	return shareq.Message{
		ID: c.ID, Kind: c.Kind, Queue: queue, Key: c.Key, Value: c.Value, Headers: c.Headers, Attempt: c.Attempts,
		EnqueuedAt: c.EnqueuedAt, Deadline: c.Deadline, Source: shareq.Position(c.Source), TopicID: c.TopicID,
		Batch: shareq.Batch(c.Batch.View()),
	}
}

// Checkpoint leaves out one that is damaged, so that a listing stays JSON.
func Checkpoint(c *wire.Copy) json.RawMessage {
	if data := []byte(c.Checkpoint); json.Valid(data) {
		return data
	}
	return nil
}

// IsTimedAtHome reports whether the job has steps, and waits at its home for a time.
func (j *Job) IsTimedAtHome() bool { return j.isAtHome && !j.Due.IsZero() }
