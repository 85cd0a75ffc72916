package policy

import (
	"errors"
	"fmt"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// MaxHold is the longest wait of a worker without timers.
	MaxHold = 5 * time.Minute

	// LetterRetry is how long a dead letter waits for its topic, or for the next call of its hook.
	LetterRetry = 10 * time.Second

	// quickRetry is the longest wait that is spent holding the lock, to save a timer's writes.
	quickRetry = time.Second

	// newerRetry is how often a record of a newer release is offered to the workers again.
	newerRetry = 30 * time.Second

	// minLeaseAge spares the jobs that would end before a lease could be written.
	minLeaseAge = 20 * time.Millisecond

	// A process with handlers still running gets this to end its drain, and then to exit.
	drainTime, exitTime = 4 * time.Second, 15 * time.Second

	// A held job that is due sooner is released at shutdown. A later one's lock is left to
	// run out, or each worker that a rolling deploy stops would cost it a delivery.
	releaseWithin = 5 * time.Second
)

// Policy is the settings that decisions depend on.
type Policy struct {
	Timers        bool
	DeliveryLimit int
	Window        int // offsets that a partition delivers past its oldest unsettled record
	Lease         time.Duration

	Queue, Group string // as dead letters name them
	KeepsLetters bool   // there is a dead-letter topic
}

// Step decides what follows an event.
func (p *Policy) Step(job *Job, e Event) Decision {
	if job.Home == Homeless {
		return p.decide(job, &e)
	}
	return byHome(job, &e, p.decide(job, &e))
}

func (p *Policy) decide(job *Job, e *Event) Decision {
	switch e.Kind {
	case CanStart:
		return p.admit(job, e)
	case TicketFailed, Outbid, BidUndecided:
		return withoutBid(job, e)
	case NotStarted:
		if d := p.admit(job, e); d.Action != Run && d.Action != AwaitTurn {
			return d
		}
		return p.passOn(p.unstarted(job, e.Now))
	case NoTurn:
		return p.deferSuspect(job, e.Now, e.Jitter)
	case StillBusy:
		slow := e.Age >= p.Lease || (e.Age >= minLeaseAge && p.fillsWindow(e.Behind))
		if slow && p.Timers && !job.Leased && !job.Unreadable && !job.Newer {
			return Decision{Action: TakeLease}
		}
	case Returned:
		d := p.conclude(job, e)
		if res := &e.Result; res.Throttles.Type.IsLimit() { // whatever becomes of the job
			d.Throttle = &Throttle{Rule: res.Throttles, Until: e.Now.Add(res.Wait)}
		}
		return d
	case Outlived:
		if p.Timers { // or else its lock is released when the worker stops
			d := p.unchanged(job).timerAt(e.Now.Add(drainTime + min(p.Lease, exitTime)))
			d.Running = true
			return d
		}
	case Lost:
		return Decision{Action: Forget}
	case StillHeld:
		if p.Timers && p.fillsWindow(e.Behind) {
			return e.Pending.with(SetTimer)
		}
	case HoldCut:
		return p.cutHold(e.Pending, e.Now)
	case LeaseDue:
		return p.lease(job, e)
	case LeaseLapsed:
		d := p.unchanged(job).timerAt(e.Now)
		d.Running = true
		return d
	case TooLarge:
		d := p.unchanged(job)
		if e.Pending != nil {
			d = *e.Pending
		}
		return d.deadLetter(shareq.ReasonMalformed, "the job does not fit in the worker's own topics: "+e.Err.Error())
	case BadKey:
		return p.withoutKey(job, e)
	case LetterStuck, HookFailed:
		if p.Timers && !job.Unreadable {
			return e.Pending.timerAt(e.Now.Add(LetterRetry))
		}
	}
	return Decision{Action: Continue}
}

// Late reports whether a record must leave its topic before more crashes can make
// the broker archive it, which it would do without a word.
func (p *Policy) Late(deliveries int) bool {
	if p.Timers {
		return deliveries >= min(3, p.DeliveryLimit)
	}
	return deliveries >= p.DeliveryLimit
}

// Last reports whether the broker archives the record if this delivery is not settled.
func (p *Policy) Last(deliveries int) bool { return deliveries >= p.DeliveryLimit }

func (p *Policy) fillsWindow(behind int64) bool { return behind >= int64(p.Window/2) }

// unchanged is a decision that costs the job nothing.
func (p *Policy) unchanged(job *Job) Decision {
	return Decision{Attempts: job.Attempt() - 1, Suspicion: p.suspicion(job), SuspectLimit: job.SuspectLimit, Due: job.Due, Message: job.Error}
}

// unstarted is unchanged for a job that has yet to start. The record's earlier deliveries cost it no
// attempt if none of them can have run it, and no suspicion if none can have run its key function either.
func (p *Policy) unstarted(job *Job, now time.Time) Decision {
	d, undue := p.unchanged(job), job.Due.After(now)
	if p.Timers && (undue || job.NeedsLifePermit || (job.NeedsRunPermit && !job.NeedsOnlyTurn)) {
		d.Attempts = min(job.Attempts, d.Attempts)
	}
	if p.Timers && undue && !job.NeedsLifePermit {
		d.Suspicion = job.Suspicion
	}
	return d
}

