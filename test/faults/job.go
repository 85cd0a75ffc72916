package main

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
	lockDuration    = 5 * time.Second
	lease           = 6 * time.Second
	pastLease       = lease + 2*time.Second
	shutdownTimeout = 3 * time.Second
	maxAttempts     = 4
)

type behaviour uint8

const (
	quick     behaviour = iota
	slow                // ends under its lock
	long                // outlasts a lock and a lease
	flaky               // fails twice
	hopeless            // always fails
	permanent           // fails for good
	snoozing
	delayed
	crashing   // ends its process
	lastChance // fails until its last attempt, which is slow
	resuming   // works in steps, with a checkpoint after each
	unwanted   // is delayed, and cancelled at once
)

func (b behaviour) String() string {
	return [...]string{"quick", "slow", "long", "flaky", "hopeless", "permanent", "snoozing", "delayed", "crashing", "last-chance", "resuming", "unwanted"}[b]
}

// mix is how many jobs in 10,000 behave each way, and for how long. The rest are
// quick; a crashing job counts as a fault.
var mix = []struct {
	behaviour   behaviour
	share       int
	least, most time.Duration
}{
	{slow, 100, 50 * time.Millisecond, 900 * time.Millisecond},
	{long, 4, 2 * time.Second, pastLease},
	{resuming, 20, time.Second, 4 * time.Second},
	{flaky, 60, 0, 0},
	{hopeless, 10, 0, 0},
	{permanent, 40, 0, 0},
	{snoozing, 50, 500 * time.Millisecond, 4 * time.Second},
	{delayed, 100, 200 * time.Millisecond, 4 * time.Second},
}

// plan is a job's arguments.
type plan struct {
	Job       uint32        `json:"job"`
	Behaviour behaviour     `json:"behaviour"`
	Duration  time.Duration `json:"duration,omitempty"`
	Padding   string        `json:"padding,omitempty"`
}

func drawPlan(random *rand.Rand) plan {
	draw := random.IntN(10_000)
	for _, m := range mix {
		if draw -= m.share; draw < 0 {
			return plan{Behaviour: m.behaviour, Duration: between(random, m.least, m.most)}
		}
	}
	return plan{Behaviour: quick}
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}

// backoff is first short enough to be spent under the lock, then takes a timer.
func backoff(attempt int, _ error) time.Duration {
	if attempt == 1 {
		return 200 * time.Millisecond
	}
	return 1200 * time.Millisecond
}

// workingCopies of its padding are the memory that a job needs while it runs.
const workingCopies = 3

var errPlanned = errors.New("failed as planned")

// perform does what a job's plan says, short of crashing. It returns how the run
// ended, and how long the job must now wait.
func perform(ctx context.Context, job shareq.Job[plan], note progressNote) (eventType, time.Duration, error) {
	defer runtime.KeepAlive(strings.Repeat(job.Args.Padding, workingCopies))
	switch p := job.Args; {
	case p.Behaviour == slow, p.Behaviour == long, p.Behaviour == lastChance && job.Attempt == maxAttempts:
		select {
		case <-time.After(p.Duration):
		case <-ctx.Done():
			return cancelled, 0, ctx.Err()
		}
	case p.Behaviour == hopeless, p.Behaviour == lastChance, p.Behaviour == flaky && job.Attempt <= 2:
		return failed, backoff(job.Attempt, nil), errPlanned
	case p.Behaviour == resuming:
		if err := workInSteps(ctx, job, note); err != nil {
			return cancelled, 0, err
		}
	case p.Behaviour == permanent:
		return refused, 0, shareq.Permanent(errPlanned)
	case p.Behaviour == snoozing:
		if wait := time.Until(job.EnqueuedAt.Add(p.Duration)); wait > 0 {
			return snoozed, wait, shareq.Snooze(wait)
		}
	}
	return succeeded, 0, nil
}

// progressNote enters in the ledger how many steps a job has done.
type progressNote func(how eventType, steps int64)

func workInSteps(ctx context.Context, job shareq.Job[plan], note progressNote) error {
	const steps = 4
	var done int64
	if _, err := job.Restore(&done); err != nil {
		return err
	}
	note(restored, done)
	for done < steps {
		select {
		case <-time.After(job.Args.Duration / steps):
		case <-ctx.Done():
			return ctx.Err()
		}
		done++
		job.SetProgress(int(done), steps)
		if job.Checkpoint(ctx, done) == nil { // it fails without timers
			note(checkpointed, done)
		}
	}
	return nil
}
