package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// quickRetry is the longest wait that is spent holding the lock, to save a timer's writes.
	quickRetry = time.Second

	// maxHold is the longest wait of a worker without timers.
	maxHold = 5 * time.Minute
)

// A job's suspicion grows by one each time that its lease lapses. Late deliveries
// raise it to suspect at once.
const (
	suspect = 2 // runs under a lease; after a further lapse, one at a time
	alone   = 4 // runs with no other job in its worker
	crashed = 5 // is a dead letter
)

// rules decides what becomes of a job. It touches neither Kafka nor the clock.
type rules struct {
	timers        bool
	deliveryLimit int
}

// delivery is all that the rules know of a job.
type delivery struct {
	wire.Copy
	deliveries  int
	maxAttempts int
	malformed   error
}

// spent is the attempts before this one. A crash may have cost some.
func (d *delivery) spent() int { return min(d.Attempts+d.deliveries, d.maxAttempts) - 1 }

func (d *delivery) attempt() int { return d.spent() + 1 }

// result is how a run ended.
type result struct {
	outcome     shareq.Outcome
	wait        time.Duration // until the next run
	undecodable bool
	message     string
	interrupted error // why the worker cancelled the handler, if it did
}

type action int

const (
	run     action = iota
	accept         // ACCEPT
	release        // RELEASE when due, or a timer if the lock cannot be kept until then
	hold           // keep the lock until due, then admit the job again
	wait           // timer, then ACCEPT
	requeue        // copy to the retry topic, then ACCEPT
	bury           // dead letter, then REJECT
	forget         // the job is no longer ours
)

// verdict is an action, and the job as its successor is to have it.
type verdict struct {
	action    action
	attempts  int
	suspicion int
	due       time.Time
	reason    shareq.Reason
	message   string
}

// unchanged is a verdict that costs the job nothing.
func (d *delivery) unchanged(a action) verdict {
	return verdict{action: a, attempts: d.spent(), suspicion: d.Suspicion, due: d.Due, message: d.Error}
}

func (v verdict) buried(reason shareq.Reason, message string) verdict {
	v.action, v.reason, v.message = bury, reason, message
	return v
}

// late reports whether the record must leave before more crashes can make the
// broker archive it, which it would do without a word.
func (r rules) late(deliveries int) bool {
	if r.timers {
		return deliveries >= min(3, r.deliveryLimit)
	}
	return deliveries >= r.deliveryLimit
}

// admit decides whether a job may run now.
func (r rules) admit(d *delivery, now time.Time) verdict {
	v := d.unchanged(run)
	late := r.late(d.deliveries)
	if late {
		v.suspicion = max(v.suspicion, suspect)
	}
	switch {
	case d.Verdict != "":
		v.attempts = d.Attempts
		return v.buried(shareq.Reason(d.Verdict), d.Error)
	case d.malformed != nil:
		return v.buried(shareq.ReasonMalformed, d.malformed.Error())
	case d.Suspicion >= crashed:
		return v.buried(shareq.ReasonCrashed, "the job's process died each time that it ran, the last time with no other job beside it")
	case late && !r.timers:
		v.attempts = d.deliveries - 1
		return v.buried(shareq.ReasonDeliveryLimit, fmt.Sprintf("delivered %d times without a result, as happens when processes crash or restart", d.deliveries-1))
	case !d.Deadline.IsZero() && !now.Before(d.Deadline):
		message := "the deadline passed at " + string(wire.FormatTime(d.Deadline))
		if d.Error != "" {
			message += "; the last error was: " + d.Error
		}
		return v.buried(shareq.ReasonExpired, message)
	case d.Due.After(now):
		return r.postpone(d, v, hold, d.Due.Sub(now), now)
	case late:
		v.action = requeue
	}
	return v
}

// conclude decides what follows a run.
func (r rules) conclude(d *delivery, res result, now time.Time) verdict {
	switch {
	case res.outcome == shareq.Succeeded:
		return verdict{action: accept}
	case errors.Is(res.interrupted, shareq.ErrLockLost):
		return verdict{action: forget}
	case res.interrupted != nil:
		return r.passOn(d)
	}

	v := d.unchanged(wait)
	v.suspicion = 0 // the process has survived it
	if res.outcome == shareq.Snoozed {
		return r.postpone(d, v, hold, res.wait, now)
	}
	v.attempts, v.message = d.attempt(), res.message
	switch {
	case res.outcome == shareq.Rejected && res.undecodable:
		return v.buried(shareq.ReasonUndecodable, res.message)
	case res.outcome == shareq.Rejected:
		return v.buried(shareq.ReasonPermanent, res.message)
	case d.attempt() >= d.maxAttempts:
		return v.buried(shareq.ReasonExhausted, res.message)
	}
	v = r.postpone(d, v, release, res.wait, now)
	if r.timers && res.wait <= quickRetry && d.Suspicion == 0 && !r.late(d.deliveries+1) {
		v.action = release
	}
	return v
}

// passOn gives up a job that has not failed.
func (r rules) passOn(d *delivery) verdict {
	if r.timers {
		return d.unchanged(requeue)
	}
	v := d.unchanged(release)
	v.due = time.Time{}
	return v
}

// postpone makes a job wait by a timer or, where there are none, by holding.
func (r rules) postpone(d *delivery, v verdict, holding action, pause time.Duration, now time.Time) verdict {
	v.due = now.Add(pause)
	if v.due.Before(d.Due) { // a pause too long for a Duration
		v.due = d.Due
	}
	if !d.Deadline.IsZero() && v.due.After(d.Deadline) {
		v.due = d.Deadline // when it expires
	}
	switch {
	case r.timers:
		v.action = wait
	case v.due.Sub(now) > maxHold:
		return v.buried(shareq.ReasonWaitTooLong, fmt.Sprintf("due at %s, but a worker without timers waits at most %v", wire.FormatTime(v.due), maxHold))
	default:
		v.action = holding
	}
	return v
}
