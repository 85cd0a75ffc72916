package claim

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

var errNoSteps = errors.New("the job has no steps; declare its task with shareq.WithSteps")

// originOf differs for each job, also for the links of one chain and the children of one parent. Unlike
// the job's identity, it is the same for a link, a tick or an outbox's job that a fault has made twice.
func originOf(job *wire.Copy) string {
	links := 0
	for range job.LaterLinks() {
		links++
	}
	origin := cmp.Or(job.Origin(), job.Born().String()) + "," + strconv.Itoa(links)
	if job.Parent != nil {
		origin += "," + job.Parent.String()
	}
	sum := sha256.Sum256([]byte(origin)) // JSON would change an id that is not UTF-8
	return hex.EncodeToString(sum[:12])
}

// Journal returns a copy of what a running job has recorded.
func (c *Claim) Journal() (journal.Journal, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run == nil {
		return journal.Journal{}, errNoSteps
	}
	steps := *c.run.Journal
	steps.Steps = slices.Clone(steps.Steps)
	return steps, nil
}

// Record puts a step that has ended in every later record of a running job, and writes it by itself.
// It calls done, which must not block, once any later run is sure to have the step.
func (c *Claim) Record(step journal.Step, done func(error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lease.stopped != nil {
		done(c.lease.stopped)
		return
	}
	c.run.Journal.Put(step)
	c.noteProgress()
	c.m.cfg.Events.StepEnded(c.Job.Kind, &step)
	c.writeStep(c.run.Step(&step), done)
}

func (c *Claim) noteProgress() {
	c.Facts.NoteStep()
	callOnce(&c.OnLeave)
}

// writeStep goes by the lease as it is once the write is confirmed. The owner has then yet to take the job for lapsed, and reads the step first.
func (c *Claim) writeStep(record plan.Record, done func(error)) {
	c.write(plan.Runs, record, func(err error) {
		switch {
		case !c.owned(c.now()):
			done(shareq.ErrLockLost)
		case err == nil, produce.TooLarge(err):
			done(err)
		case c.lease.stopped != nil || c.m.closed.Load():
			done(errLeaseEnded)
		default:
			c.after(plan.Pause(1), func() { c.writeStep(record, done) })
		}
	})
}

// Suspend takes the wait that a job's handler has returned for, before that is reported as a [policy.Result] that is Suspended.
// A wait that has begun before goes on instead, also if another goroutine of the handler was quicker this time.
func (c *Claim) Suspend(wait journal.Step) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run.Journal.Pending() != nil {
		c.run.RepeatsCall = true
		return
	}
	c.run.Journal.Put(wait)
	c.noteProgress()
}

// storeDecision carries out the pending decision of a job that acts for itself. An end or a call is first stored in
// the job's lease, so that whoever takes over after a crash comes to the same, and a worker that has lost the job does nothing.
func (c *Claim) storeDecision() {
	d, run := &c.pending, c.run
	isStored := c.Facts.Verdict != "" // the bid has it
	switch {
	case d.Ends():
		c.noteEnding()
	case d.Suspends && run.Journal.Pending().HasUnstarted():
		isStored = false
	default:
		isStored = true
	}
	if isStored {
		c.writeThenAcknowledge(policy.Place{})
		return
	}
	c.enter(writing)
	stored := func(err error) {
		c.after(0, func() { // the lease is in the middle of answering
			if err != nil {
				c.forget()
				return
			}
			c.writeThenAcknowledge(policy.Place{})
		})
	}
	if c.lease.stopped != nil {
		stored(c.lease.stopped)
		return
	}
	c.lease.checkpoints.unsent = append(c.lease.checkpoints.unsent, waiter{done: stored})
	c.extendLease()
}

// noteEnding keeps the time and the result of an end that an earlier run has decided.
func (c *Claim) noteEnding() {
	steps, r := c.run.Journal, c.ownReport()
	c.run.Ending = new(c.pending)
	if steps.EndedAt.IsZero() {
		steps.EndedAt, steps.Result = c.now().UTC(), r.outputs.Result
	}
	r.outputs.Result = steps.Result
	if c.pending.Action == policy.DeadLetter {
		// The gate of a unique rule remembers no death, so it would send a second entry of the job, however long that waits for room.
		isUnique := func(p wire.Permit) bool { return p.Rule.Type == rule.Unique }
		steps.MayRepeat = steps.MayRepeat || slices.ContainsFunc(c.Job.Permits, isUnique)
		dead := *steps // for its replay
		dead.Result = nil
		c.Job.Journal = dead.String()
	}
}

// lastOfRun returns the record that follows a decision whose plan is carried out.
func (c *Claim) lastOfRun(d *policy.Decision) plan.Write {
	if d.Suspends {
		c.run.Journal.Pending().NoteStarted()
	}
	state := c.stateAt(c.now())
	return state.LastOfRun(d)
}
