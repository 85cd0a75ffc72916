package claim

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// Claim is a worker's hold on one delivery of a job.
type Claim struct {
	// Job and Facts are filled in before [Manager.Open]. The caller may read them while
	// the claim is open, except Facts.Leased, its suspicion, Job.Checkpoint and Job.Permits.
	Job   wire.Copy
	Facts policy.Job

	// KeepStatus, set along with those, is 0 unless the job is tracked.
	KeepStatus time.Duration

	// Rules, set along with those, is the rules that apply to the job, in the order of their gates.
	Rules []rule.Keyed

	// HasSteps, set along with those, means that the job's task has. A job with a ticket is treated so in any case.
	HasSteps bool

	// WrittenAt, set along with those, is the timestamp of the job's record.
	WrittenAt time.Time

	// Emptied means that Job lost its key, value and headers in a hold. The caller must
	// put them back before any event but Lost.
	Emptied bool

	// OnRescued, if set, is called once a crash can no longer make the broker archive the job.
	OnRescued func()

	// OnLeave, if set, is called once a crash would no longer count against the job: its claim has ended, or it has got on.
	OnLeave func()

	m    *Manager
	lock Lock

	mu      sync.Mutex
	state   state
	charged int
	since   time.Time       // when the hook or the key function was called
	pending policy.Decision // what is being carried out
	settled bool            // the lock has its acknowledgement
	hold    Timer
	lease   *lease
	run     *policy.Execution // nil unless the job has steps, and has bid
	report  *report
	rates   rateState
	started start // zero until a job with permits has started
}

// Open makes c, whose Job and Facts are set, the claim on a lock.
func (m *Manager) Open(c *Claim, lock Lock) {
	c.m, c.lock = m, lock
	facts, job := &c.Facts, &c.Job
	if facts.IsSignal = job.IsSignal(); facts.IsSignal {
		c.Rules = nil // not even the queue's order
	}
	facts.HasPermits, facts.NeedsTopics = len(job.Permits) > 0, job.Batch != nil || job.Chained || job.Parent != nil || facts.IsSignal
	facts.HoldsDebounce = c.holdsDebounce()
	if next := c.nextRule(); next != nil {
		facts.NeedsLifePermit = next.Type.ForLife() || next.Type == rule.Batch
		facts.NeedsRunPermit, facts.NeedsOnlyTurn = !facts.NeedsLifePermit, next.Type == rule.Turn
	}
	switch {
	case job.Ticket != nil:
		facts.Home, facts.HoldsDebounce = policy.StandingOf(job.Ticket), false
	case c.HasSteps && !facts.NeedsLifePermit:
		facts.Home, facts.NeedsLifePermit, facts.NeedsRunPermit = policy.Arriving, true, false
	}
}

// Step asks the policy what follows an event, and carries that out. The claim must be
// open, and stays so if the action is Continue, Run, AwaitTurn or TakeLease.
func (c *Claim) Step(e policy.Event) policy.Action {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.Kind == policy.Returned && e.Result.Outcome != shareq.Succeeded {
		e.MayHold = c.m.mayHold(c.Bytes()) && !c.tracked() // a record that is released has no history
	}
	return c.step(e)
}

func (c *Claim) step(e policy.Event) policy.Action {
	if e.HeedsOrders() {
		e.Cancelled, e.Paused = c.m.cfg.Orders.Check(&c.Job)
	}
	if e.Kind == policy.CanStart && c.Facts.HasPermits {
		e.ThrottledUntil = c.m.throttles.until(c.Job.Permits)
	}
	d := c.m.cfg.Policy.Step(&c.Facts, e)
	if d.Throttle != nil {
		c.m.throttles.note(d.Throttle, c.started.permits, e.Now)
	}
	switch d.Action {
	case policy.Continue, policy.Run, policy.AwaitTurn:
		return d.Action
	case policy.TakeLease:
		c.takeLease()
		return d.Action
	}

	c.pending = d
	if d.Action == policy.Requeue && c.Facts.Deliveries > 1 {
		c.markAsSent()
	}
	if c.tracked() {
		c.noteEnd(&e)
	}
	switch d.Action {
	case policy.Cancel:
		c.m.cfg.Events.Cancelled()
	case policy.Skip:
		c.m.cfg.Events.Skipped(c.Facts.Verdict)
	}
	if c.run != nil && d.Action != policy.Forget {
		c.storeDecision()
		return d.Action
	}
	switch d.Action {
	case policy.Bid:
		c.bid()
	case policy.Accept, policy.Cancel, policy.Skip:
		if d.Action == policy.Accept && c.needsNoWrite() {
			c.acknowledge(share.Accept)
		} else {
			c.writeThenAcknowledge(policy.Place{})
		}
	case policy.Release:
		c.acknowledge(share.Release)
	case policy.LetExpire:
		c.acknowledge(share.Renew)
	case policy.Hold, policy.HoldThenRelease:
		c.holdUntilDue()
	case policy.SetTimer, policy.Requeue, policy.DeadLetter, policy.GoHome, policy.Discard, policy.Deliver:
		c.writeThenAcknowledge(policy.Place{})
	case policy.EnterGate:
		c.enterGate()
	default:
		c.forget()
	}
	return d.Action
}

// needsNoWrite is for a job that has succeeded.
func (c *Claim) needsNoWrite() bool {
	usesFeature := c.tracked() || c.Facts.HasPermits || c.Facts.NeedsTopics || c.run != nil
	return !usesFeature && policy.SuccessIsPlain(&c.Job, c.m.cfg.Orders.CancellationOf(&c.Job))
}

