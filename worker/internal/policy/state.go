package policy

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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

	// KeepStatus is 0 unless the job has a status. The others are of use only then.
	KeepStatus time.Duration
	History    status.History
	Outputs    status.Outputs
	GaveWay    bool // its run has succeeded only because another job with its id had

	Started   bool // its handler has been called, so its rates are used
	Cancelled bool
}

// Status returns the job's status in a state.
func (s *State) Status(state status.State) status.Record {
	return status.Record{
		ID: s.Job.ID, Kind: s.Job.Kind, Birth: s.Job.Born(), EnqueuedAt: s.Job.EnqueuedAt,
		State: state, UpdatedAt: s.Now.UTC(), Expires: s.Now.Add(s.KeepStatus),
		History: s.History, Outputs: s.Outputs,
	}
}

// nextCopy returns the job as a decision leaves it.
func (s *State) nextCopy(d *Decision, permits []wire.Permit) wire.Copy {
	next := *s.Job
	next.Permits = permits
	next.Attempts, next.Suspicion, next.SuspectLimit = d.Attempts, d.Suspicion, d.SuspectLimit
	next.Due, next.Error, next.Verdict = d.Due, d.Message, string(d.Reason)
	next.WasPaused = d.Parked && s.Facts.HoldsDebounce
	if s.KeepStatus > 0 {
		next.History = s.History.String()
	}
	return next
}

// Timer returns the timer or lease that a decision calls for.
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
func (s *State) Return(p wire.Permit, succeeded bool) wait.Return {
	r := wait.Return{Permit: p, Job: s.Job}
	if s.IsUsedRate(p) || (p.Rule.Type.ForLife() && succeeded && !s.Cancelled) {
		r.UsedAt = s.Now
	}
	return r
}
