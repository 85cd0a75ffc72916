package claim

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

const writePause = 250 * time.Millisecond

// write is the tries at one decision's record.
type write struct {
	*Claim
	timerKey string // the same in each try, so that tries which all arrive make one timer
	failures int
	letter   *wire.WrittenLetter // set while the letter is written and the status is not
	entry    *gate.Entry         // if that is what follows the job

	// replaced means that a copy of the job is written, which has the permits kept.
	replaced bool
	kept     []wire.Permit
}

// writeNextRecord writes what the pending decision calls for, and then acknowledges.
// Meanwhile the lock is renewed and the lease extended.
func (c *Claim) writeNextRecord() {
	c.enter(writing)
	(&write{Claim: c, timerKey: timer.NewKey()}).try()
}

func (w *write) try() {
	// Another delivery will bring the job back, unless this one is its last.
	if now := time.Now(); !w.isLast() && !w.owned(now) {
		w.finish()
		w.step(policy.Event{Kind: policy.Lost, Now: now})
		return
	}
	store := w.m.cfg.Store
	if w.replaced {
		w.acceptReplaced(w.kept)
		return
	}
	switch w.pending.Action {
	case policy.SetTimer:
		w.kept = w.permitsKeptBy(&w.pending)
		store.SetTimer(w.timer(w.timerKey, &w.pending, w.kept), w.copyWritten)
	case policy.Requeue:
		w.kept = w.permitsKeptBy(&w.pending)
		store.Requeue(w.nextCopy(&w.pending, w.kept), w.copyWritten)
	case policy.EnterGate:
		store.EnterGate(*w.entry, w.copyWritten)
	case policy.Accept, policy.Cancel, policy.Skip:
		w.tryEnd()
	default:
		w.tryLetter()
	}
}

func (w *write) copyWritten(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err == nil:
		if w.pending.Action == policy.Requeue {
			w.m.cfg.Events.Requeued(w.m.cfg.Policy.Late(w.Facts.Deliveries))
		}
		if w.entry == nil {
			w.reportWait()
		}
		w.acceptReplaced(w.kept)
	case errors.Is(err, kerr.MessageTooLarge) && w.Job.Written != nil:
		w.finish()
		w.awaitHook()
	case errors.Is(err, kerr.MessageTooLarge):
		w.finish()
		w.step(policy.Event{Kind: policy.TooLarge, Now: time.Now(), Pending: &w.pending, Err: err})
	default:
		w.retry(err)
	}
}

// acceptReplaced follows a copy that is written, and has some of the job's permits.
func (w *write) acceptReplaced(kept []wire.Permit) {
	w.replaced, w.kept = true, kept
	w.returnPermits(kept, func() {
		w.finish()
		w.acknowledge(share.Accept)
	})
}

// retry tries again after a pause. While any write does so, the worker fetches nothing.
func (w *write) retry(err error) {
	if w.m.closed.Load() {
		if w.isLast() {
			w.m.cfg.Log.Error("stopping with a job unwritten on its last delivery; the broker will archive it, and only its source has it", "job", w.Claim, "error", err)
		}
		w.finish()
		w.forget()
		return
	}
	if w.failures == 0 {
		w.m.unwritable.Add(1)
		w.m.cfg.Changed()
	}
	time.AfterFunc(writePause<<min(w.failures, 2), func() { w.locked(w.try) })
	w.failures++
}

func (w *write) finish() {
	if w.failures > 0 {
		w.m.unwritable.Add(-1)
	}
}

func (c *Claim) isLast() bool { return c.m.cfg.Policy.Last(c.Facts.Deliveries) }

// nextCopy returns the job as a decision leaves it.
func (c *Claim) nextCopy(d *policy.Decision, permits []wire.Permit) *wire.Copy {
	next := c.Job
	next.Permits = permits
	next.Attempts, next.Suspicion, next.SuspectLimit = d.Attempts, d.Suspicion, d.SuspectLimit
	next.Due, next.Error, next.Verdict = d.Due, d.Message, string(d.Reason)
	if c.tracked() {
		next.History = c.ownReport().history.String()
	}
	return &next
}

func (c *Claim) timer(key string, d *policy.Decision, permits []wire.Permit) timer.Timer {
	t := timer.Timer{Key: key, Due: d.Due, Lease: d.Running}
	if d.Parked {
		t.Due = timer.ParkedDue()
	}
	if c.Facts.Newer && d.Reason == "" { // only a newer worker can tell what its headers mean
		t.Record = &kgo.Record{Key: c.Job.Key, Value: c.Job.Value, Headers: c.Job.Headers}
	} else {
		t.Record = c.nextCopy(d, permits).Record("")
	}
	return t
}