// acknowledge settles the lock, once all that must come before is written.
func (c *Claim) acknowledge(ack share.Ack) {
	switch {
	case c.settled: // it was accepted when the lease began
	case c.OnRescued != nil:
		// The worker waits for this job, so that a crash right after does not double it.
		c.settled = true
		c.enter(acknowledging)
		c.lock.SettleThen(ack, func(bool) { c.locked(c.endLease) })
		return
	default:
		c.settled = true
		c.lock.Settle(ack)
	}
	c.endLease()
}

// forget lets go of a job that will come back, by its record or else by its lease.
func (c *Claim) forget() {
	if c.settled {
		c.releaseLease()
		return
	}
	// A lock that seemed lost may yet be confirmed, and would be renewed for ever.
	c.settled = true
	c.lock.Settle(share.Release)
	if c.run != nil { // its bid was undecided, and runs out by itself
		c.end()
		return
	}
	c.endLease() // or it would add a copy with a crash to its name
}

func (c *Claim) end() {
	c.lease.stop(errLeaseEnded)
	c.enter(ended)
	callOnce(&c.OnRescued)
	callOnce(&c.OnLeave)
}

// check asks whether a job that is neither running nor being written holds up its partition.
func (c *Claim) check(now time.Time, behind func(*Claim, time.Duration) int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.state {
	case holding:
		c.step(policy.Event{Kind: policy.StillHeld, Now: now, Pending: &c.pending, Behind: behind(c, 0)})
	case findingKey, callingHook, awaitingHook:
		age := now.Sub(c.since)
		c.step(policy.Event{Kind: policy.StillBusy, Now: now, Age: age, Behind: behind(c, age)})
	}
}

// stop ends a wait, because the worker is stopping.
func (c *Claim) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.state {
	case holding:
		c.step(policy.Event{Kind: policy.HoldCut, Now: c.now(), Pending: &c.pending})
	case leasing:
		c.step(policy.Event{Kind: policy.NotStarted, Now: c.now()})
	case awaitingHook:
		c.leaveHook()
	}
}

// Owned reports whether the job is still this worker's, and whether it has had a lease.
func (c *Claim) Owned(now time.Time) (owned, leased bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.owned(now), c.lease.confirmed()
}

func (c *Claim) owned(now time.Time) bool {
	if c.run != nil { // no lock keeps another run from starting, and the monotonic clock stands still in a suspended machine
		return now.Before(c.lease.ends) && now.Round(0).Before(c.lease.ends)
	}
	return c.lock.Remaining(now) > 0 || (c.lease.confirmed() && now.Before(c.lease.ends))
}

// Lock returns the claim's lock, to be read and not settled.
func (c *Claim) Lock() Lock { return c.lock }

// Bytes returns the size of the job's key, value, headers, checkpoint, history and journal.
func (c *Claim) Bytes() int {
	return wire.Size(c.Job.Key, c.Job.Value, c.Job.Headers) + len(c.Job.Checkpoint) + len(c.Job.History) + len(c.Job.Journal)
}

// Read fills in a claim's job from a record of the queue's topic or, if it is a copy, the retry topic. unreadable
// is why not even the record's bytes could be had, or nil.
func (c *Claim) Read(raw *kgo.Record, topicID string, isCopy bool, known wire.Kinds, unreadable error) {
	if isCopy {
		var malformed error
		c.Job, malformed = wire.ParseCopyIn(raw, topicID)
		c.setFacts(raw, cmp.Or(unreadable, malformed))
	} else {
		job, malformed := known.ParseJob(raw, topicID)
		c.Take(&job, raw, topicID, cmp.Or(unreadable, malformed))
	}
	c.Facts.Unreadable = c.Facts.Unreadable || unreadable != nil
}

// Take is [Claim.Read] for a record of the queue's topic that has been parsed.
func (c *Claim) Take(job *wire.Job, raw *kgo.Record, topicID string, malformed error) {
	c.Job.Job, c.Job.Birth = *job, wire.BirthAt(raw, topicID)
	c.setFacts(raw, malformed)
}

func (c *Claim) setFacts(raw *kgo.Record, malformed error) {
	job := &c.Job
	c.WrittenAt = raw.Timestamp
	c.Facts = policy.Job{
		Attempts: job.Attempts, Suspicion: job.Suspicion, SuspectLimit: job.SuspectLimit,
		Due: job.Due, Deadline: job.Deadline, Error: job.Error, Verdict: job.Verdict, WasPaused: job.WasPaused,
		Malformed: malformed, Unreadable: job.AtSource, Newer: errors.Is(malformed, wire.ErrNewerVersion),
	}
}

// Message returns the job as a handler sees it.
func (c *Claim) Message() shareq.Message {
	msg := shareq.Message{Queue: c.m.cfg.Policy.Queue, Attempt: c.Facts.Attempt(), MaxAttempts: c.Facts.MaxAttempts}
	FillMessage(&msg, &c.Job.Job)
	return msg
}

// FillMessage sets the fields of a message that come from its job's record. They share their bytes with that.
func FillMessage(msg *shareq.Message, j *wire.Job) {
	msg.ID, msg.Kind, msg.Key, msg.Value, msg.Headers = j.ID, j.Kind, j.Key, j.Value, j.Headers
	msg.EnqueuedAt, msg.Deadline, msg.Source, msg.TopicID = j.EnqueuedAt, j.Deadline, shareq.Position(j.Source), j.TopicID
	msg.Batch = shareq.Batch(j.Batch.View())
}

// LogValue names the job, and leaves out its key and payload.
func (c *Claim) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("id", c.Job.ID), slog.String("kind", c.Job.Kind),
		slog.Int("attempt", c.Facts.Attempt()), slog.String("source", c.Job.Source.String()),
	)
}

// locked runs a callback's work under the claim's lock.
func (c *Claim) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

func callOnce(f *func()) {
	if call := *f; call != nil {
		*f = nil
		call()
	}
}
