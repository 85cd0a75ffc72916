package exact

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/test/workload"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// run is one call of the handler, which does what [workload.Perform] does.
type run struct {
	*slots
	claim *claim.Claim
	plan  workload.Plan
	entry workload.Event // its first in the ledger

	startedAt   time.Time
	next        claim.Timer
	interrupted error
	suspension  *journal.Step
}

func (s *slots) start(c *claim.Claim) {
	s.runs++
	r, job := &run{slots: s, claim: c, plan: s.planOf(c.Job.Value), startedAt: s.now}, c.Message()
	r.entry = workload.Event{
		Job: r.plan.Job, Behaviour: r.plan.Behaviour, Attempt: uint8(job.Attempt),
		Worker: uint8(s.worker), Process: int32(s.number), Run: s.runs,
	}
	s.running = append(s.running, r)
	c.Started(s.now)
	r.note(workload.Started, workload.CountsValue(job.Batch))
	if r.plan.Steps.IsChild() {
		_ = c.SetResult([]byte(strconv.Itoa(int(r.plan.Job)))) // or else its parent's results are found to be false
	} else if s.Tracked {
		_ = c.SetResult([]byte(strconv.Itoa(int(s.ID(r.plan.Job))))) // or else its status is found to be false
	}
	if r.plan.Behaviour == workload.Crashing {
		s.die()
		return
	}
	r.doSteps(r.plan.Steps.List(), func() { r.behave(job) })
}

func (r *run) behave(job shareq.Message) {
	s, c := r.slots, r.claim
	succeed := func() { r.finish(workload.Succeeded, policy.Result{}) }
	switch p, untilSnoozed := r.plan, job.EnqueuedAt.Add(r.plan.Duration).Sub(s.now); {
	case p.Behaviour == workload.Slow, p.Behaviour == workload.Long:
		r.next = s.AfterFunc(p.Duration, succeed)
	case p.Behaviour == workload.Hopeless, p.Behaviour == workload.Flaky && job.Attempt <= 2:
		r.finishSoon(workload.Failed, policy.Result{Outcome: shareq.Failed, Wait: workload.Backoff(job.Attempt, nil), Message: "failed"})
	case p.Behaviour == workload.Permanent:
		r.finishSoon(workload.Refused, policy.Result{Outcome: shareq.Rejected, Message: "refused"})
	case p.Behaviour == workload.Snoozing && untilSnoozed > 0:
		result := policy.Result{Outcome: shareq.Snoozed, Wait: untilSnoozed}
		if index, err := rule.FindLimit(c.Rules, p.Throttles()); err == nil {
			result.Throttles = c.Rules[index].ID
		}
		r.finishSoon(workload.Snoozed, result)
	case p.Behaviour == workload.Resuming:
		done, _ := strconv.ParseInt(c.LastCheckpoint(), 10, 64) // 0 if there is none
		r.note(workload.Restored, done)
		r.workFrom(done)
	default:
		r.finishSoon(workload.Succeeded, policy.Result{})
	}
}

func (r *run) note(what workload.EventType, value int64) {
	if r.plan.Put > 0 || (r.plan.Steps.IsChild() && what != workload.Stepped) {
		return
	}
	e := r.entry
	e.Type, e.Value = what, value
	r.record(e)
}

func (r *run) workFrom(done int64) {
	const steps = 4
	if done == steps {
		r.finishSoon(workload.Succeeded, policy.Result{})
		return
	}
	r.next = r.AfterFunc(r.plan.Duration/steps, func() {
		r.claim.Checkpoint(strconv.FormatInt(done+1, 10), func(err error) {
			r.AfterFunc(0, func() { r.checkpointed(done+1, err) })
		})
	})
}

func (r *run) checkpointed(done int64, err error) {
	if r.interrupted != nil {
		return
	}
	if err == nil {
		r.note(workload.Checkpointed, done)
	}
	r.workFrom(done)
}

// finishSoon has the run end in a moment, whatever interrupts it.
func (r *run) finishSoon(how workload.EventType, result policy.Result) {
	r.next = nil
	r.soon(func() { r.finish(how, result) })
}

func (r *run) interrupt(why error) {
	if r.interrupted != nil {
		return
	}
	if r.interrupted = why; r.next != nil {
		r.next.Stop()
		r.finishSoon(workload.Cancelled, policy.Result{Outcome: shareq.Failed, Message: why.Error()})
	}
}

func (r *run) finish(how workload.EventType, result policy.Result) {
	var until int64
	if result.Wait > 0 {
		until = r.now.Add(result.Wait).UnixNano()
	}
	r.note(how, until)
	r.running = slices.DeleteFunc(r.running, func(other *run) bool { return other == r })
	result.Interrupted = r.interrupted
	if owned, _ := r.claim.Owned(r.now); !owned && result.Interrupted == nil && result.Outcome != shareq.Succeeded {
		result.Interrupted = shareq.ErrLockLost
	}
	if r.suspension != nil && result.Interrupted == nil {
		result.Suspended = true
		r.claim.Suspend(*r.suspension)
	}
	r.claim.Step(policy.Event{Kind: policy.Returned, Now: r.now, Result: result})
}

// watch does what the monitor does with a running job.
func (r *run) watch() {
	c := r.claim
	c.ReportProgress(r.now)
	c.ReportStart(r.now)
	c.ReturnRates()
	isGivenUp := errors.Is(r.interrupted, shareq.ErrLockLost) || errors.Is(r.interrupted, shareq.ErrShutdown)
	switch owned, leased := c.Owned(r.now); {
	case !owned:
		r.interrupt(shareq.ErrLockLost)
	case !leased && !isGivenUp:
		c.Step(policy.Event{Kind: policy.StillBusy, Now: r.now, Age: r.now.Sub(r.startedAt), Behind: behind(c, 0)})
	}
}
