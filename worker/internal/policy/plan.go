package policy

import (
	"cmp"
	"slices"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// Place is the gate at which a job is to wait: that of a rule and a key.
type Place struct {
	Key  string
	Rule rule.Rule
	Cost int32
	// QueuePartition is that of the key, in an ordered queue.
	QueuePartition int32
}

// Plan returns the writes that must come before the acknowledgement of a decision. Their order is what
// makes a crash between any two harmless:
//
//  1. The record that takes the job's place: its copy or its dead letter. Until then, nothing else may change.
//  2. The permits that this record does not have. A permit that was back sooner would let the next job in beside this one.
//  3. The status of a job that has ended. It comes after the permits, so that whoever has awaited a unique job can enqueue the next.
//  4. The chain's next link, or the record for the batch or the parent. Each may read that status.
//
// A throttle comes before all these, so that no job follows this one through its gate.
// A job with steps that has bid has a lease at its home for its place, which [State.LastOfRun] replaces after all this.
func (p *Policy) Plan(s *State, d *Decision, at Place) (writes plan.Plan) {
	writes.Then(s.throttle(d)...)
	if s.Run != nil && (d.Action == SetTimer || d.Action == Requeue) {
		writes.Then(s.returns(s.keptByCopy(d), false)...) // first, since its children may need them
		if d.Suspends {
			writes.Then(s.children()...)
		}
		return writes
	}
	var kept []wire.Permit
	ends := false
	switch d.Action {
	case Discard:
		writes.Then(s.voidReturns()...)
		return writes
	case GoHome:
		var homecoming plan.Write
		homecoming, kept = s.homecoming(d)
		writes.Then(homecoming)
	case Deliver:
		writes.Then(plan.Write{Target: plan.Gates, Record: wait.Signal{Record: s.Job, Now: s.Now}})
		d, ends = &Decision{Action: Accept}, true
	case SetTimer:
		kept = s.keptByCopy(d)
		writes.Then(plan.Write{Target: plan.Timers, Record: s.Timer("", d, kept)})
	case Requeue:
		kept = s.keptByCopy(d)
		writes.Then(plan.Write{Target: plan.Retry, Record: plan.Copy{Copy: new(s.nextCopy(d, kept))}})
	case EnterGate:
		kept = s.keptAtGate(at.Rule.ID)
		entry := plan.Write{Target: plan.Gates, Record: s.entry(d, at, kept)}
		if d.Reenters { // a gate takes the entry of a job that holds its permit for a repeat, and deletes it
			writes.Then(s.returns(kept, false)...)
			writes.Then(entry)
			return writes
		}
		writes.Then(entry)
	case DeadLetter:
		if s.Job.Written != nil { // only the hook is left
			return writes
		}
		if p.KeepsLetters {
			writes.Then(p.letter(s, d))
		}
		ends = true
	default:
		ends = true
	}
	writes.Then(s.returns(kept, d.Action == Accept)...)
	if ends && p.Timers && s.leavesStatus(d) {
		writes.Then(s.lastStatus(d))
	}
	if ends && p.Timers { // without them, a job of a chain or a batch is a dead letter for that
		writes.Then(s.successor(d)...)
	}
	return writes
}

// entry has a debounced job with a time of its own arrive one quiet before that. After a run, that may be in the past.
func (s *State) entry(d *Decision, at Place, permits []wire.Permit) wait.Entry {
	e := wait.Entry{Rule: at.Rule, Key: at.Key, Cost: at.Cost, QueuePartition: at.QueuePartition, At: s.Now}
	e.Job = new(s.nextCopy(d, permits))
	due := d.Due
	if deadline := s.Job.Deadline; !deadline.IsZero() && deadline.Before(due) {
		due = deadline
	}
	if arrival := due.Add(-at.Rule.Period); at.Rule.Type == rule.Debounce && (arrival.After(s.Now) || s.Started) {
		e.At = arrival
	}
	return e
}

func (s *State) throttle(d *Decision) (writes []plan.Write) {
	for _, permit := range s.StartedWith {
		if d.Throttle != nil && permit.Rule == d.Throttle.Rule {
			writes = append(writes, plan.Write{Target: plan.Permits, Record: wait.Throttle{Permit: permit, Until: d.Throttle.Until}})
		}
	}
	return writes
}

func (s *State) permitsWhere(keeps func(wire.Permit) bool) (permits []wire.Permit) {
	for _, permit := range s.Job.Permits {
		if keeps(permit) {
			permits = append(permits, permit)
		}
	}
	return permits
}

// keptByCopy returns the permits that go with a timer or a copy. A job that is only passed on,
// or whose handler may still be running, keeps its turn.
func (s *State) keptByCopy(d *Decision) []wire.Permit {
	keepsTurn := d.Action == Requeue || d.Running || d.KeepsPermits
	return s.permitsWhere(func(p wire.Permit) bool { return p.Rule.Type.ForLife() || (keepsTurn && !s.IsUsedRate(p)) })
}

// keptAtGate returns the permits of earlier gates only, so that no two jobs wait for each other's.
// A callback keeps none, since its members may need them.
func (s *State) keptAtGate(next rule.ID) []wire.Permit {
	return s.permitsWhere(func(p wire.Permit) bool { return next.Type != rule.Batch && p.Rule.Compare(next) < 0 })
}

func (s *State) returns(kept []wire.Permit, succeeded bool) (writes []plan.Write) {
	for _, permit := range s.Job.Permits {
		if !slices.Contains(kept, permit) {
			writes = append(writes, plan.Write{Target: plan.Permits, Record: s.Return(permit, succeeded)})
		}
	}
	return writes
}

// letter is the dead letter whole or, if that can never fit, a pointer to the job's source.
func (p *Policy) letter(s *State, d *Decision) plan.Write {
	whole := wire.Letter{
		Job: s.Job.Job, Unknown: s.Job.Unknown, Queue: p.Queue, Group: p.Group,
		Reason: string(d.Reason), Error: wire.ClipError(d.Message), Attempts: d.Attempts,
		FailedAt: s.Now, Rejected: s.At, Pointer: s.Facts.Unreadable,
		Birth: s.Job.Born(), History: s.storedHistory(),
	}
	w := plan.Write{Target: plan.DeadLetters, Record: plan.Letter{Letter: &whole}}
	if !whole.Pointer {
		pointer := whole
		pointer.Pointer = true
		w.Smaller = plan.Letter{Letter: &pointer}
	}
	return w
}

// lastStatus is optional, because a job must not stay for ever for the sake of its status.
func (s *State) lastStatus(d *Decision) plan.Write {
	whole := s.Status(status.Succeeded)
	whole.Spent = s.Facts.Attempts
	switch d.Action {
	case Accept:
		whole.GaveWay, whole.Spent = s.GaveWay, s.Facts.Attempt()
	case Cancel:
		whole.State, whole.Error = status.Cancelled, d.Message
		// A job that the last release has cancelled among the timers has a verdict, and no mark.
		whole.Add(status.Event{State: status.Cancelled, At: cmp.Or(s.Cancellation.At, s.Now), By: s.Cancellation.By})
	case Skip:
		whole.State, whole.Reason = status.Skipped, s.Facts.Verdict
		whole.GaveWay = s.Job.SameJob
	case DeadLetter:
		whole.State, whole.Reason, whole.Error = status.Dead, string(d.Reason), wire.ClipError(d.Message)
		whole.Spent = d.Attempts
	}
	return plan.Write{Target: plan.Statuses, Record: &whole, Smaller: bareStatus{&whole}, Optional: true}
}

// bareStatus is a status without the parts that can be large.
type bareStatus struct{ whole *status.Record }

// Encode implements [plan.Record].
func (b bareStatus) Encode(partitions int) (partlog.Write, error) {
	bare := *b.whole
	bare.Steps = nil
	bare.Result, bare.Attempts, bare.Events, bare.Error = nil, nil, nil, "the status does not fit its topic; raise max.message.bytes"
	return bare.Encode(partitions)
}

// successor is the next link of a chain that goes on, or else what tells the job's batch or parent of its end.
func (s *State) successor(d *Decision) []plan.Write {
	if d.Action == Accept && s.Job.Chained {
		endedAt := s.Now
		if s.Run != nil { // so that a worker which finishes this end after a crash makes the same link
			endedAt = s.Run.Journal.EndedAt
		}
		return []plan.Write{{Target: plan.Retry, Record: plan.Copy{Copy: s.Job.NextLink(endedAt)}}}
	}
	if s.Job.Parent != nil {
		return []plan.Write{s.childEnd(d)}
	}
	stillRuns := d.Action == Skip && s.Facts.Verdict == wire.VerdictResent // as the member's other copy
	if !s.Job.Batch.IsMember() || stillRuns {
		return nil
	}
	end := wait.MemberEnd{Batch: s.Job.Batch.ID, Index: s.Job.Batch.Index, Outcome: wait.Dead, At: s.Now}
	switch d.Action {
	case Accept:
		end.Outcome = wait.Succeeded
	case Cancel:
		end.Outcome = wait.Cancelled
	case Skip:
		end.Outcome = wait.Skipped
	}
	return []plan.Write{{Target: plan.Gates, Record: end}}
}
