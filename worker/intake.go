package worker

import (
	"time"

	"github.com/shareq-go/shareq/internal/share"
)

const maxWriting = 4096 // jobs whose successors are on their way

// demand is the pool's, unless a fetch would only spend deliveries.
func (w *Worker) demand() share.Demand {
	if w.unwritable.Load() > 0 || w.writing.Load() > maxWriting {
		return share.Demand{}
	}
	return w.pool.demand()
}

// deliver takes the records of one fetch.
func (w *Worker) deliver(records []*share.Record) {
	w.metrics.backlog.noteDelivered(records)
	now := time.Now()
	ready := make([]waiting, 0, len(records))
	for _, r := range records {
		next := newWaiting(r)
		// A job that may have killed a process must not queue. Without timers, nothing
		// would take a job that needs no slot out of a full pool's queue.
		if r.Topic == w.names.Retry || w.rules.late(r.Deliveries) || !w.rules.timers {
			if next.job = w.newJob(r); !w.admit(next.job, now) {
				continue
			}
		}
		ready = append(ready, next)
	}
	w.enqueue(ready, len(records)-len(ready), now)
}

// admit reports whether a job may queue for a slot. If not, it sends the job on its way.
func (w *Worker) admit(j *job, now time.Time) bool {
	switch v := w.rules.admit(&j.delivery, now); {
	case v.action != run:
		if w.rules.late(j.deliveries) {
			// No handler may start, and perhaps crash, until this one is safe.
			j.safe = w.pool.pause()
		}
		w.dispose(j, v)
	case j.Suspicion >= suspect:
		w.goAside(func() { w.admitSuspect(j) })
	default:
		return true
	}
	return false
}

func (w *Worker) enqueue(jobs []waiting, elsewhere int, now time.Time) {
	if !w.pool.push(jobs, elsewhere, now) {
		w.passOnQueued(jobs)
	}
	w.nudgeSupervisor()
}

func (w *Worker) enqueueOne(j *job) {
	next := newWaiting(j.record)
	next.job = j
	w.enqueue([]waiting{next}, 0, time.Now())
}

// passOn gives up a job that has not started.
func (w *Worker) passOn(j *job) { w.dispose(j, w.rules.passOn(&j.delivery)) }

func (w *Worker) passOnQueued(jobs []waiting) {
	for _, q := range jobs {
		if q.job != nil {
			w.passOn(q.job)
		} else if j := w.newJob(q.record); w.admit(j, time.Now()) {
			w.passOn(j)
		}
	}
}

// goAside runs what a job needs outside a slot. A drain waits for it.
func (w *Worker) goAside(task func()) {
	w.aside.Add(1)
	w.asides.Go(func() error {
		defer w.aside.Add(-1)
		task()
		return nil
	})
}
