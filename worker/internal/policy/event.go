package policy

import (
	"fmt"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/rule"
)

// EventKind says what has happened to a job.
type EventKind uint8

// The events. Each names the fields of [Event] that it uses, beside Now.
const (
	CanStart     EventKind = iota // it was fetched, its hold has ended, or it has a slot: ThrottledUntil
	NotStarted                    // it has waited too long for a slot, or the worker is stopping
	NoTurn                        // a suspect has waited too long for its turn: Jitter
	StillBusy                     // its handler or its dead-letter hook has yet to return: Age, Behind
	Returned                      // its handler has returned: Result, MayHold
	Outlived                      // the worker is stopping, and its handler has not returned
	Lost                          // neither a lock nor a lease covers it
	StillHeld                     // it is being held: Pending, Behind
	HoldCut                       // the worker is stopping while it is held: Pending
	LeaseDue                      // its lease is to be written: Suspects, Age of the lease, and Pending once its letter is written
	LeaseLapsed                   // its lease has run out while the worker lived, so no crash is to be counted
	TooLarge                      // what follows it does not fit its topic: Pending, Err
	HookFailed                    // its letter is written, and the hook must be called again: Pending
	BadKey                        // the key of its next gate cannot be had: Pending, Err
	LetterStuck                   // its dead letter could not be written: Pending
	TicketFailed                  // the records that its ticket names cannot all be read: Pending
	Outbid                        // another copy has bid first
	BidUndecided                  // it cannot learn whether its bid was the first: Pending
)

// Event is something that has happened to a job.
type Event struct {
	Kind EventKind
	Now  time.Time

	// What the orders say of the job, for an event that [Event.HeedsOrders].
	Cancelled, Paused bool

	Result   Result
	Pending  *Decision // the decision that is being carried out
	Age      time.Duration
	Behind   int64   // offsets that its partition has come past it
	Suspects int     // that this worker runs or is about to
	Jitter   float64 // at random from 0 to 1
	MayHold  bool    // there is memory to keep it waiting
	Err      error

	ThrottledUntil time.Time // a gate that it has passed is closed until then, as far as this worker knows
}

// HeedsOrders reports whether a cancellation or a pause can change what follows the event.
// After any other, the job comes to one of these.
func (e *Event) HeedsOrders() bool {
	return e.Kind == CanStart || e.Kind == NotStarted || (e.Kind == Returned && e.Result.Outcome != shareq.Succeeded)
}

// Result is how a run ended.
type Result struct {
	Outcome     shareq.Outcome
	Wait        time.Duration // until the next run
	Undecodable bool
	BadSeal     bool    // it is rejected since a sealed value is damaged
	LacksKey    bool    // a snooze is for want of one
	Suspended   bool    // a snooze is that of a step which waits
	Throttles   rule.ID // the limit whose gate a snooze closes; zero for none
	Message     string
	Interrupted error // why the worker cancelled the handler, if it did
}

// ErrErased interrupts the run of a job that can never be opened, before its handler is called.
var ErrErased = fmt.Errorf("%w, since its tenant's keys are erased", shareq.ErrCancelled)

// The reasons for which a job that has gathered is left out of its bulk handler's call. To middleware
// each is like a shutdown: the handler has not failed.
var (
	ErrPaused  error = leftOutError("shareq: the job was paused before its call")
	ErrExpired error = leftOutError("shareq: the job's deadline passed before its call")
)

type leftOutError string

func (e leftOutError) Error() string      { return string(e) }
func (leftOutError) Is(target error) bool { return target == shareq.ErrShutdown }
