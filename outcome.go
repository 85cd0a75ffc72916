package shareq

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/rule"
)

// Outcome is what a handler's error asks of the worker.
type Outcome int

// The outcomes of an attempt.
const (
	Succeeded Outcome = iota // the job is done
	Failed                   // retry it if it has attempts left
	Snoozed                  // run it again later, as the same attempt
	Rejected                 // make it a dead letter now
)

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	switch o {
	case Succeeded:
		return "succeeded"
	case Failed:
		return "failed"
	case Snoozed:
		return "snoozed"
	case Rejected:
		return "rejected"
	}
	return fmt.Sprintf("Outcome(%d)", int(o))
}

// OutcomeOf says what err means, however it is wrapped; the outermost of
// [Permanent], [RetryAfter], [Snooze] and [Throttle] counts. The wait is the one that was
// asked for, or 0 where the retry policy decides.
func OutcomeOf(err error) (outcome Outcome, wait time.Duration) {
	if err == nil {
		return Succeeded, 0
	}
	defer func() {
		if recover() != nil { // the Unwrap method of a typed nil
			outcome, wait = Failed, 0
		}
	}()
	if marked, ok := errors.AsType[*outcomeError](err); ok {
		return marked.outcome, marked.wait
	}
	return Failed, 0
}

// Permanent marks an error that no retry can fix: the job becomes a dead letter
// at once. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &outcomeError{outcome: Rejected, err: err}
}

// RetryAfter fails the attempt, even if err is nil, and replaces the policy's
// backoff with wait.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		err = errors.New("the handler asked for a retry")
	}
	return &outcomeError{outcome: Failed, wait: max(wait, 1), err: err}
}

// Snooze runs the job again after wait and costs no attempt. Give the job a
// [Deadline] if it could snooze for ever.
func Snooze(wait time.Duration) error {
	return &outcomeError{outcome: Snoozed, wait: max(wait, 1)}
}

// maxThrottle keeps a provider's mistake from closing a gate for good.
const maxThrottle = 24 * time.Hour

// Throttle is [Snooze] for a provider that asks to be left alone. It also closes the job's gate of
// the task's limit with that name, for all workers and for wait, up to a day. Jobs that have passed
// the gate still run. If the task has no such limit, or two, the attempt fails with an error that says so.
func Throttle(name string, wait time.Duration) error {
	wait = min(max(wait, 1), maxThrottle)
	return &outcomeError{outcome: Snoozed, wait: wait, err: &rule.ThrottleError{Name: strings.TrimSpace(name), Wait: wait}}
}

type outcomeError struct {
	outcome Outcome
	wait    time.Duration
	err     error
}

func (e *outcomeError) Error() string {
	if e.err == nil {
		return "snoozed for " + e.wait.String()
	}
	return e.err.Error()
}

func (e *outcomeError) Unwrap() error { return e.err }
