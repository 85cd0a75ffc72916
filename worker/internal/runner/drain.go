package runner

import (
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

const (
	cancelGrace   = time.Second     // for a cancelled handler to return
	finishTimeout = 2 * time.Second // for the last records to be written
)

// drain ends every job or passes it on to another worker, within the time allowed.
func (r *Runner) drain() {
	r.draining.Store(true)
	r.setAbsent(true)
	r.claims.Stop()
	r.handingOver.Lock()
	r.closeSuspects()
	r.passOn(r.suspectList.Close())
	r.passOn(r.readyList.Close())
	r.handingOver.Unlock()
	r.submitOpenGroups()

	// Jobs move from fetches to the intake, from there or from slots to the manager,
	// so they are looked for in that order.
	idle := func() bool { return r.queue.Running() == 0 && !r.bulks.hasMembers() }
	settled := func() bool {
		if r.scheduler.Fetching() {
			return false
		}
		unopened, _ := r.intake.state()
		return !unopened && r.claims.Idle()
	}
	if await(r.cfg.ShutdownTimeout, func() bool { return idle() && settled() }) {
		return
	}

	r.eachRunning(func(s *slot, _ *claim.Claim) { s.run.interrupt(shareq.ErrShutdown) })
	await(cancelGrace, idle)
	var outlived []*claim.Claim
	r.eachRunning(func(s *slot, c *claim.Claim) {
		s.claim.Store(nil)
		outlived = append(outlived, c)
	})
	for _, c := range outlived {
		r.cfg.Log.Error("a handler ignores its context and outlives the worker; its job will start again", "job", c)
		c.Step(policy.Event{Kind: policy.Outlived, Now: time.Now()})
	}
	await(finishTimeout, settled)
}
