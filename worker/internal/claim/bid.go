package claim

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

var bidWasUndecided = rare.Mark("a worker cannot learn whether its bid was the first")

// Homes reads what the homes of jobs with steps have. No method blocks, and each calls done once, on another goroutine.
type Homes interface {
	// Read shows visit the records at some offsets of a partition, but for those that are gone.
	Read(partition int32, offsets []int64, visit func(*kgo.Record), done func(error))
	// Check reads a partition back, from a ticket to a bid.
	Check(bid wait.BidCheck, done func(wait.Standing))
}

// bid is one copy's attempt to act for its job. Its methods run under the claim's lock.
type bid struct {
	claim  *Claim
	update wait.Update
	run    *policy.Execution
	sentAt time.Time
}

// bid brings the job's journal up to date, writes a bid, and learns whether that was the first. If so, the claim is reopened.
func (c *Claim) bid() {
	c.enter(bidding)
	steps, err := journal.Parse(c.Job.Journal)
	if err != nil && c.pending.Reason == "" {
		c.pending.Reason, c.pending.Message = shareq.ReasonMalformed, err.Error()
	}
	b, ticket := &bid{claim: c, update: wait.Update{Journal: steps}}, c.Job.Ticket
	if len(ticket.Offsets) == 0 {
		b.updated(nil)
		return
	}
	c.m.cfg.Homes.Read(ticket.Partition, ticket.Offsets, b.update.Add, func(err error) { c.locked(func() { b.updated(err) }) })
}

func (b *bid) updated(err error) {
	c := b.claim
	switch {
	case err != nil: // at once, the copy would go round as fast as the reads fail
		c.after(plan.Pause(3), func() { b.fail(policy.TicketFailed) })
	case b.update.Records < len(c.Job.Ticket.Offsets):
		b.fail(policy.TicketFailed)
	default:
		b.update.Finish(c.Job.Ticket, c.now(), string(c.pending.Reason))
		if steps := b.update.Journal; steps.Origin == "" {
			steps.Origin = originOf(&c.Job)
		}
		b.write()
	}
}

func (b *bid) fail(why policy.EventKind) {
	b.claim.step(policy.Event{Kind: why, Now: b.claim.now(), Pending: &b.claim.pending})
}

func (b *bid) write() {
	c, now := b.claim, b.claim.now()
	if !c.owned(now) || c.m.closed.Load() {
		b.fail(policy.Lost)
		return
	}
	b.sentAt, b.run = now, &policy.Execution{Run: wait.NewRun(&c.Job), Journal: b.update.Journal}
	e := policy.Event{Kind: policy.LeaseDue, Now: now, Suspects: c.m.cfg.Suspects()}
	if c.pending.Reason != "" {
		e.Pending = &c.pending
	}
	d, state := c.m.cfg.Policy.Step(&c.Facts, e), c.stateAt(now)
	state.Run = b.run
	c.m.cfg.Store.Write(&plan.Write{Target: plan.Runs, Record: state.Bid(&d)}, func(at wire.Position, err error) {
		c.locked(func() { b.written(at, err) })
	})
}

func (b *bid) written(at wire.Position, err error) {
	c := b.claim
	switch {
	case err == nil:
		b.run.BidAt = at.Offset
		c.m.cfg.Homes.Check(b.run.Check(c.Job.Ticket), func(s wait.Standing) { c.m.reopen(c, func() bool { return b.checked(s) }) })
	case produce.TooLarge(err) && !c.Job.AtSource:
		c.pending.Reason, c.pending.Message = shareq.ReasonMalformed, policy.TooLargeForHome
		c.Job, c.Facts.Unreadable = *c.Job.Bare(string(c.pending.Reason), c.pending.Message), true
		b.update = wait.Update{Journal: &journal.Journal{Lost: true, MayRepeat: true}}
		b.write()
	default:
		c.m.unwritable.Add(1) // or the worker would go on fetching copies that it can only keep waiting
		c.m.cfg.Changed()
		c.after(plan.Pause(2), func() {
			c.m.unwritable.Add(-1)
			c.m.cfg.Changed()
			b.write()
		})
	}
}

// checked reports whether the copy acts for its job. The record is accepted only now, so that a crash
// brings back a copy which has lost, and that gives its permits back.
func (b *bid) checked(standing wait.Standing) (acts bool) {
	c := b.claim
	if standing == wait.Later {
		b.fail(policy.Outbid)
		return false
	}
	c.dropTimerLease()
	term := c.m.cfg.Policy.Lease
	c.run, c.Job.Journal = b.run, b.run.Journal.String()
	c.lease = &lease{began: b.sentAt, ends: b.sentAt.Add(term), replaced: true, checkpoints: checkpoints{stored: c.Job.Checkpoint}}
	c.Facts.Act(&c.pending)
	if c.pending.Reason != "" {
		c.run.Ending = new(c.pending)
	}
	if standing == wait.Undecided {
		bidWasUndecided.Reach()
		c.run.IsUndecided = true
		b.fail(policy.BidUndecided)
		return false
	}
	if !c.settled {
		c.settled = true
		c.lock.Settle(share.Accept)
	}
	c.lease.next = c.after(b.sentAt.Add(term/4).Sub(c.now()), c.extendLease)
	if b.update.Tombstone != nil { // a signal that stays only wakes the job once more
		c.write(plan.Runs, b.update.Tombstone, func(error) {})
	}
	if step := b.update.Resolved; step != nil {
		c.m.cfg.Events.StepEnded(c.Job.Kind, step)
	}
	return true
}

// dropTimerLease deletes the lease that a suspect has had for its turn. If that fires all the same, its copy loses its bid.
func (c *Claim) dropTimerLease() {
	if l := c.lease; l != nil {
		l.stop(errLeaseEnded)
		c.write(plan.Leases, wait.Deletion(l.key), func(error) {})
	}
}
