package worker

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shareq-go/shareq"
)

const (
	// emptyPoolPatience is how long a job that must run alone keeps others from starting.
	emptyPoolPatience = 10 * time.Second

	// suspectTurn is how long a running suspect keeps the next one waiting. Those
	// that overlap after it are told apart when each runs alone.
	suspectTurn = time.Second

	// suspectGroup is how many new suspects share a turn. A few lost connections make
	// suspects of a whole window, and each turn takes two replicated writes.
	suspectGroup = 64
)

// admitSuspect queues a job that may have killed a process. It starts only under
// a lease, so that the next crash is counted against it and not its neighbours.
func (w *Worker) admitSuspect(j *job) {
	places := int64(suspectGroup)
	if j.Suspicion == suspect {
		places = 1
	}
	patience, cancel := context.WithTimeout(w.writes, suspectTurn) // its lock holds up the retry topic
	defer cancel()
	if w.suspectTurn.Acquire(patience, places) != nil {
		w.deferSuspect(j, 5*suspectTurn)
		return
	}
	endTurn := sync.OnceFunc(func() { w.suspectTurn.Release(places) })

	if j.Suspicion < alone {
		overtime := time.AfterFunc(suspectTurn, endTurn)
		j.left = func() { overtime.Stop(); endTurn() }
	} else {
		w.pool.reserve(true)
		w.nudgeSupervisor()
		j.left = func() { w.pool.reserve(false); endTurn() }
		if !w.awaitEmptyPool() {
			w.deferSuspect(j, w.cfg.Lease)
			return
		}
	}

	if w.isDraining() || !j.owned(time.Now()) { // a lease would only lapse, and count against it
		w.passOn(j)
		return
	}
	l := w.startLease(j)
	select {
	case <-l.handedOff:
		w.enqueueOne(j)
	case <-w.draining:
		w.passOn(j)
	case <-l.done:
		v := verdict{action: forget}
		if l.tooLarge {
			v = j.unchanged(bury).buried(shareq.ReasonMalformed, "the job may have crashed a worker, and does not fit in the timer topic")
		}
		w.dispose(j, v)
	}
}

// awaitEmptyPool gives up at once beside a job that has already run for longer than it would wait.
func (w *Worker) awaitEmptyPool() bool {
	hopeless := false
	w.pool.eachRunning(func(j *job) { hopeless = hopeless || !j.seenAt.IsZero() && time.Since(j.seenAt) > emptyPoolPatience })
	if hopeless {
		return false
	}
	patience := time.After(emptyPoolPatience)
	for w.pool.snapshot().busy > 0 {
		select {
		case <-time.After(busyTick):
		case <-patience:
			return false
		case <-w.draining:
			return false
		}
	}
	return true
}

// deferSuspect brings a suspect back in about pause.
func (w *Worker) deferSuspect(j *job, pause time.Duration) {
	v := j.unchanged(wait)
	v.due = time.Now().Add(pause/2 + rand.N(pause))
	w.dispose(j, v)
}
