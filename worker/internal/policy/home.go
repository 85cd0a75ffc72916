package policy

import (
	"cmp"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// Standing is how a copy of a job with steps stands with the job's home.
type Standing uint8

// The standings, in the order in which a job has them.
const (
	Homeless Standing = iota // it has no steps, or has yet to pass the gates of its life
	Arriving                 // it has passed those, and is new to its home
	PassedOn                 // it has a ticket, but has waited elsewhere since, so it needs a new one
	Ticketed                 // it may bid
	Acting                   // its bid was the first, so it alone decides about the job
	Void                     // its home has said that it does not
)

// fewChildren go straight to the retry topic. More go by way of the timers, which take turns with other due jobs.
const fewChildren = 32

// StandingOf returns that of a copy with a ticket.
func StandingOf(ticket *wire.Ticket) Standing {
	switch {
	case ticket.Has(wire.Void):
		return Void
	case ticket.From == 0:
		return PassedOn
	}
	return Ticketed
}

// byHome changes a decision for a job with steps that does not act for it. Such a copy may wait anywhere,
// but must neither run nor end the job. Its verdict goes with it, so that the run which follows carries that out.
func byHome(job *Job, e *Event, d Decision) Decision {
	switch {
	case job.Home == Void && (e.Kind == CanStart || e.Kind == NotStarted):
		return Decision{Action: Discard}
	case job.Home != PassedOn && job.Home != Ticketed:
		return d
	case d.Action == AwaitTurn && job.Home == PassedOn && !job.NeedsRunPermit: // or it would need two turns in a row
		return d.with(GoHome)
	case d.Action != Run && !d.Ends():
		return d
	}
	if d.Reason = d.Verdict(job); job.Home == PassedOn || e.Kind == NotStarted || e.Kind == TooLarge {
		return d.with(GoHome)
	}
	return d.with(Bid)
}

// Verdict returns what a copy of the job must say for a worker to come to the same end, or "" if the decision is none.
func (d Decision) Verdict(job *Job) shareq.Reason {
	switch d.Action {
	case Accept:
		return wire.VerdictSucceeded
	case Cancel:
		if d.Erased {
			return wire.VerdictErased
		}
		return wire.VerdictCancelled
	case Skip:
		return shareq.Reason(job.Verdict)
	}
	return d.Reason
}

// withoutBid decides for a copy whose bid has come to nothing.
func withoutBid(job *Job, e *Event) Decision {
	switch {
	case e.Kind == TicketFailed, e.Kind == Outbid && job.HasPermits: // its home knows when the run that may share those is over
		return e.Pending.with(GoHome)
	case e.Kind == Outbid:
		return Decision{Action: Discard}
	}
	return e.Pending.timerAt(e.Now) // without its permits, which would be lost if the home took the bid for a later one
}

// Act notes that a copy's bid was the first. The job is then as the decision that led to the bid left it, and its deliveries count no more.
func (j *Job) Act(bid *Decision) {
	j.Home, j.Leased, j.Deliveries = Acting, true, 1
	j.Attempts, j.Suspicion, j.SuspectLimit, j.Verdict = bid.Attempts, bid.Suspicion, bid.SuspectLimit, string(bid.Reason)
	j.Error = cmp.Or(bid.Message, j.Error)
}

// NoteStep clears what has counted against a job, since it has got on.
func (j *Job) NoteStep() { j.Attempts, j.Suspicion, j.SuspectLimit, j.Error = 0, 0, 0, "" }

// Execution is the part of a [State] that a job with steps has from its bid on.
type Execution struct {
	*wait.Run
	Journal *journal.Journal

	// Ending is the job's end once that is decided. Every later record of the run has it.
	Ending *Decision
	// IsUndecided means that the bid may not have been the first.
	IsUndecided bool
	// RepeatsCall means that an earlier run may have started the children of the pending call.
	RepeatsCall bool
}

// homeCopy returns the job as its home is to keep it.
func (s *State) homeCopy(d *Decision, permits []wire.Permit) *wire.Copy {
	next := s.nextCopy(d, permits)
	next.Ticket, next.Journal, next.WasPaused = nil, s.Run.Journal.String(), false
	if end := s.Run.Ending; end != nil {
		next.Verdict, next.Error, next.Attempts = string(end.Verdict(s.Facts)), end.Message, end.Attempts
	}
	return &next
}

// Bid returns a run's first lease, as a decision for [LeaseDue] calls for.
func (s *State) Bid(d *Decision) plan.Record {
	return s.Run.Bid(s.leaseCopy(d), s.Run.Journal.Pending(), d.Due)
}

// Lease returns a later one.
func (s *State) Lease(d *Decision) plan.Record {
	return s.Run.Lease(s.leaseCopy(d), s.Run.Journal.Pending(), d.Due)
}

func (s *State) leaseCopy(d *Decision) *wire.Copy {
	job := s.homeCopy(d, s.Job.Permits)
	job.Due = time.Time{}
	return job
}

// LastOfRun returns the record that follows all writes of a decision's plan, and ends the run. Its
// smaller form makes a dead letter of a job that does not fit, which would otherwise run until it counted as crashed.
func (s *State) LastOfRun(d *Decision) plan.Write { return s.lastOfRun(d, s.keptByCopy(d)) }

// AfterLapse is [State.LastOfRun] for a lease that has run out. No plan has returned the permits that the job still has, so it keeps them all.
func (s *State) AfterLapse(d *Decision) plan.Write { return s.lastOfRun(d, s.Job.Permits) }

func (s *State) lastOfRun(d *Decision, permits []wire.Permit) plan.Write {
	run := s.Run
	if d.Ends() {
		return plan.Write{Target: plan.Runs, Record: run.End(s.Job, run.Journal, d.Action == Accept && !s.Cancellation.Covers)}
	}
	job, pending := s.homeCopy(d, permits), run.Journal.Pending()
	bare := tooLarge(job)
	bare.Due = time.Time{}
	switch {
	case run.IsUndecided:
		return plan.Write{Target: plan.Runs, Record: run.GiveBack(job, pending), Smaller: run.GiveBack(bare, nil)}
	case d.Suspends:
		if job.Due = (time.Time{}); pending.Type == journal.Sleep {
			job.Due = pending.Until
		}
		return plan.Write{Target: plan.Runs, Record: run.Suspend(job, pending), Smaller: run.Wait(bare, nil)}
	}
	return plan.Write{Target: plan.Runs, Record: run.Wait(job, pending), Smaller: run.Wait(bare, nil)}
}

// TooLargeForHome is the error of a job with steps that the gates' topic refuses.
const TooLargeForHome = "the job and its steps do not fit in the worker's own topics; raise their max.message.bytes"

func tooLarge(job *wire.Copy) *wire.Copy {
	return job.Bare(string(shareq.ReasonMalformed), TooLargeForHome)
}

// homecoming keeps all permits of a copy with a ticket, which has had its turn at their gates.
func (s *State) homecoming(d *Decision) (write plan.Write, kept []wire.Permit) {
	if s.Job.Ticket != nil {
		job := new(s.nextCopy(d, s.Job.Permits))
		return plan.Write{Target: plan.Gates, Record: wait.Homecoming{Job: job}, Smaller: wait.Homecoming{Job: tooLarge(job)}}, job.Permits
	}
	job := new(s.nextCopy(d, s.permitsWhere(func(p wire.Permit) bool { return p.Rule.Type.ForLife() })))
	if s.Facts.Deliveries > 1 || s.Facts.Suspicion > 0 { // an earlier delivery's arrival may still be on its way
		job.Journal = journal.WithMayRepeat(job.Journal)
	}
	return plan.Write{Target: plan.Gates, Record: wait.Homecoming{Job: job}}, job.Permits
}

// voidReturns gives back the permits that may be a void copy's own. Those for life are the job's, unless that has ended.
func (s *State) voidReturns() (writes []plan.Write) {
	hasEnded := s.Job.Ticket.Has(wire.Ended)
	for _, permit := range s.Job.Permits {
		r := wait.Return{Permit: permit, Job: s.Job}
		if hasEnded && permit.Rule.Type == rule.Unique {
			r.UsedAt = s.Job.Due
		}
		if hasEnded || !permit.Rule.Type.ForLife() {
			writes = append(writes, plan.Write{Target: plan.Permits, Record: r})
		}
	}
	return writes
}

// children starts those of the pending call that may not have been started. A second start goes straight
// to the retry topic: while it is in that backlog, no home forgets the end of the first.
func (s *State) children() (writes []plan.Write) {
	call := s.Run.Journal.Pending()
	for index, c := range call.Children {
		stored := wire.Fields{Rest: c.Record}
		record, err := stored.Record()
		if err != nil {
			continue
		}
		child := s.Job.Child(record, call.StartedAt, index)
		if child.Journal = c.Journal; s.Run.RepeatsCall {
			child.Suspicion = 1 // so its own home remembers it for longer
		}
		write := plan.Write{Target: plan.Retry, Record: plan.Copy{Copy: child}}
		if len(call.Children) > fewChildren && !s.Run.RepeatsCall {
			write = plan.Write{Target: plan.Timers, Record: wait.Timer{Due: s.Now, Record: child.Record("")}}
		}
		writes = append(writes, write)
	}
	return writes
}

// childEnd tells a job's parent how it has ended.
func (s *State) childEnd(d *Decision) plan.Write {
	end := wait.ChildEnd{Parent: s.Job.Parent, Child: journal.Child{ID: s.Job.ID, Seal: s.Job.Seal()}}
	switch d.Action {
	case Accept:
		end.Child.State, end.Child.Result = journal.Succeeded, s.Outputs.Result
	case Cancel:
		end.Child.State = journal.Cancelled
	case Skip:
		end.Child.State, end.Child.Error = journal.Skipped, s.Facts.Verdict
	default:
		end.Child.State, end.Child.Error = journal.Dead, wire.ClipError(string(d.Reason)+": "+d.Message)
	}
	if d.Action != Accept {
		end.Child.KeepJournal(s.journal(), journal.DeathFor(string(d.Reason)))
	}
	small := end
	small.Child = journal.Child{ID: s.Job.ID, State: journal.Dead, MustStartOver: true, Error: "its end does not fit in the worker's own topics; raise their max.message.bytes"}
	return plan.Write{Target: plan.Gates, Record: end, Smaller: small}
}

// journal returns what the job has recorded, also if it ends before it has a run.
func (s *State) journal() journal.Journal {
	if s.Run != nil {
		return *s.Run.Journal
	}
	steps, _ := journal.Parse(s.Job.Journal) // one that is damaged is lost
	return *steps
}
