package runner

import (
	"context"
	"sync"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
)

// handlerRun is the context of one call of a handler. The handler may keep it, so it
// leads back neither to the payload nor to the job, whose memory is used again.
type handlerRun struct {
	parent    context.Context // has values, and never ends
	maxSnooze time.Duration

	mu          sync.Mutex
	ctx         context.Context // made when the handler first looks at it
	cancel      context.CancelCauseFunc
	returned    bool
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
	return r.context().Value(key)
}

// String keeps a printer from reading the fields without the lock.
func (r *handlerRun) String() string { return "shareq.job" }

func (r *handlerRun) context() context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx == nil {
		r.ctx, r.cancel = context.WithCancelCause(r.parent)
		if r.interrupted != nil || r.returned {
			r.cancel(r.interrupted)
		}
	}
	return r.ctx
}

// end closes the context, and returns why the worker had done so before, if it had.
func (r *handlerRun) end() (interrupted error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.returned = true; r.cancel != nil {
		r.cancel(nil)
	}
	return r.interrupted
}

// interrupt cancels the handler, and reports whether it was the first to.
func (r *handlerRun) interrupt(cause error) bool {
	r.Overdue()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.interrupted != nil {
		return false
	}
	if r.interrupted = cause; r.cancel != nil {
		r.cancel(cause)
	}
	return true
}

// Overdue notes that the handler should return now.
func (r *handlerRun) Overdue() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.overdueAt.IsZero() {
		r.overdueAt = time.Now()
	}
}

// MaxSnooze tells middleware how long a snooze may be; 0 for no limit.
func (r *handlerRun) MaxSnooze() time.Duration { return r.maxSnooze }

// checkStuck reports whether the handler is long overdue, and whether that is news.
func (r *handlerRun) checkStuck(now time.Time) (stuck, news bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stuck = !r.overdueAt.IsZero() && now.Sub(r.overdueAt) >= stuckAfter
	news, r.stuck = stuck && !r.stuck, stuck
	return stuck, news
}
