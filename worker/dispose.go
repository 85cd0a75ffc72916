package worker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/timer"
)

const (
	writeTimeout = 5 * time.Second
	writePause   = 250 * time.Millisecond
)

// dispose carries out a verdict. The order is what keeps a job from vanishing:
// the successor, then the acknowledgement, then the end of the lease.
func (w *Worker) dispose(j *job, v verdict) {
	w.goAside(func() {
		if j.left != nil {
			j.left()
		}
		if j.safe != nil {
			defer j.safe()
		}
		l := j.lease.Load()
		if l != nil {
			l.stop()
		}
		if v.action == release || v.action == hold {
			if v.action = w.sitOut(j, v); v.action == run {
				if j.Due = v.due; w.admit(j, time.Now()) {
					w.enqueueOne(j)
				}
				return
			}
		}
		ack, ok := w.succeed(j, v)
		if !ok {
			// A lock that seemed lost may yet be confirmed, and would be renewed for ever.
			j.record.Settle(share.Release)
			if l != nil && l.ends.Load() == nil {
				w.endLease(j, l) // the record comes back, and the lease would add a copy with a crash to its name
			}
			return
		}
		// After a hand-off the record has its verdict, and this one is ignored.
		if j.safe != nil {
			_ = j.record.SettleAndWait(w.writes, ack) // if it is lost, the job has two copies
		} else {
			j.record.Settle(ack)
		}
		if l != nil {
			w.endLease(j, l)
		}
	})
}

// sitOut keeps the lock until the job is due, and returns what to do then.
func (w *Worker) sitOut(j *job, v verdict) action {
	if j.lease.Load() != nil {
		return wait // there is no lock to release
	}
	due := time.NewTimer(time.Until(v.due))
	defer due.Stop()
	var look <-chan time.Time
	if w.rules.timers {
		look = time.Tick(5 * busyTick)
	}
	for {
		select {
		case <-due.C:
			if v.action == hold {
				return run
			}
			return release
		case <-look:
			if w.holdsUpPartition(j.record.Behind()) {
				return wait
			}
		case <-w.draining:
			if w.rules.timers {
				return wait
			}
			return release
		}
	}
}

// succeed writes the successor that a verdict calls for, and returns the
// acknowledgement that this allows.
func (w *Worker) succeed(j *job, v verdict) (ack share.Ack, ok bool) {
	var err error
	switch v.action {
	case accept:
		return share.Accept, true
	case release:
		return share.Release, true
	case bury:
		return w.bury(j, v)
	case wait:
		key := timer.NewKey()
		err = w.insist(j, func(ctx context.Context) error { return w.store.setTimer(ctx, key, v.due, false, j.successor(v)) })
	case requeue:
		if err = w.insist(j, func(ctx context.Context) error { return w.store.requeue(ctx, j.successor(v)) }); err == nil {
			w.metrics.requeued(v.suspicion > j.Suspicion)
		}
	default:
		return 0, false
	}
	if errors.Is(err, kerr.MessageTooLarge) {
		return w.bury(j, v.buried(shareq.ReasonMalformed, "the job does not fit in the worker's own topics: "+err.Error()))
	}
	return share.Accept, err == nil
}

// insist repeats a write until it succeeds, can never succeed, or no longer
// matters. The lock is renewed meanwhile, and nothing more is fetched.
func (w *Worker) insist(j *job, write func(context.Context) error) error {
	w.writing.Add(1)
	defer func() {
		w.writing.Add(-1)
		w.budget.Wake()
	}()
	// Another delivery will bring the job back, unless this one is its last.
	last := j.deliveries >= w.rules.deliveryLimit
	for failures := 0; ; failures++ {
		if !last && !j.owned(time.Now()) {
			return shareq.ErrLockLost
		}
		err := w.attemptWrite(write)
		if err == nil || errors.Is(err, kerr.MessageTooLarge) {
			return err
		}
		if failures == 0 {
			w.unwritable.Add(1)
			w.nudgeSupervisor()
			defer w.unwritable.Add(-1)
		}
		if !sleep(w.writes, writePause<<min(failures, 2)) {
			if last {
				w.log.Error("stopping with a job unwritten on its last delivery; the broker will archive it, and only its source has it", "job", j, "error", err)
			}
			return err
		}
	}
}

func (w *Worker) attemptWrite(write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(w.writes, writeTimeout)
	defer cancel()
	return write(ctx)
}

// sleep reports whether ctx lasted for d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
