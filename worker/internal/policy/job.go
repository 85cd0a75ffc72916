package policy

import "time"

// Job is all that the policy knows of a job.
type Job struct {
	// As its record has them.
	Attempts      int // spent before the record was written
	Suspicion     int
	SuspectLimit  int
	Due, Deadline time.Time
	Error         string
	Verdict       string // if set, how it is to end
	WasPaused     bool

	Deliveries  int // of the record, this one included
	MaxAttempts int
	Malformed   error
	Unreadable  bool // not even its bytes could be read, so no copy of it can be made
	Newer       bool // a newer release wrote the record
	Leased      bool // a lease has been begun, so there may be no lock to release

	HasPermits    bool // as its record had it
	HoldsDebounce bool // one of those is for a debounce that the worker knows

	NeedsTopics bool // it is part of a batch, a chain or a call, or is a signal
	IsSignal    bool
	Home        Standing // Homeless unless it has steps

	// It lacks the permit of a rule that applies to all its life, or to each run. A new job with steps lacks the first until it has been home.
	NeedsLifePermit, NeedsRunPermit bool
	// NeedsOnlyTurn means that this is the turn of a fair queue, without which another worker may have run the job in a rolling deploy.
	NeedsOnlyTurn bool
}

// Attempt returns the number of the next run. A crash may have cost some.
func (j *Job) Attempt() int { return min(j.Attempts+j.Deliveries, j.MaxAttempts) }

// IsExpired reports whether the job's deadline has passed, so that it must not start.
func (j *Job) IsExpired(now time.Time) bool { return !j.Deadline.IsZero() && !now.Before(j.Deadline) }