// admit decides whether a job may run now.
func (p *Policy) admit(job *Job, e *Event) Decision {
	d, late, now := p.unstarted(job, e.Now), p.Late(job.Deliveries), e.Now
	mayRunUserCode := !late && (job.Suspicion < suspect || job.Leased) // a key function may be what kills the process
	switch {
	case job.Newer:
		return d.timerAt(now.Add(newerRetry))
	case job.Home == Arriving && job.Verdict == "" && job.Malformed == nil: // even to end, since a fault may have doubled it
		return d.with(GoHome)
	case job.Verdict == wire.VerdictSucceeded && job.Home > Arriving:
		d.Attempts = job.Attempts
		return d.with(Accept)
	case job.Verdict == wire.VerdictErased:
		return erased(job)
	case job.Verdict == wire.VerdictCancelled, e.Cancelled && (job.Verdict == "" || wire.Skips(job.Verdict)):
		return Decision{Action: Cancel, Attempts: job.Attempts}
	case wire.Skips(job.Verdict):
		return Decision{Action: Skip, Attempts: job.Attempts}
	case job.Verdict != "":
		d.Attempts = job.Attempts
		return d.deadLetter(shareq.Reason(job.Verdict), job.Error)
	case job.Malformed != nil:
		return d.deadLetter(shareq.ReasonMalformed, job.Malformed.Error())
	case job.NeedsTopics && !p.Timers:
		return d.deadLetter(shareq.ReasonMalformed, "batches, chains and signals need the worker's own topics; turn off DisableTimers (SHAREQ_DISABLE_TIMERS)")
	case job.Suspicion >= crashed:
		return d.deadLetter(shareq.ReasonCrashed, "the job's worker died or lost touch with Kafka each time that it ran, even after it had started with no other job beside it")
	case late && !p.Timers:
		d.Attempts = job.Deliveries - 1
		return d.deadLetter(shareq.ReasonDeliveryLimit, fmt.Sprintf("delivered %d times without a result, as happens when processes crash or restart", d.Attempts))
	case job.IsExpired(now):
		return expired(job, d)
	case job.IsSignal && !job.Due.After(now): // no pause holds it, or its wait could time out meanwhile
		return d.with(Deliver)
	case job.NeedsLifePermit && mayRunUserCode:
		return d.with(EnterGate)
	case job.NeedsLifePermit && job.Suspicion == 0:
		// Its handler has never run, so it gets one more try at its gate as an ordinary job.
		// A suspect waits as a timer, for which no gate remembers a key.
		d.Suspicion = suspect - 1
		return d.with(Requeue)
	case job.Due.After(now):
		return p.atGateIfDebounced(job, p.postpone(job, d.with(Hold), job.Due.Sub(now), now), now)
	case e.Paused:
		d.Parked = true
		return d.with(SetTimer)
	case late, job.HasPermits && job.Deliveries > 1 && !job.IsSuspect(): // its gates must know that it was sent before it can crash again
		return d.with(Requeue)
	case job.Suspicion >= suspect && !job.Leased:
		return d.with(AwaitTurn)
	case job.WasPaused && job.HoldsDebounce && !job.Leased:
		return d.reenter()
	case e.ThrottledUntil.After(now):
		return p.atGateIfDebounced(job, p.postpone(job, d.with(Hold), e.ThrottledUntil.Sub(now), now), now)
	case job.NeedsRunPermit:
		return d.with(EnterGate)
	}
	return d.with(Run)
}

// conclude decides what follows a run.
func (p *Policy) conclude(job *Job, e *Event) Decision {
	res, now := &e.Result, e.Now
	switch {
	case res.Outcome == shareq.Succeeded:
		return Decision{Action: Accept, Attempts: job.Attempt() - 1}
	case errors.Is(res.Interrupted, shareq.ErrLockLost):
		return Decision{Action: Forget}
	case errors.Is(res.Interrupted, ErrErased):
		return erased(job)
	case e.Cancelled, errors.Is(res.Interrupted, shareq.ErrCancelled):
		return Decision{Action: Cancel, Attempts: job.Attempts}
	case errors.Is(res.Interrupted, ErrExpired):
		return expired(job, p.unchanged(job))
	case res.Interrupted != nil:
		return p.passOn(p.unchanged(job))
	case res.Suspended:
		d := p.unchanged(job).timerAt(now)
		d.Suspends = true
		return d
	case res.Outcome == shareq.Snoozed:
		// The suspicion stays: a limiter may have snoozed the job before its handler ran.
		return p.atGateIfDebounced(job, p.postpone(job, p.unchanged(job).with(Hold), res.Wait, now), now)
	}

	// The suspicion goes: the process has survived a run, and attempts are bounded.
	d := Decision{Action: HoldThenRelease, Attempts: job.Attempt(), Due: job.Due, Message: res.Message}
	switch {
	case res.Outcome == shareq.Rejected && res.BadSeal:
		return d.deadLetter(shareq.ReasonBadSeal, res.Message)
	case res.Outcome == shareq.Rejected && res.Undecodable:
		return d.deadLetter(shareq.ReasonUndecodable, res.Message)
	case res.Outcome == shareq.Rejected:
		return d.deadLetter(shareq.ReasonPermanent, res.Message)
	case job.Attempt() >= job.MaxAttempts:
		return d.deadLetter(shareq.ReasonExhausted, res.Message)
	}
	d = p.postpone(job, d, res.Wait, now)
	keepsLock := e.MayHold && !job.Leased && !job.HasPermits && job.Suspicion == 0 && !p.Late(job.Deliveries+1)
	if p.Timers && keepsLock && res.Wait <= quickRetry {
		return d.with(HoldThenRelease)
	}
	return p.atGateIfDebounced(job, d, now)
}

