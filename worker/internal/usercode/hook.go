package usercode

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
)

const hookTimeout = 10 * time.Second

// Hook is the user's HandleDeadLetter.
type Hook struct {
	Handle  func(context.Context, shareq.DeadLetter) error
	Context context.Context // ends when the worker has stopped
	Log     *slog.Logger
	Failed  func()
	Opener  *Opener
}

// Call runs the hook on a goroutine that may panic, exit or never return.
func (h Hook) Call(c *claim.Claim, letter shareq.DeadLetter, done func(failed bool)) {
	job := c.LogValue() // the hook may outlast the claim
	sealed := &sealing.Job{Keys: h.Opener.Keys, Seal: c.Job.Seal()}
	ctx, cancel := context.WithTimeout(h.Context, hookTimeout)
	// A call that fails is repeated from the claim's bytes.
	letter.Key, letter.Value, letter.Headers = wire.Clone(letter.Key, letter.Value, letter.Headers)
	result := make(chan string, 1) // the error's text, or "" for none
	context.AfterFunc(ctx, func() {
		failure := "it did not return in time"
		select {
		case failure = <-result:
		default:
		}
		failed := failure != ""
		if failed {
			h.Failed()
			h.Log.Warn("HandleDeadLetter failed, and will be called again", "job", job, "error", wire.ClipError(failure))
		}
		done(failed)
	})
	go func() {
		failure := "it panicked or ended its goroutine"
		defer func() {
			if panicked := recover(); panicked != nil {
				h.Log.Error("HandleDeadLetter panicked", "job", job, "error", sealed.Seal.Redact(fmt.Sprint(panicked)))
			}
			result <- failure
			cancel()
		}()
		if err := open(ctx, sealed, &letter); h.Opener.NoteWait(err) {
			failure = err.Error()
		} else if failure = ErrorText(h.Handle(ctx, letter)); failure != "" {
			failure = sealed.Seal.Redact(failure)
		}
	}()
}

// open leaves sealed what it cannot open, and returns why.
func open(ctx context.Context, job *sealing.Job, letter *shareq.DeadLetter) (err error) {
	if job.Seal == nil {
		return nil
	}
	if letter.Error, err = job.OpenText(ctx, letter.Error); err != nil || letter.PayloadAtSource {
		return err
	}
	plain, err := job.OpenValue(ctx, letter.Value)
	if err == nil {
		letter.Value, letter.Headers = plain, wire.Opened(letter.Headers)
	}
	return err
}
