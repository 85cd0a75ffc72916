package worker

import (
	"errors"
	"log/slog"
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

	run    atomic.Pointer[handlerRun] // the latest, set as the job enters a slot
	seenAt time.Time                  // when the supervisor first saw it running
	lease  atomic.Pointer[lease]      // set once, before the job leaves its slot
	left   func()                     // if set, called when the job has left the pool
	safe   func()                     // if set, called when its successor is written, or will not be
}

func (w *Worker) newJob(r *share.Record) *job {
	j := new(job)
	w.readJob(j, r)
	return j
}

// readJob fills in a zero job.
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

// successor returns the job as a verdict leaves it.
func (j *job) successor(v verdict) *wire.Copy {
	next := wire.Copy{Job: j.Job, Attempts: v.attempts, Suspicion: v.suspicion, Error: v.message, Verdict: string(v.reason)}
	next.Due = v.due
	return &next
}

// lockLost reports whether a run was cancelled because the job is no longer ours.
func (j *job) lockLost() bool {
	r := j.run.Load()
	return r != nil && errors.Is(r.interruption(), shareq.ErrLockLost)
}

// LogValue names the job, and leaves out its key and payload.
func (j *job) LogValue() slog.Value {
	return slog.GroupValue(slog.String("id", j.ID), slog.String("kind", j.Kind), slog.Int("attempt", j.attempt()), slog.String("source", j.Source.String()))
}
