// Package workload is the jobs that the fault suite and the simulation give to workers, and the entries
// that those leave in a ledger. A job's number says which features it uses, and its arguments what its handler does.
package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
)

// Times are short, so that faults can outlast them.
const (
	LockDuration    = 5 * time.Second
	Lease           = 6 * time.Second
	PastLease       = Lease + 2*time.Second
	ShutdownTimeout = 3 * time.Second
	MaxAttempts     = 4
)

// Behaviour is what a job does when it runs.
type Behaviour uint8

// The behaviours.
const (
	Quick     Behaviour = iota
	Slow                // ends under its lock
	Long                // outlasts a lock and a lease
	Flaky               // fails twice
	Hopeless            // always fails
	Permanent           // fails for good
	Snoozing
	Delayed
	Crashing   // ends its process
	LastChance // fails until its last attempt, which is slow
	Resuming   // works in steps, with a checkpoint after each
	Unwanted   // is delayed, and cancelled at once
)

func (b Behaviour) String() string {
	return [...]string{"quick", "slow", "long", "flaky", "hopeless", "permanent", "snoozing", "delayed", "crashing", "last-chance", "resuming", "unwanted"}[b]
}

// mix is how many jobs in 10,000 behave each way, and for how long. The rest are
// quick; a crashing job counts as a fault.
var mix = []struct {
	behaviour   Behaviour
	share       int
	least, most time.Duration
}{
	{Slow, 100, 50 * time.Millisecond, 900 * time.Millisecond},
	{Long, 4, 2 * time.Second, PastLease},
	{Resuming, 20, time.Second, 4 * time.Second},
	{Flaky, 60, 0, 0},
	{Hopeless, 10, 0, 0},
	{Permanent, 40, 0, 0},
	{Snoozing, 50, 500 * time.Millisecond, 4 * time.Second},
	{Delayed, 100, 200 * time.Millisecond, 4 * time.Second},
}

// Plan is a job's arguments.
type Plan struct {
	Job       uint32        `json:"job"`
	Behaviour Behaviour     `json:"behaviour"`
	Duration  time.Duration `json:"duration,omitempty"`
	Steps     Steps         `json:"steps,omitempty"`
	Padding   string        `json:"padding,omitempty"`

	// Cost, if set, puts a job with limits under those that have costs. It then throttles one of them where it would snooze.
	Cost int `json:"cost,omitempty"`
	// Put, if set, is the number of the put whose schedule has made the job. Such a job does nothing, and is in no ledger.
	Put int `json:"put,omitempty"`
}

// DrawPlan returns a plan without a number, as the mix has them.
func DrawPlan(random *rand.Rand) Plan {
	draw := random.IntN(10_000)
	for _, m := range mix {
		if draw -= m.share; draw < 0 {
			return Plan{Behaviour: m.behaviour, Duration: Between(random, m.least, m.most)}
		}
	}
	return Plan{Behaviour: Quick}
}

// Between draws a duration.
func Between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}

// Backoff is first short enough to be spent under the lock, then takes a timer.
func Backoff(attempt int, _ error) time.Duration {
	if attempt == 1 {
		return 200 * time.Millisecond
	}
	return 1200 * time.Millisecond
}

// workingCopies of its padding are the memory that a job needs while it runs.
const workingCopies = 3

var errPlanned = errors.New("failed as planned")

// Perform does what a job's plan says, short of crashing. It returns how the run
// ended, and how long the job must now wait.
func Perform(ctx context.Context, job shareq.Job[Plan], note progressNote) (EventType, time.Duration, error) {
	defer runtime.KeepAlive(strings.Repeat(job.Args.Padding, workingCopies))
	switch p := job.Args; {
	case p.Behaviour == Slow, p.Behaviour == Long, p.Behaviour == LastChance && job.Attempt == MaxAttempts:
		select {
		case <-time.After(p.Duration):
		case <-ctx.Done():
			return Cancelled, 0, ctx.Err()
		}
	case p.Behaviour == Hopeless, p.Behaviour == LastChance, p.Behaviour == Flaky && job.Attempt <= 2:
		return Failed, Backoff(job.Attempt, nil), errPlanned
	case p.Behaviour == Resuming:
		if err := workInSteps(ctx, job, note); err != nil {
			return Cancelled, 0, err
		}
	case p.Behaviour == Permanent:
		return Refused, 0, shareq.Permanent(errPlanned)
	case p.Behaviour == Snoozing:
		if wait := time.Until(job.EnqueuedAt.Add(p.Duration)); wait > 0 {
			return Snoozed, wait, p.snooze(wait)
		}
	}
	return Succeeded, 0, nil
}

// Throttles returns the name of the limit that the job throttles as it snoozes, or "".
func (p Plan) Throttles() string {
	if p.Cost == 0 {
		return ""
	}
	return CostlyLimits[p.Job%2]
}

func (p Plan) snooze(wait time.Duration) error {
	if name := p.Throttles(); name != "" {
		return shareq.Throttle(name, wait)
	}
	return shareq.Snooze(wait)
}

// progressNote enters in the ledger how far a job has come.
type progressNote func(how EventType, value int64)

func workInSteps(ctx context.Context, job shareq.Job[Plan], note progressNote) error {
	const steps = 4
	var done int64
	if _, err := job.Restore(&done); err != nil {
		return err
	}
	note(Restored, done)
	for done < steps {
		select {
		case <-time.After(job.Args.Duration / steps):
		case <-ctx.Done():
			return ctx.Err()
		}
		done++
		job.SetProgress(int(done), steps)
		if job.Checkpoint(ctx, done) == nil { // it fails without timers
			note(Checkpointed, done)
		}
	}
	return nil
}
