package worker

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/overdue"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// slot runs one job after another. It is the parent of their contexts, with the
// values of Run's context and none of its cancellation.
type slot struct {
	context.Context
	w       *Worker
	index   int
	current atomic.Pointer[job]
}

func (s *slot) Value(key any) any {
	if _, ok := key.(overdue.Key); ok {
		if j := s.current.Load(); j != nil {
			return j
		}
	}
	return s.Context.Value(key)
}

func (s *slot) serve() error {
	for j := s.w.pool.next(s.index); j != nil; j = s.w.pool.next(s.index) {
		s.work(j)
	}
	return nil
}

func (s *slot) work(j *job) {
	w, start := s.w, time.Now()
	switch {
	case !j.owned(start):
		s.finish(j, verdict{action: forget})
		return
	case !j.Deadline.IsZero() && !start.Before(j.Deadline):
		s.finish(j, w.rules.admit(&j.delivery, start))
		return
	}
	j.kind.metrics.started(&j.delivery, start)

	s.current.Store(j)
	ctx, cancel := j.begin(s)
	var res result
	returned := false
	defer func() {
		if !returned {
			panicked := recover()
			if panicked == nil { // a Goexit, which takes this goroutine along
				defer w.slots.Go(s.serve)
			}
			res = w.recovered(j, panicked)
		}
		res.interrupted = j.interruption()
		cancel(nil)
		s.current.Store(nil)
		end := time.Now()
		if res.interrupted == nil && res.outcome != shareq.Succeeded && !j.owned(end) {
			res.interrupted = shareq.ErrLockLost
		}
		j.kind.metrics.ran(res, end.Sub(start))
		s.finish(j, w.rules.conclude(&j.delivery, res, end))
	}()
	res = w.classify(j, w.mux.Handle(ctx, j.nextMessage(w.cfg.Queue)))
	returned = true
}

// recovered turns a panic, or a Goexit if there is none, into a failure.
func (w *Worker) recovered(j *job, panicked any) result {
	err := errGoexit
	if panicked != nil {
		err = fmt.Errorf("panic: %v", panicked)
	}
	stack := string(debug.Stack())
	w.log.Error("a handler did not return", "job", j, "error", wire.ClipError(err.Error()), "stack", stack)
	return result{outcome: shareq.Failed, wait: w.backoff(j, err), message: err.Error() + "\n" + stack}
}

func (s *slot) finish(j *job, v verdict) {
	w := s.w
	w.pool.free(s.index, func() {
		if v.action == accept && j.lease.Load() == nil {
			j.record.Settle(share.Accept)
		} else {
			w.dispose(j, v)
		}
	})
}

// classify reads a handler's error, whose methods are the user's code and may panic.
func (w *Worker) classify(j *job, err error) result {
	if err == nil {
		return result{outcome: shareq.Succeeded}
	}
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && v.IsNil() {
		err = fmt.Errorf("the handler returned a nil %T, which is not a nil error", err)
	}
	res := result{message: err.Error(), undecodable: errors.Is(err, shareq.ErrUndecodable)}
	if res.outcome, res.wait = shareq.OutcomeOf(err); res.outcome == shareq.Failed && res.wait == 0 {
		res.wait = w.backoff(j, err)
	}
	if j.kind == w.kinds.unknown && j.attempt() == 1 && errors.Is(err, shareq.ErrUnknownKind) {
		w.log.Warn("no handler for a job's kind; it is retried like any failure", "job", j)
	}
	return res
}

func (w *Worker) backoff(j *job, err error) (pause time.Duration) {
	defer func() {
		if panicked := recover(); panicked != nil {
			w.log.Error("a backoff function panicked", "job", j, "error", fmt.Sprint(panicked))
			pause = time.Minute
		}
	}()
	if pause = max(j.kind.retry.Backoff(j.attempt(), err), 0); !w.rules.timers {
		return min(pause, maxHold)
	}
	return pause
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
