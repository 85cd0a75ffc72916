package claim

import (
	"time"

	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// tryLetter writes a dead letter or, while its topic takes none, a timer that brings it back.
func (w *write) tryLetter() {
	cfg := &w.m.cfg
	if w.Job.Written != nil { // only the hook is left
		w.finish()
		w.callHook()
		return
	}
	if w.letter != nil {
		w.reportDeath()
		return
	}
	letter := &wire.Letter{
		Job: w.Job.Job, Unknown: w.Job.Unknown, Queue: cfg.Queue, Group: cfg.Group,
		Reason: string(w.pending.Reason), Error: wire.ClipError(w.pending.Message), Attempts: w.pending.Attempts,
		FailedAt: time.Now(), Rejected: w.lock.Position(), Pointer: w.Facts.Unreadable,
	}
	if !cfg.KeepsLetters {
		cfg.Log.Error("a job failed for good, and there is no dead-letter topic to keep it", "job", w.Claim, "reason", letter.Reason, "error", letter.Error)
		w.reject(letter, wire.Position{})
		return
	}
	cfg.Store.WriteLetter(letter, func(at wire.Position, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if err != nil {
			w.parkLetter(err)
			return
		}
		cfg.Log.Warn("a job became a dead letter", "job", w.Claim, "reason", letter.Reason, "error", letter.Error, "letter", at.String())
		w.reject(letter, at)
	})
}

func (w *write) parkLetter(letterErr error) {
	d := w.m.cfg.Policy.Step(&w.Facts, policy.Event{Kind: policy.LetterStuck, Now: time.Now(), Pending: &w.pending})
	if d.Action != policy.SetTimer {
		w.retry(letterErr)
		return
	}
	kept := w.permitsKeptBy(&d)
	w.m.cfg.Store.SetTimer(w.timer(w.timerKey, &d, kept), func(err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if err != nil {
			w.retry(letterErr)
			return
		}
		w.acceptReplaced(kept)
	})
}

// reject follows a letter that is written.
func (w *write) reject(l *wire.Letter, at wire.Position) {
	w.m.cfg.Events.DeadLettered(w.pending.Reason)
	w.letter = &wire.WrittenLetter{At: at, FailedAt: l.FailedAt}
	w.reportDeath()
}

// reportDeath comes before the hook, so that a job which waits for its hook needs no other write.
func (w *write) reportDeath() {
	if len(w.Job.Permits) > 0 {
		w.returnPermits(nil, w.reportDeath)
		return
	}
	callHook := func() {
		w.writeSequel(func() {
			w.finish()
			w.Job.Written = w.letter
			w.callHook()
		})
	}
	if !w.tracked() {
		callHook()
		return
	}
	record := w.status(status.Dead, w.letter.FailedAt)
	record.Reason, record.Error = string(w.pending.Reason), wire.ClipError(w.pending.Message)
	w.writeStatus(record, callHook)
}
