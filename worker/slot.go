package worker

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

const runsPerSlab = 8

// slot runs one job after another.
type slot struct {
	w      *Worker
	index  int
	values context.Context // of Run's context, with none of its cancellation
	spare  *job            // memory for the next job that is still unread
	runs   []handlerRun    // allocated together
}

func (s *slot) serve() error {
	for j := s.w.pool.next(s.index, s.enter); j != nil; j = s.w.pool.next(s.index, s.enter) {
		s.work(j)
		if len(s.runs) == 0 {
			// Slots that never block would else be preempted in mid-job, and a job
			// that waits behind them all for a processor pins its partition's window.
			runtime.Gosched()
		}
	}
	return nil
}

// enter readies a waiting job for a run.
func (s *slot) enter(next waiting) *job {
	j := next.job
	if j == nil {
		if s.spare == nil {
			s.spare = new(job)
		}
		j = s.spare
		s.w.readJob(j, next.record)
	}
	if len(s.runs) == 0 {
		s.runs = make([]handlerRun, runsPerSlab)
	}
	s.runs[0].parent = s.values
	if !s.w.rules.timers {
		s.runs[0].maxSnooze = maxHold
	}
	j.run.Store(&s.runs[0])
	s.runs = s.runs[1:]
	return j
}

func (s *slot) work(j *job) {
	w, r, start := s.w, j.run.Load(), time.Now()
	if !j.owned(start) {
		s.finish(j, verdict{action: forget})
		return
	}
	if v := w.rules.admit(&j.delivery, start); v.action != run {
		s.finish(j, v)
		return
	}
	j.kind.metrics.started(&j.delivery, start)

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
		res.interrupted = r.end()
		end := time.Now()
		if res.interrupted == nil && res.outcome != shareq.Succeeded && !j.owned(end) {
			res.interrupted = shareq.ErrLockLost
		}
		j.kind.metrics.ran(res, end.Sub(start))
		s.finish(j, w.rules.conclude(&j.delivery, res, end))
	}()
	res = w.classify(j, w.mux.Handle(r, new(j.message(w.cfg.Queue))))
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
	w, unshared := s.w, false
	w.pool.free(s.index, func() {
		if v.action == accept && j.lease.Load() == nil {
			j.record.Settle(share.Accept)
			unshared = j.seenAt.IsZero() // or else the supervisor may still be reading it
		} else {
			w.dispose(j, v)
		}
	})
	switch {
	case j != s.spare:
	case unshared:
		*j = job{}
	default:
		s.spare = nil
	}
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
