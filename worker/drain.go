package worker

import (
	"math"
	"time"

	"github.com/shareq-go/shareq"
)

const (
	cancelGrace   = time.Second     // for a cancelled handler to return
	finishTimeout = 2 * time.Second // for the last successors to be written
)

// drain finds every job a home, within the time allowed.
func (w *Worker) drain(timeout time.Duration) {
	close(w.draining)
	w.pool.close()
	w.setAbsent(true)
	w.passOnQueued(w.pool.takeQueued(time.Now(), math.MaxInt))

	// Jobs move from fetches to slots to tasks aside, so they are looked for in that order.
	idle := func() bool { return w.pool.snapshot().busy == 0 }
	settled := func() bool { return !w.budget.Fetching() && w.aside.Load() == 0 }
	if await(timeout, func() bool { return idle() && settled() }) {
		_ = w.slots.Wait() // slots return no error
		return
	}

	w.pool.eachRunning(func(j *job) { j.run.Load().interrupt(shareq.ErrShutdown) })
	if await(cancelGrace, idle) {
		_ = w.slots.Wait()
	}
	for _, j := range w.pool.abandon() {
		w.log.Error("a handler ignores its context and outlives the worker; its job will start again", "job", j)
		if w.rules.timers { // or else its lock is released when Run returns
			w.goAside(func() { w.leaveBehind(j) })
		}
	}
	await(finishTimeout, settled)
}

func (w *Worker) isDraining() bool {
	select {
	case <-w.draining:
		return true
	default:
		return false
	}
}

func await(timeout time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(min(busyTick, time.Until(deadline))) {
		if !time.Now().Before(deadline) {
			return false
		}
	}
	return true
}
