package policy

import (
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/rule"
)

// Action is what is to be done with a job.
type Action uint8

// The actions.
const (
	Continue        Action = iota // go on as before
	Run                           // start it as soon as there is a slot
	AwaitTurn                     // start it under a lease, when its turn among the suspects comes
	TakeLease                     // trade its lock for a lease
	Accept                        // ACCEPT
	Cancel                        // count it as cancelled, then ACCEPT
	Skip                          // count it as skipped, then ACCEPT
	Release                       // RELEASE
	LetExpire                     // leave its lock to run out after the worker has stopped
	Hold                          // keep the lock until due, then ask again
	HoldThenRelease               // keep the lock until due, then RELEASE
	SetTimer                      // timer, then ACCEPT
	Requeue                       // copy to the retry topic, then ACCEPT
	EnterGate                     // entry at the first gate whose permit it lacks, then ACCEPT
	GoHome                        // a job with steps to its home, for a ticket, then ACCEPT
	Bid                           // bid for the run on its ticket, then ask again
	Discard                       // give back the permits of a copy that does not act for its job, then ACCEPT
	Deliver                       // a signal to its job's home, then ACCEPT
	DeadLetter                    // dead letter, then REJECT
	Forget                        // it is no longer this worker's
)

// Decision is an action, and the job as the record that follows it is to have it.
type Decision struct {
	Action       Action
	Running      bool // the timer stands for a run, as a lease does
	Parked       bool // the timer waits for the end of a pause, and not for Due
	KeepsPermits bool // while the timer waits
	Reenters     bool // the gate is that of the debounce whose permit it has
	Suspends     bool // the timer waits for the pending step of the job's journal
	Erased       bool // the job is cancelled for that, and by no order
	Attempts     int
	Suspicion    int
	SuspectLimit int
	Due          time.Time
	Reason       shareq.Reason
	Message      string

	Throttle *Throttle // nil unless the handler has asked for one
}

// Throttle closes the job's gate of a limit.
type Throttle struct {
	Rule  rule.ID
	Until time.Time
}

func (d Decision) with(action Action) Decision {
	d.Action = action
	return d
}

func (d Decision) timerAt(due time.Time) Decision {
	d.Action, d.Due = SetTimer, due
	return d
}

func (d Decision) deadLetter(reason shareq.Reason, message string) Decision {
	d.Action, d.Reason, d.Message = DeadLetter, reason, message
	return d
}

// Replaces reports whether the decision begins with a record that takes the job's place.
func (d Decision) Replaces() bool {
	switch d.Action {
	case SetTimer, Requeue, EnterGate, GoHome, Deliver, DeadLetter:
		return true
	}
	return false
}

// Ends reports whether the job is over once the decision is carried out.
func (d Decision) Ends() bool {
	return d.Action == Accept || d.Action == Cancel || d.Action == Skip || d.Action == DeadLetter
}

// reenter has a debounced job wait at its gate again, where a newer one can replace it.
func (d Decision) reenter() Decision {
	d.Action, d.Reenters = EnterGate, true
	return d
}
