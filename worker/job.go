package worker

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
)

// job is one delivery in this worker. One goroutine has charge of it at a time;
// while it runs, the supervisor may look at it under the pool's lock.
type job struct {
	delivery
	record *share.Record
	kind   *kind
	first  shareq.Message // of its first run here

	queuedAt time.Time
	seenAt   time.Time             // when the supervisor first saw it running
	lease    atomic.Pointer[lease] // set once, before the job leaves its slot
	left     func()                // if set, called when the job has left the pool
	safe     func()                // if set, called when its successor is written, or will not be

	mu          sync.Mutex
	cancel      context.CancelCauseFunc
	interrupted error
	overdueAt   time.Time // when the handler was told to stop
	stuck       bool      // and has been reported for not doing so
}

func (w *Worker) readJob(j *job, r *share.Record) {
	if r.Topic == w.names.Retry {
		j.Copy, j.malformed = wire.ParseCopy(r.Record)
	} else {
		j.Job, j.malformed = w.kinds.names.ParseJob(r.Record)
	}
	if r.Err != nil {
		j.malformed = r.Err
	}
	j.record, j.kind = r, w.kinds.find(j.Kind)
	j.deliveries, j.maxAttempts = r.Deliveries, j.kind.retry.MaxAttempts
}

func (j *job) size() int { return len(j.Key) + len(j.Value) }

// owned reports whether the job is still this worker's, by lock or by lease.
func (j *job) owned(now time.Time) bool {
	// The lock is read first, because the lease begins before the lock ends.
	if j.record.Held(now) {
		return true
	}
	l := j.lease.Load()
	return l != nil && l.covers(now)
}

func (j *job) message(queue string) shareq.Message {
	return shareq.Message{
		ID: j.ID, Kind: j.Kind, Queue: queue, Key: j.Key, Value: j.Value, Headers: j.Headers,
		Attempt: j.attempt(), MaxAttempts: j.maxAttempts,
		EnqueuedAt: j.EnqueuedAt, Deadline: j.Deadline, Source: shareq.Position(j.Source),
	}
}

// nextMessage returns the message for a run, which the handler may keep.
func (j *job) nextMessage(queue string) *shareq.Message {
	msg := &j.first
	if msg.Attempt > 0 {
		msg = new(shareq.Message)
	}
	*msg = j.message(queue)
	return msg
}

// successor returns the job as a verdict leaves it.
func (j *job) successor(v verdict) *wire.Copy {
	next := wire.Copy{Job: j.Job, Attempts: v.attempts, Suspicion: v.suspicion, Error: v.message, Verdict: string(v.reason)}
	next.Due = v.due
	return &next
}

// begin returns the handler's context.
func (j *job) begin(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.cancel = cancel; j.interrupted != nil {
		cancel(j.interrupted)
	} else {
		j.overdueAt = time.Time{} // from a run before a snooze
	}
	return ctx, cancel
}

// interrupt cancels the handler, and reports whether it was the first to.
func (j *job) interrupt(cause error) bool {
	j.Overdue()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.interrupted != nil {
		return false
	}
	if j.interrupted = cause; j.cancel != nil {
		j.cancel(cause)
	}
	return true
}

func (j *job) interruption() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.interrupted
}

// Overdue notes that the handler should return now.
func (j *job) Overdue() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.overdueAt.IsZero() {
		j.overdueAt = time.Now()
	}
}

// checkStuck reports whether the handler is long overdue, and whether that is news.
func (j *job) checkStuck(now time.Time) (stuck, news bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	stuck = !j.overdueAt.IsZero() && now.Sub(j.overdueAt) >= stuckAfter
	news, j.stuck = stuck && !j.stuck, stuck
	return stuck, news
}

// LogValue names the job, and leaves out its key and payload.
func (j *job) LogValue() slog.Value {
	return slog.GroupValue(slog.String("id", j.ID), slog.String("kind", j.Kind), slog.Int("attempt", j.attempt()), slog.String("source", j.Source.String()))
}
