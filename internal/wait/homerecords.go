package wait

import (
	"strconv"
	"time"

	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// SignalMemory is how long a signal is kept while no job with steps has its key for an id.
	SignalMemory = 24 * time.Hour

	// faultMemory is how long a home remembers the end of a job that a fault has met. A worker that was frozen or
	// cut off can write long after its lease, and a home that had forgotten the end would take that for a job.
	faultMemory = 7 * 24 * time.Hour

	// childMemory covers the moment between a parent's copy leaving the backlog and its children entering it again.
	childMemory = time.Minute
)

// Homecoming is a job with steps that is to wait at its home: a new one, or a copy that needs a new ticket.
type Homecoming struct{ Job *wire.Copy }

// Encode implements [plan.Record].
func (c Homecoming) Encode(partitions int) (partlog.Write, error) {
	home := homeOf(c.Job.ID)
	h, partition := headOf(formArrival, c.Job), partitionOf(home, partitions)
	h.at, h.due = c.Job.Identity().Millis*1000, dueOf(c.Job, c.Job.Due)
	if ticket := c.Job.Ticket; ticket != nil {
		h.form, h.run, h.offset, partition = formReturn, ticket.Run, ticket.Basis, ticket.Partition
	}
	return h.withJob(partition, newRecordName().in(home), c.Job), nil
}

// dueOf brings a time forward to the job's deadline, when it must be sent to expire. It rounds up, so that no job is early.
func dueOf(job *wire.Copy, due time.Time) int64 {
	if !job.Deadline.IsZero() && job.Deadline.Before(due) && job.Verdict == "" {
		due = job.Deadline
	}
	return max(microsNotBefore(due), 0)
}

// Run is a worker's bid for one run of a job with steps, and makes that run's records. They must all go through one writer.
type Run struct {
	partition int32
	key       wire.EntryKey
	head      homeHead

	// BidAt is the offset of the bid, once that is written.
	BidAt int64
}

// NewRun takes a copy with a ticket. A run's bid is tried only once, since a second would have another offset.
func NewRun(job *wire.Copy) *Run {
	r := &Run{partition: job.Ticket.Partition, key: newRecordName().in(homeOf(job.ID)), head: *headOf(0, job)}
	r.head.run = job.Ticket.Run
	return r
}

// encoded is a [plan.Record] whose partition is known.
type encoded partlog.Write

func (e encoded) Encode(int) (partlog.Write, error) { return partlog.Write(e), nil }

// headAs keeps the ends of a call's children for as long as the job's journal waits for them.
func (r *Run) headAs(f form, due int64, pending *journal.Step) *homeHead {
	h := r.head
	h.form, h.due = f, due
	if pending != nil && pending.Type == journal.Call {
		h.call = pending.StartedAt.UnixMilli()
	}
	return &h
}

// Bid returns the run's first lease. The job is as it is to be sent if that runs out, and pending is its journal's.
func (r *Run) Bid(job *wire.Copy, pending *journal.Step, until time.Time) plan.Record {
	return encoded(r.headAs(formBid, until.UnixMicro(), pending).withJob(r.partition, r.key, job))
}

// Lease returns a later lease, of a run whose bid was the first.
func (r *Run) Lease(job *wire.Copy, pending *journal.Step, until time.Time) plan.Record {
	return encoded(r.headAs(formLease, until.UnixMicro(), pending).withJob(r.partition, r.key, job))
}

// GiveBack returns the last record of a run whose bid may or may not have been the first.
func (r *Run) GiveBack(job *wire.Copy, pending *journal.Step) plan.Record {
	h := r.headAs(formGiveBack, 0, pending)
	h.offset = r.BidAt
	return encoded(h.withJob(r.partition, r.key, job))
}

// Wait returns the last record of a run, after which the job waits for its due time.
func (r *Run) Wait(job *wire.Copy, pending *journal.Step) plan.Record {
	return encoded(r.headAs(formWait, dueOf(job, job.Due), pending).withJob(r.partition, r.key, job))
}

// Suspend is [Run.Wait] for a job that waits for its pending step.
func (r *Run) Suspend(job *wire.Copy, pending *journal.Step) plan.Record {
	h := r.headAs(formWait, dueOf(job, PausedDue()), pending)
	switch pending.Type {
	case journal.Signal:
		h.signal, h.timeout = hashSignal(pending.Signal), pending.Until.UnixMicro()
	case journal.Call:
		h.awaited = int64(pending.Awaited())
	default:
		h.due = dueOf(job, pending.Until)
	}
	return encoded(h.withJob(r.partition, r.key, job))
}

// Step returns the record of a step that has ended. It holds no other, and the run's next record replaces it.
func (r *Run) Step(step *journal.Step) plan.Record {
	h := homeHead{form: formStep, job: r.head.job, run: r.head.run}
	return encoded(h.withBody(r.partition, newRecordName().in(r.key.Gate), step.JSON()))
}

// RememberedUntil returns the time that the backlog must pass before a job's end may be forgotten.
func RememberedUntil(job *wire.Copy, steps *journal.Journal) time.Time {
	var memory time.Duration
	if steps.MayRepeat {
		memory = faultMemory
	} else if job.Parent != nil {
		memory = childMemory
	}
	return steps.EndedAt.Add(memory)
}

// End returns the job's last record, which follows all other writes of its end.
func (r *Run) End(job *wire.Copy, steps *journal.Journal, succeeded bool) plan.Record {
	h := r.headAs(formEnded, RememberedUntil(job, steps).UnixMicro(), nil)
	h.at, h.succeeded = steps.EndedAt.UnixMicro(), succeeded
	return encoded(h.withBody(r.partition, r.key, nil))
}

// Signal is a record that [wire.Job.IsSignal], on its way to the home of the job that it is for.
type Signal struct {
	Record *wire.Copy
	Now    time.Time
}

// Encode implements [plan.Record].
func (s Signal) Encode(partitions int) (partlog.Write, error) {
	signal, err := s.Record.Signal()
	home := homeOf(signal.To)
	h := homeHead{form: formSignal, offset: s.Record.Source.Offset, due: s.Now.Add(SignalMemory).UnixMicro()}
	h.signal, h.at = hashSignal(signal.Name), 1000*max(s.Record.Identity().Millis, s.Record.Due.UnixMilli())
	body := journal.Step{Signal: signal.Name, SignalID: strconv.QuoteToASCII(s.Record.IdempotencyKey()), Result: signal.Value}
	body.SignalSeal = s.Record.Seal()
	return h.withBody(partitionOf(home, partitions), newRecordName().in(home), body.JSON()), err
}

// ChildEnd tells a job how one of its children has ended. To repeat that does no harm.
type ChildEnd struct {
	Parent *wire.Parent
	Child  journal.Child
}

// Encode implements [plan.Record].
func (e ChildEnd) Encode(partitions int) (partlog.Write, error) {
	home := homeOf(e.Parent.ID)
	h := homeHead{form: formChild, job: e.Parent.Job, index: int64(e.Parent.Index), condition: condition{call: e.Parent.Call}}
	return h.withBody(partitionOf(home, partitions), newRecordName().in(home), e.Child.JSON()), nil
}

// Hurry returns the record that ends a job's sleep, delay or backoff, or has it sent again. It does nothing once the job has left the record at that position.
func Hurry(job *wire.Copy, at wire.Position) plan.Record {
	h := headOf(formHurry, job)
	h.offset = at.Offset
	return encoded(h.withBody(at.Partition, newRecordName().in(homeOf(job.ID)), nil))
}
