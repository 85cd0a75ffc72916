package slots

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/worker/internal/bulk"
)

// runSettings is what all runs of a queue have in common.
type runSettings struct {
	values    context.Context // of Run's context, with none of its cancellation
	maxSnooze time.Duration
	group     string
	ordered   bool // the queue is
	gatherer  *bulk.Gatherer
	unsealed  *sealing.Job // for every job that is not sealed
}

// handlerRun is the context of one call of a handler. The handler may keep it, so it
// leads back to the claim, whose memory is used again, only through the slot.
type handlerRun struct {
	*runSettings
	slot *slot

	mu       sync.Mutex
	returned bool
	sealed   *sealing.Job // set before the handler is called, if the job is sealed
	rare     *runDetails  // nil for a run that nobody looks at or stops, so that most are small
}

type runDetails struct {
	ctx         context.Context // made when the handler first looks at it
	cancel      context.CancelCauseFunc
	interrupted error
	overdueAt   time.Time // when the handler was told to stop
	stuck       bool      // and has been reported for not doing so
}

func (r *handlerRun) Deadline() (deadline time.Time, ok bool) { return time.Time{}, false }
func (r *handlerRun) Done() <-chan struct{}                   { return r.context().Done() }
func (r *handlerRun) Err() error                              { return r.context().Err() }

func (r *handlerRun) Value(key any) any {
	if _, ok := key.(runctx.Key); ok {
		return r
	}
	if _, ok := key.(runctx.MemberKey); ok {
		return r.member()
	}
	return r.context().Value(key)
}

// String keeps a printer from reading the fields without the lock.
func (r *handlerRun) String() string { return "shareq.job" }

func (r *handlerRun) member() runctx.Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.returned || r.slot.member == nil {
		return nil
	}
	return r.slot.member
}

// details needs the run's lock.
func (r *handlerRun) details() *runDetails {
	if r.rare == nil {
		r.rare = new(runDetails)
	}
	return r.rare
}

func (r *handlerRun) context() context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.details()
	if d.ctx == nil {
		d.ctx, d.cancel = context.WithCancelCause(r.values)
		if d.interrupted != nil || r.returned {
			d.cancel(d.interrupted)
		}
	}
	return d.ctx
}

// end closes the context, and returns why the worker had done so before, if it had.
func (r *handlerRun) end() (interrupted error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.returned = true
	if r.rare == nil {
		return nil
	}
	if r.rare.cancel != nil {
		r.rare.cancel(nil)
	}
	return r.rare.interrupted
}

// interrupt cancels the handler, and reports whether it was the first to.
func (r *handlerRun) interrupt(cause error) bool {
	r.Overdue()
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.details()
	if d.interrupted != nil {
		return false
	}
	d.interrupted = cause
	if d.cancel != nil {
		d.cancel(cause)
	}
	if r.slot.member != nil {
		r.gatherer.NoteInterruption()
	}
	return true
}

// Interruption returns why the worker has cancelled the handler, or nil.
func (r *handlerRun) Interruption() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.rare == nil {
		return nil
	}
	return r.rare.interrupted
}

// Overdue notes that the handler should return now.
func (r *handlerRun) Overdue() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.details(); d.overdueAt.IsZero() {
		d.overdueAt = time.Now()
	}
}

// MaxSnooze tells middleware how long a snooze may be; 0 for no limit.
func (r *handlerRun) MaxSnooze() time.Duration { return r.maxSnooze }

// Group tells middleware whose run this is.
func (r *handlerRun) Group() string { return r.group }

// Sealing implements [runctx.Sealer].
func (r *handlerRun) Sealing() *sealing.Job { return cmp.Or(r.sealed, r.unsealed) }

// checkStuck reports whether the handler is long overdue, and whether that is news.
func (r *handlerRun) checkStuck(now time.Time) (stuck, news bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.rare
	if d == nil || d.overdueAt.IsZero() || now.Sub(d.overdueAt) < stuckAfter {
		return false, false
	}
	news, d.stuck = !d.stuck, true
	return true, news
}
