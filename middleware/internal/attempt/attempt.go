// Package attempt says how a run ended, in the words that logs and traces share.
package attempt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/wire"
)

// Ending is how one run of a handler ended.
type Ending struct {
	Outcome     shareq.Outcome
	Wait        time.Duration // that the handler asked for
	Interrupted bool          // by the worker, so that it is no failure
	Err         error

	isSealed bool // the job is, and the error is the handler's
}

// Observe runs next and reports its ending, even if it panics or exits its goroutine.
func Observe(ctx context.Context, next shareq.Handler, msg *shareq.Message, report func(Ending)) error {
	ending := Ending{Outcome: shareq.Failed, Err: errNoReturn}
	defer func() { report(ending) }()
	err := next.Handle(ctx, msg)
	outcome, wait := shareq.OutcomeOf(err)
	ending = Ending{Outcome: outcome, Wait: wait, Err: err, isSealed: err != nil && runctx.Sealing(ctx).Seal != nil}
	if err != nil && shareq.Interrupted(ctx) {
		ending = Ending{Outcome: outcome, Interrupted: true, Err: runctx.Cause(ctx)}
	}
	return err
}

var errNoReturn = errors.New("the handler panicked or exited its goroutine")

// Name is the outcome's, or "interrupted".
func (e Ending) Name() string {
	if e.Interrupted {
		return "interrupted"
	}
	return e.Outcome.String()
}

// IsFailure reports whether the job itself went wrong.
func (e Ending) IsFailure() bool {
	return !e.Interrupted && (e.Outcome == shareq.Failed || e.Outcome == shareq.Rejected)
}

// Text is the error's, bounded. That of a sealed job is left out, since no erasure reaches a log or a trace.
func (e Ending) Text() string {
	if e.isSealed {
		return sealing.Hidden
	}
	return wire.ClipError(fmt.Sprint(e.Err)) // which survives a typed nil
}