// atGateIfDebounced takes a decision to set a timer. A debounced job that kept its permit in a long wait
// would hold up the newer jobs that should replace it. A suspect does so anyway, as its key function may be what crashes.
func (p *Policy) atGateIfDebounced(job *Job, d Decision, now time.Time) Decision {
	if job.HoldsDebounce && d.Due.Sub(now) > quickRetry && d.Suspicion < suspect {
		return d.reenter()
	}
	return d
}

// withoutKey decides for a job whose arguments gave no key or no cost for its next gate.
func (p *Policy) withoutKey(job *Job, e *Event) Decision {
	outcome, wait := shareq.OutcomeOf(e.Err)
	switch {
	case e.Pending.Reenters: // it has passed that gate before, and can wait with its permit
		return e.Pending.with(SetTimer)
	case errors.Is(e.Err, ErrErased):
		return erased(job)
	case errors.Is(e.Err, sealing.ErrDamaged):
		return e.Pending.deadLetter(shareq.ReasonBadSeal, e.Err.Error())
	case errors.Is(e.Err, shareq.ErrUndecodable):
		return e.Pending.deadLetter(shareq.ReasonUndecodable, e.Err.Error())
	case errors.Is(e.Err, rule.ErrBadCost):
		return e.Pending.deadLetter(shareq.ReasonBadCost, e.Err.Error())
	case wait == 0:
		return e.Pending.deadLetter(shareq.ReasonBadKey, e.Err.Error())
	case outcome == shareq.Snoozed, job.Due.After(e.Now): // a job that is not due spends no attempt
		return p.postpone(job, *e.Pending, wait, e.Now)
	}
	// The codec has asked for a retry, as it would have done just before the handler.
	d := Decision{Attempts: e.Pending.Attempts + 1, Due: job.Due, Message: wire.ClipError(e.Err.Error())}
	if d.Attempts >= job.MaxAttempts {
		return d.deadLetter(shareq.ReasonExhausted, d.Message)
	}
	return p.postpone(job, d, wait, e.Now)
}

// passOn gives up a job that has not failed.
func (p *Policy) passOn(d Decision) Decision {
	if p.Timers {
		return d.with(Requeue)
	}
	return d.with(Release)
}

func erased(job *Job) Decision {
	return Decision{Action: Cancel, Erased: true, Attempts: job.Attempts, Message: ErrErased.Error()}
}

func expired(job *Job, d Decision) Decision {
	message := "the deadline passed at " + string(wire.FormatTime(job.Deadline))
	if job.Error != "" {
		message += "; the last error was: " + job.Error
	}
	return d.deadLetter(shareq.ReasonExpired, message)
}

// postpone makes a job wait by a timer or, where there are none, as d says.
func (p *Policy) postpone(job *Job, d Decision, pause time.Duration, now time.Time) Decision {
	d.Due = now.Add(pause)
	if d.Due.Before(job.Due) { // a pause too long for a Duration
		d.Due = job.Due
	}
	if !job.Deadline.IsZero() && d.Due.After(job.Deadline) {
		d.Due = job.Deadline // when it expires
	}
	switch {
	case p.Timers:
		return d.with(SetTimer)
	case d.Due.Sub(now) > MaxHold:
		return d.deadLetter(shareq.ReasonWaitTooLong, fmt.Sprintf("due at %s, but a worker without timers waits at most %v", wire.FormatTime(d.Due), MaxHold))
	}
	return d
}

func (p *Policy) cutHold(held *Decision, now time.Time) Decision {
	switch {
	case p.Timers:
		return held.with(SetTimer)
	case held.Due.Sub(now) > releaseWithin:
		return held.with(LetExpire)
	}
	return held.with(Release)
}

// lease returns the timer that is to bring a job back if this worker dies.
func (p *Policy) lease(job *Job, e *Event) Decision {
	var d Decision
	if e.Pending != nil { // the job's end is decided, so a crash can leave undone only what runs no handler
		d = *e.Pending
	} else {
		d = p.lapsed(job, e.Suspects, e.Age)
	}
	d.Running = true
	return d.timerAt(e.Now.Add(p.Lease + p.Lease/10)) // the timers' owner has a clock of its own
}
