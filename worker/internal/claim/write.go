package claim

import (
	"time"

	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

var letterWasParked = rare.Mark("a dead letter waits as a timer for its topic")

// writes is the [plan.Host] of a claim's pending decision. Its methods run under the claim's lock.
// Meanwhile the job's lock is renewed and its lease extended.
type writes struct {
	claim    *Claim
	place    policy.Place
	failures int

	letter   *wire.WrittenLetter // of a job that dies; At is set once that is written
	parking  bool                // the letter's topic has failed, so a timer is to bring it back
	replaced bool                // the record that takes the job's place is written
}

// writeThenAcknowledge carries out the pending decision.
func (c *Claim) writeThenAcknowledge(place policy.Place) {
	c.enter(writing)
	w := &writes{claim: c, place: place}
	if w.mayWrite() {
		w.start()
	}
}

// mayWrite gives up a job that is no longer the worker's, unless the writes can still be of use.
func (w *writes) mayWrite() bool {
	c, now := w.claim, w.claim.now()
	// No other delivery follows a last one. And a lease that has run out may not have fired yet,
	// in which case a success can still end the job.
	isOfUse := c.isLast() || (c.settled && c.pending.Action == policy.Accept)
	if c.run != nil { // its home may have given the job's end to another run, but an undecided one only gives its permits back
		isOfUse = c.run.IsUndecided
	}
	if isOfUse || c.owned(now) {
		return true
	}
	w.finish()
	c.step(policy.Event{Kind: policy.Lost, Now: now})
	return false
}

func (w *writes) start() {
	c := w.claim
	cfg, state := &c.m.cfg, c.stateAt(c.now())
	if c.pending.Action == policy.DeadLetter && c.Job.Written == nil {
		w.letter = &wire.WrittenLetter{FailedAt: state.Now}
		if !cfg.Policy.KeepsLetters {
			cfg.Log.Error("a job failed for good, and there is no dead-letter topic to keep it",
				"job", c, "reason", c.pending.Reason, "error", wire.ClipError(c.Job.Seal().HideText(c.pending.Message)))
			cfg.Events.DeadLettered(c.pending.Reason)
		}
	}
	plan.Execute(cfg.Policy.Plan(&state, &c.pending, w.place), w)
}

// Start implements [plan.Host].
func (w *writes) Start(write *plan.Write, done func(wire.Position, error)) {
	w.claim.m.cfg.Store.Write(write, func(at wire.Position, err error) {
		w.claim.mu.Lock()
		defer w.claim.mu.Unlock()
		done(at, err)
	})
}

// Finished implements [plan.Host].
func (w *writes) Finished(write *plan.Write, at wire.Position, err error) {
	c := w.claim
	cfg, d := &c.m.cfg, &c.pending
	wasReplaced := w.replaced
	w.replaced = w.replaced || write.Target != plan.Permits // by this write, or by one of an earlier stage
	switch {
	case err != nil:
		cfg.Log.Error("a job's status does not fit its topic; raise max.message.bytes", "job", c, "error", err)
	case write.Target == plan.Permits:
		// A gate that remembers the job's success deletes its next entry as a repeat. So a lease keeps that permit:
		// if the worker dies before the status and the next link are written, the job must come back to write them.
		returned, isReturn := write.Record.(wait.Return)
		if isReturn && (returned.UsedAt.IsZero() || !returned.Permit.Rule.Type.ForLife()) {
			c.dropPermit(returned.Permit)
		}
	case write.Target == plan.DeadLetters:
		w.letter.At = at
		cfg.Log.Warn("a job became a dead letter", "job", c, "reason", d.Reason, "error", wire.ClipError(c.Job.Seal().HideText(d.Message)), "letter", at.String())
		cfg.Events.DeadLettered(d.Reason)
	case write.Target == plan.Gates && d.Action == policy.Deliver && !wasReplaced:
		cfg.Events.SignalDelivered()
	case write.Target == plan.Timers:
		c.reportWait()
	case write.Target == plan.Retry && d.Action == policy.Requeue:
		cfg.Events.Requeued(cfg.Policy.Late(c.Facts.Deliveries))
		c.reportWait()
	}
}

// Retries implements [plan.Host].
func (w *writes) Retries(write *plan.Write, err error, again func()) bool {
	switch {
	case w.claim.m.closed.Load():
		return false
	case w.replaced || !w.claim.pending.Replaces():
	case w.parking, write.Target == plan.DeadLetters:
		return false
	case produce.TooLarge(err) && w.claim.pending.Action != policy.DeadLetter:
		return false
	}
	w.afterPause(again)
	return true
}

// afterPause tries again later. While any claim waits to do so, the worker fetches nothing.
func (w *writes) afterPause(again func()) {
	m := w.claim.m
	if w.failures++; w.failures == 1 {
		m.unwritable.Add(1)
		m.cfg.Changed()
	}
	w.claim.after(plan.Pause(w.failures), func() {
		if w.mayWrite() {
			again()
		}
	})
}

// Done implements [plan.Host].
func (w *writes) Done(failed *plan.Write, err error) {
	c := w.claim
	switch {
	case failed == nil:
		w.finish()
		w.acknowledge()
	case c.m.closed.Load():
		if c.isLast() {
			c.m.cfg.Log.Error("stopping with a job unwritten on its last delivery; the broker will archive it, and only its source has it",
				"job", c, "error", err)
		}
		w.finish()
		c.forget()
	case failed.Target == plan.DeadLetters:
		w.parkLetter()
	case w.parking: // so whichever of the two topics is back first takes the job
		w.parking = false
		w.afterPause(w.start)
	case c.Job.Written != nil: // no timer has room for the job, and only its hook is left
		w.finish()
		c.awaitHook()
	default:
		w.finish()
		c.step(policy.Event{Kind: policy.TooLarge, Now: c.now(), Pending: &c.pending, Err: err})
	}
}

// parkLetter lets the worker go on while the dead-letter topic takes no letter.
func (w *writes) parkLetter() {
	c, now := w.claim, w.claim.now()
	d := c.m.cfg.Policy.Step(&c.Facts, policy.Event{Kind: policy.LetterStuck, Now: now, Pending: &c.pending})
	if d.Action != policy.SetTimer {
		w.afterPause(w.start)
		return
	}
	letterWasParked.Reach()
	if w.parking = true; c.run != nil { // its wait is the run's last record, which is tried until it is written
		c.pending = d
	}
	state := c.stateAt(now)
	plan.Execute(c.m.cfg.Policy.Plan(&state, &d, w.place), w)
}

func (w *writes) acknowledge() {
	c := w.claim
	if c.pending.Action != policy.DeadLetter || w.parking {
		c.acknowledge(share.Accept)
		return
	}
	if c.Job.Written == nil {
		c.Job.Written = w.letter
	}
	c.callHook()
}

func (w *writes) finish() {
	if w.failures > 0 {
		w.claim.m.unwritable.Add(-1)
	}
}

func (c *Claim) isLast() bool { return c.m.cfg.Policy.Last(c.Facts.Deliveries) }

// stateAt returns what the job's next records are made from.
func (c *Claim) stateAt(now time.Time) policy.State {
	s := policy.State{Job: &c.Job, Facts: &c.Facts, At: c.lock.Position(), Now: now, KeepStatus: c.KeepStatus}
	s.Started, s.StartedWith, s.Run = c.rates != ratesUnused, c.started.permits, c.run
	if _, hasTurn := c.turn(); hasTurn {
		s.Turn = c.turnReport(now)
	}
	s.Cancellation = c.m.cfg.Orders.CancellationOf(&c.Job)
	if c.tracked() {
		r := c.ownReport()
		s.History, s.Outputs, s.GaveWay = r.history, r.outputs, r.gaveWay
	} else {
		s.History = status.ParseHistory(c.Job.History)
		if c.report != nil { // for its parent
			s.Outputs.Result = c.report.outputs.Result
		}
	}
	s.History.Untracked = !c.tracked()
	return s
}
