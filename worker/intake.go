package worker

import (
	"time"

	"github.com/shareq-go/shareq/internal/share"
)

const (
	maxWriting  = 4096 // jobs whose successors are on their way
	jobsPerSlab = 32   // allocated together, and kept alive by the slowest
)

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
	jobs := make([]*job, len(records))
	var slab []job
	for i, r := range records {
		if len(slab) == 0 {
			slab = make([]job, min(len(records)-i, jobsPerSlab))
		}
		jobs[i], slab = &slab[0], slab[1:]
		w.readJob(jobs[i], r)
	}
	w.admit(jobs...)
}

// admit queues the jobs that may run now, and sends the others on their way.
func (w *Worker) admit(jobs ...*job) {
	now := time.Now()
	ready := jobs[:0]
	for _, j := range jobs {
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
			ready = append(ready, j)
		}
	}
	w.enqueue(ready, len(jobs)-len(ready), now)
}

func (w *Worker) enqueue(jobs []*job, elsewhere int, now time.Time) {
	if !w.pool.push(jobs, elsewhere, now) {
		w.passOn(jobs)
	}
	w.nudgeSupervisor()
}

// passOn gives up jobs that have not started.
func (w *Worker) passOn(jobs []*job) {
	for _, j := range jobs {
		w.dispose(j, w.rules.passOn(&j.delivery))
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
