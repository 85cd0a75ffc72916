package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	letterRetry = 10 * time.Second // how long a letter waits as a timer for its topic
	hookTimeout = 10 * time.Second
)

// bury writes a dead letter or, while its topic takes none, a timer that brings it back.
func (w *Worker) bury(j *job, v verdict) (ack share.Ack, ok bool) {
	letter := &wire.Letter{
		Job: j.Job, Queue: w.names.Queue, Group: w.names.Group,
		Reason: string(v.reason), Error: wire.ClipError(v.message), Attempts: v.attempts,
		FailedAt: time.Now(), Rejected: wire.PositionOf(j.record.Record), Pointer: j.record.Err != nil,
	}
	var at wire.Position
	parked := false
	key := timer.NewKey()
	err := w.insist(j, func(ctx context.Context) (err error) {
		if w.cfg.DeadLetterTopic == "" {
			return nil
		}
		if at, err = w.store.writeLetter(ctx, letter); err == nil || !w.rules.timers || letter.Pointer {
			return err
		}
		v.due = time.Time{}
		parked = w.attemptWrite(func(ctx context.Context) error {
			return w.store.setTimer(ctx, key, time.Now().Add(letterRetry), false, j.successor(v))
		}) == nil
		if parked {
			return nil
		}
		return err
	})
	if err != nil || parked {
		return share.Accept, parked
	}

	w.metrics.deadLetter(v.reason)
	if w.cfg.DeadLetterTopic == "" {
		w.log.Error("a job failed for good, and there is no dead-letter topic to keep it", "job", j, "reason", letter.Reason, "error", letter.Error)
	} else {
		w.log.Warn("a job became a dead letter", "job", j, "reason", letter.Reason, "error", letter.Error, "letter", at.String())
	}
	if w.cfg.OnDeadLetter != nil {
		if j.safe != nil {
			j.safe()
		}
		w.callHook(j, letter, at)
	}
	return share.Reject, true
}

// callHook runs the user's code on a goroutine that may panic, exit or never return.
func (w *Worker) callHook(j *job, l *wire.Letter, at wire.Position) {
	letter := shareq.DeadLetter{
		Message: j.message(l.Queue), Group: l.Group, Reason: shareq.Reason(l.Reason), Error: l.Error,
		FailedAt: l.FailedAt, Position: shareq.Position(at), PayloadAtSource: l.Pointer,
	}
	letter.Attempt = l.Attempts
	ctx, cancel := context.WithTimeout(w.writes, hookTimeout)
	go func() {
		defer cancel()
		defer func() {
			if panicked := recover(); panicked != nil {
				w.log.Error("OnDeadLetter panicked", "job", j, "error", fmt.Sprint(panicked))
			}
		}()
		w.cfg.OnDeadLetter(ctx, letter)
	}()
	<-ctx.Done()
}
