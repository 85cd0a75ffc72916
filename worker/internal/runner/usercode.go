package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

const hookTimeout = 10 * time.Second

var errGoexit = errors.New("the handler called runtime.Goexit")

// notReturned describes a handler's end by what recover gave.
func notReturned(panicked any) error {
	if panicked == nil {
		return errGoexit
	}
	return fmt.Errorf("panic: %v", panicked)
}

// handle runs the handler, and sets res even if that panics or ends its goroutine.
func (r *Runner) handle(a *attempt, res *policy.Result, handler func() error) {
	c, k := a.claim, a.kind
	returned := false
	defer func() {
		if returned {
			return
		}
		err, stack := notReturned(recover()), string(debug.Stack())
		r.cfg.Log.Error("a handler did not return", "job", c, "error", wire.ClipError(err.Error()), "stack", stack)
		*res = policy.Result{Outcome: shareq.Failed, Wait: r.backoff(c, k, err), Message: wire.ClipError(err.Error() + "\n" + stack)}
	}()
	if err := handler(); err != nil {
		*res = r.classify(c, k, err)
	}
	returned = true
}

// classify reads a handler's error, whose methods are the user's code and may panic.
func (r *Runner) classify(c *claim.Claim, k *kind, err error) policy.Result {
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		err = fmt.Errorf("the handler returned a nil %T, which is not a nil error", err)
	}
	res := policy.Result{Message: wire.ClipError(errorText(err)), Undecodable: errors.Is(err, shareq.ErrUndecodable)}
	if res.Outcome, res.Wait = shareq.OutcomeOf(err); res.Outcome == shareq.Failed && res.Wait == 0 {
		res.Wait = r.backoff(c, k, err)
	}
	if k == r.kinds.unknown && c.Facts.Attempt() == 1 && errors.Is(err, shareq.ErrUnknownKind) {
		r.cfg.Log.Warn("no handler for a job's kind; it is retried like any failure", "job", c)
	}
	return res
}

func (r *Runner) backoff(c *claim.Claim, k *kind, err error) (pause time.Duration) {
	defer func() {
		if panicked := recover(); panicked != nil {
			r.cfg.Log.Error("a backoff function panicked", "job", c, "error", fmt.Sprint(panicked))
			pause = time.Minute
		}
	}()
	pause = max(k.retry.Backoff(c.Facts.Attempt(), err), 0)
	if !r.policy.Timers {
		return min(pause, policy.MaxHold)
	}
	return pause
}

// callHook runs the dead-letter hook on a goroutine that may panic, exit or never return.
func (r *Runner) callHook(c *claim.Claim, letter shareq.DeadLetter, done func(failed bool)) {
	job := c.LogValue() // the hook may outlast the claim
	ctx, cancel := context.WithTimeout(r.store.writes, hookTimeout)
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
			r.metrics.HookFailed()
			r.cfg.Log.Warn("HandleDeadLetter failed, and will be called again", "job", job, "error", wire.ClipError(failure))
		}
		done(failed)
	})
	go func() {
		failure := "it panicked or ended its goroutine"
		defer func() {
			if panicked := recover(); panicked != nil {
				r.cfg.Log.Error("HandleDeadLetter panicked", "job", job, "error", fmt.Sprint(panicked))
			}
			result <- failure
			cancel()
		}()
		failure = errorText(r.cfg.HandleDeadLetter(ctx, letter))
	}()
}

// errorText is "" only for nil, because a text is all that a stored job has to show that it failed.
// It calls the user's Error method, which may panic.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return cmp.Or(err.Error(), "an error without a text")
}
