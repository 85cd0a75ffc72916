package slots

import (
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/kinds"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/usercode"
)

// handle runs the handler, and sets res even if that panics or ends its goroutine.
func (x *Executor) handle(a *attempt, res *policy.Result, handler func() error) {
	k, returned := a.kind, false
	defer func() {
		if returned {
			return
		}
		c := a.run.slot.lockedClaim()
		err, stack := usercode.NotReturned(recover()), string(debug.Stack())
		x.cfg.Log.Error("a handler did not return", "job", c, "error", c.Job.Seal().Redact(wire.ClipError(err.Error())), "stack", stack)
		*res = policy.Result{Outcome: shareq.Failed, Wait: x.backoff(c, k, err), Message: wire.ClipError(err.Error() + "\n" + stack)}
	}()
	if err := handler(); err != nil {
		if *res = x.classify(a.run.slot.lockedClaim(), k, err); res.Outcome == shareq.Snoozed {
			a.suspension, _ = errors.AsType[*steprun.Suspension](err)
			res.LacksKey = x.cfg.Opener.NoteWait(err)
		}
	}
	returned = true
}

// classify reads a handler's error, whose methods are the user's code and may panic.
func (x *Executor) classify(c *claim.Claim, k *kinds.Kind, err error) policy.Result {
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		err = fmt.Errorf("the handler returned a nil %T, which is not a nil error", err)
	}
	res := policy.Result{Message: wire.ClipError(usercode.ErrorText(err)), Undecodable: errors.Is(err, shareq.ErrUndecodable)}
	res.BadSeal = errors.Is(err, sealing.ErrDamaged)
	if res.Outcome, res.Wait = shareq.OutcomeOf(err); res.Outcome == shareq.Failed && res.Wait == 0 {
		res.Wait = x.backoff(c, k, err)
	}
	if throttle, ok := errors.AsType[*rule.ThrottleError](err); ok && res.Outcome == shareq.Snoozed {
		index, unknown := rule.FindLimit(k.Rules, throttle.Name)
		if unknown != nil {
			return x.classify(c, k, shareq.RetryAfter(fmt.Errorf("shareq: Throttle: %w", unknown), res.Wait))
		}
		res.Throttles = k.Rules[index].ID
	}
	if x.cfg.Kinds.IsUnknown(k) && c.Facts.Attempt() == 1 && errors.Is(err, shareq.ErrUnknownKind) {
		x.cfg.Log.Warn("no handler for a job's kind; it is retried like any failure", "job", c)
	}
	return res
}

func (x *Executor) backoff(c *claim.Claim, k *kinds.Kind, err error) (pause time.Duration) {
	defer func() {
		if panicked := recover(); panicked != nil {
			x.cfg.Log.Error("a backoff function panicked", "job", c, "error", c.Job.Seal().Redact(fmt.Sprint(panicked)))
			pause = time.Minute
		}
	}()
	pause = max(k.Retry.Backoff(c.Facts.Attempt(), err), 0)
	if !x.cfg.Policy.Timers {
		return min(pause, policy.MaxHold)
	}
	return pause
}
