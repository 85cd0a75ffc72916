package policy

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// State is all that the records which follow a job are made from.
type State struct {
	Job   *wire.Copy
	Facts *Job
	At    wire.Position // of the record that the worker holds
	Now   time.Time

	KeepStatus time.Duration // 0 unless the job is tracked
	History    status.History
	Outputs    status.Outputs
	GaveWay    bool // its run has succeeded only because another job with its id had

	Started      bool // its handler has been called, so its rates are used
	StartedWith  []wire.Permit
	Turn         wait.Report // if it has had one in a fair queue
	Cancellation control.Cancellation

	Run *Execution // nil unless the job has steps, and has bid
}

// SuccessIsPlain reports whether an untracked job's success needs no status. It does need one where something else
// would be shown: the death of the job that it replays, or a cancellation that came too late or was for an earlier job.
func SuccessIsPlain(job *wire.Copy, c control.Cancellation) bool {
	return job.History == "" && !c.Covers && !c.MatchesID
}

// leavesStatus is for a decision that ends the job.
func (s *State) leavesStatus(d *Decision) bool {
	switch {
	case d.Action == Skip && s.Job.Doubled: // it shares its birth, and so its status, with the copy that goes on
		return false
	case s.KeepStatus > 0:
		return true
	case d.Action == Accept:
		return !SuccessIsPlain(s.Job, s.Cancellation)
	}
	// The job that it gives way to may leave no status, and the skip would then be taken for that one's end.
	return d.Action != Skip || !s.Job.SameJob
}

// Status returns the job's status in a state.
func (s *State) Status(state status.State) status.Record {
	record := status.Record{
		ID: s.Job.ID, Kind: s.Job.Kind, Tenant: s.Job.Tenant(), Batch: s.Job.MemberOf(), Birth: s.Job.Born(), EnqueuedAt: s.Job.EnqueuedAt,
		State: state, UpdatedAt: s.Now.UTC(), Expires: s.Now.Add(cmp.Or(s.KeepStatus, status.DefaultKeep)),
		History: s.History, Outputs: s.Outputs, Sealed: s.Job.Sealed,
	}
	if s.Job.Parent != nil {
		record.Parent = s.Job.Parent.ID
	}
	if s.Run != nil && state.Ended() { // until then its home has them
		record.Steps = s.Run.Journal.Brief()
	}
	return record
}

// nextCopy returns the job as a decision leaves it.
func (s *State) nextCopy(d *Decision, permits []wire.Permit) wire.Copy {
	next := *s.Job
	next.Permits = permits
	next.Attempts, next.Suspicion, next.SuspectLimit = d.Attempts, d.Suspicion, d.SuspectLimit
	next.Due, next.Error, next.Verdict = d.Due, d.Message, string(d.Reason)
	next.WasPaused = d.Parked && s.Facts.HoldsDebounce
	next.History, next.Ticket = s.storedHistory(), s.Job.Ticket.PassedOn()
	return next
}

// storedHistory gives an untracked job a history if a mark matches its id, since the mark may expire before the job succeeds.
func (s *State) storedHistory() string {
	if s.KeepStatus > 0 || s.Cancellation.MatchesID {
		return s.History.String()
	}
	return s.Job.History
}

// Timer returns the timer or lease that a decision calls for. Only a lease needs a key.
func (s *State) Timer(key string, d *Decision, permits []wire.Permit) wait.Timer {
	t := wait.Timer{Key: key, Due: d.Due, Lease: d.Running}
	if d.Parked {
		t.Due = wait.PausedDue()
	}
	if s.Facts.Newer && d.Reason == "" { // only a newer worker can tell what its headers mean
		t.Record = &kgo.Record{Key: s.Job.Key, Value: s.Job.Value, Headers: s.Job.Headers}
	} else {
		next := s.nextCopy(d, permits)
		t.Record = next.Record("")
	}
	return t
}

// IsUsedRate reports whether a permit is that of a rate whose run has started.
func (s *State) IsUsedRate(p wire.Permit) bool { return p.Rule.Type == rule.Rate && s.Started }

// Return gives a permit back. Its gate remembers a run that has started for a rate, and a success for
// a unique or debounce rule. A job that was enqueued in place of a cancelled one must run, though.
// The gate of an order remembers any end of a job with steps that may have another entry there.
func (s *State) Return(p wire.Permit, succeeded bool) wait.Return {
	r := wait.Return{Permit: p, Job: s.Job, Report: s.Turn}
	switch {
	case p.Rule.Type == rule.Ordered:
		if s.Run != nil && s.Run.Ending != nil && s.wasBornInRetryTopic() {
			r.UsedAt = wait.RememberedUntil(s.Job, s.Run.Journal)
		}
	case s.IsUsedRate(p), p.Rule.Type.ForLife() && succeeded && !s.Cancellation.Covers:
		r.UsedAt = s.Now
	}
	return r
}

// wasBornInRetryTopic is for a job with steps, whose runs all come from there. The others of an
// ordered queue were moved to their gates by an owner, which gives no job a second entry.
func (s *State) wasBornInRetryTopic() bool {
	return !s.Job.ReadyAt.IsZero() || s.Job.Born().Topic == s.At.Topic
}
