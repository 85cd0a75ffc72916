package runner

import "time"

const (
	cancelGrace   = time.Second     // for a cancelled handler to return
	finishTimeout = 2 * time.Second // for the last records to be written
)

// drain ends every job or passes it on to another worker, within the time allowed.
func (r *Runner) drain() {
	r.draining.Store(true)
	r.executor.Drain()
	for _, c := range r.consumers {
		c.SetAbsent(true)
	}
	r.claims.Stop()
	r.monitor.handingOver.Lock()
	r.suspects.Close(time.Now())
	r.lists.Close()
	r.monitor.handingOver.Unlock()

	// Jobs move from fetches to the intake, from there or from slots to the manager,
	// so they are looked for in that order.
	noneRuns := func() bool { return r.queue.Running()+r.executor.Members() == 0 }
	settled := func() bool {
		if r.scheduler.Fetching() {
			return false
		}
		unopened, _ := r.intake.State()
		return !unopened && r.claims.Idle()
	}
	if await(r.cfg.ShutdownTimeout, func() bool { return noneRuns() && settled() }) {
		return
	}
	r.executor.Interrupt()
	await(cancelGrace, noneRuns)
	r.executor.Abandon()
	r.claims.AbandonKeys()
	await(finishTimeout, settled)
}

// await polls, and reports whether the condition held in time.
func await(timeout time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(timeout)
	for !holds() {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		time.Sleep(min(busyTick, left))
	}
	return true
}
