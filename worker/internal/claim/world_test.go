package claim

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

const term = 8 * time.Second

// scenario is a job, its worker, and what its handler does.
type scenario struct {
	timers, letters, hook bool
	hookFails             bool // at its first call, beside any faults
	checkpoints           int  // that its handler stores
	tracked               bool
	cancellable, paused   bool
	member, chained       bool
	permits, needs        []rule.Type
	facts                 policy.Job
	delay                 time.Duration
	result                policy.Result
}

// world is Kafka and the runner, as one claim sees them. It assumes the worst of a crash:
// an acknowledgement or a tombstone arrives as soon as it is sent, and any other write
// only when it is confirmed.
type world struct {
	scenario
	claim   *Claim
	manager *Manager
	budget  *pool.Budget

	mu       sync.Mutex // against the claim's timers
	requests []*request
	history  []string
	faults   int
	timerLog []wait.Timer // and leases, as they were sent

	// In Kafka.
	ack             share.Ack // Gap for none
	lockLost        bool
	timerKeys       map[string]bool
	leaseKeys       map[string]bool
	copies, written int    // in the retry topic; letters
	accepted        bool   // as far as the broker has confirmed
	leaseHas        string // this checkpoint

	carried, inLease, returned []wire.Permit // by the records that follow the job; by its lease; to their gates
	hasReturned                bool          // a permit, and knows it

	end       status.State // that a status has
	cancelled bool
	counted   bool // its batch has its end
	linked    bool // the next link is in the retry topic

	// In the worker.
	offered, running, slow, seen bool
	runs, hookCalls              int
	hookFailures                 int
	hookFailedAt                 time.Time
	succeeded, hookDone          bool
	safe, left                   int
	stopped, closed              bool
	asked, answered              int    // checkpoints
	promised                     string // the newest that was confirmed
	problem                      error
}

// request is a write, an acknowledgement or a call of the hook that awaits its answer.
type request struct {
	name    string
	isLease bool // answered in order with its like
	mayFail bool
	answer  func(error)
}

func newWorld(s scenario) *world {
	w := &world{scenario: s, budget: pool.NewBudget(1 << 20), timerKeys: map[string]bool{}, leaseKeys: map[string]bool{}, offered: true}
	cfg := Config{
		Policy: &policy.Policy{Timers: s.timers, DeliveryLimit: 5, Window: 2000, Lease: term, KeepsLetters: s.letters},
		Store:  w, Orders: w, Budget: w.budget, Events: w, Log: slog.New(slog.DiscardHandler),
		Reopened: func(*Claim) { w.offered = true }, Changed: func() {}, Suspects: func() int { return 1 },
		QueuePartitions: func() int { return 1 },
	}
	if s.hook {
		cfg.CallHook = func(_ *Claim, _ shareq.DeadLetter, done func(failed bool)) {
			w.hookCalls++
			w.require(!s.letters || w.written > 0, "the hook is called before the letter is written")
			w.require(w.hookCalls == w.hookFailures+1 && !w.hookDone, "the hook is repeated without having failed")
			w.require(w.hookFailures == 0 || time.Since(w.hookFailedAt) >= policy.LetterRetry, "the hook is repeated at once")
			w.send(&request{name: "hook", mayFail: true, answer: func(err error) {
				w.hookDone = err == nil && (!s.hookFails || w.hookCalls > 1)
				if !w.hookDone {
					w.hookFailures++
					w.hookFailedAt = time.Now()
				}
				done(!w.hookDone)
			}})
		}
	}
	w.manager = NewManager(cfg)
	w.claim = &Claim{Facts: s.facts, Job: wire.Copy{Job: wire.Job{Value: []byte("payload")}}, OnLeave: func() { w.left++ }}
	w.claim.Facts.MaxAttempts = 4
	w.claim.Job.Permits = w.allPermits()
	for _, t := range s.needs {
		w.claim.Rules = append(w.claim.Rules, rule.Keyed{Rule: rule.Rule{ID: rule.ID{Type: t}}})
	}
	if s.member {
		w.claim.Job.Batch = &wire.BatchRole{Batch: wire.Batch{ID: "batch"}, Size: -1}
	}
	if s.chained {
		link := &kgo.Record{Headers: []kgo.RecordHeader{{Key: wire.HeaderID, Value: []byte("link")}}}
		w.claim.Job.Chained, w.claim.Job.Headers = true, []kgo.RecordHeader{wire.LinkHeader(link, 0)}
	}
	if s.tracked {
		w.claim.KeepStatus = time.Hour
	}
	if s.delay > 0 {
		w.claim.Facts.Due = time.Now().Add(s.delay)
	}
	if cfg.Policy.Late(s.facts.Deliveries) {
		w.claim.OnRescued = func() {
			w.safe++
			w.require(w.hasFollower() || w.hookCalls+w.faults > 0 || !s.letters || w.cancelled, "a late job is called safe before it is")
		}
	}
	w.manager.Open(w.claim, w)
	return w
}

func (s scenario) allPermits() (permits []wire.Permit) {
	for _, t := range s.permits {
		permits = append(permits, wire.Permit{Rule: rule.ID{Type: t}})
	}
	return permits
}

func (w *world) require(holds bool, problem string) {
	if !holds && w.problem == nil {
		w.problem = errors.New(problem)
	}
}

func (w *world) send(r *request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests = append(w.requests, r)
}

func (w *world) write(name string, isLease bool, arrive func(), done func(error)) {
	w.send(&request{name: name, isLease: isLease, mayFail: true, answer: func(err error) {
		if err == nil {
			arrive()
		}
		done(err)
	}})
}

func (w *world) requirePayload(value []byte) {
	w.require(string(value) == "payload", "the job is written without its payload")
}

func checkpointOf(t wait.Timer) string {
	job, _ := wire.ParseCopy(t.Record)
	return job.Checkpoint
}

func (w *world) requireCheckpoint(checkpoint string) {
	w.require(checkpoint >= w.promised, "the job is written without its checkpoint")
}

func (w *world) checkpoint() {
	w.asked++
	data := strconv.Itoa(w.asked)
	w.claim.Checkpoint(data, func(err error) {
		w.answered++
		if err == nil {
			w.promised = max(w.promised, data)
			w.require(w.leaseHas >= data && w.accepted, "a checkpoint is confirmed that a crash would lose")
		}
		w.require(err == nil || w.faults > 0 || !w.running || !w.timers, "a checkpoint fails without a fault")
	})
}

// requireOnlyHook looks at a timer or lease that is written once the hook has been called.
func (w *world) requireOnlyHook(t wait.Timer) {
	job, err := wire.ParseCopy(t.Record)
	w.require(w.hookCalls == 0 || (err == nil && job.Written != nil), "the job or its letter would be repeated with the hook")
}

// Write implements [Store].
func (w *world) Write(write *plan.Write, answer func(wire.Position, error)) {
	done := func(err error) { answer(wire.Position{}, err) }
	switch record := write.Record.(type) {
	case wait.Timer:
		w.timerLog = append(w.timerLog, record)
		if write.Target == plan.Leases {
			w.SetLease(record, done)
		} else {
			w.SetTimer(record, done)
		}
	case wait.Deletion:
		w.DeleteLease(string(record), done)
	case plan.Copy:
		w.Requeue(record.Copy, done)
	case plan.Letter:
		w.WriteLetter(record.Letter, answer)
	case wait.Entry:
		w.EnterGate(record, done)
	case wait.Return:
		w.ReturnPermit(record, done)
	case wait.MemberEnd:
		w.EndMember(record, done)
	case *status.Record:
		w.WriteStatus(record, done)
	default:
		panic(fmt.Sprintf("a claim writes a %T", record))
	}
}

func (w *world) SetTimer(t wait.Timer, done func(error)) {
	w.requireOnlyHook(t)
	w.requirePayload(t.Record.Value)
	w.requireCheckpoint(checkpointOf(t))
	w.require(t.Lease || !slices.ContainsFunc(permitsOf(t), func(p wire.Permit) bool { return !p.Rule.Type.ForLife() }), "a job waits with a run's permit")
	w.write("timer", false, func() { w.timerKeys[t.Key], w.carried = true, append(w.carried, permitsOf(t)...) }, done)
}

func (w *world) EndMember(end wait.MemberEnd, done func(error)) {
	w.require((end.Outcome == wait.Succeeded) == w.succeeded || w.cancelled, "a batch is told of an end that is not true")
	w.require(end.Outcome != wait.Succeeded || !w.chained, "a batch counts a chain that goes on")
	w.require(end.Outcome != wait.Dead || w.written > 0 || !w.letters, "a batch is told of a death before the letter is written")
	w.require(!w.tracked || w.end != "", "a callback could run before its member has a status")
	w.write("member", false, func() { w.counted = true }, done)
}

func (w *world) Requeue(job *wire.Copy, done func(error)) {
	if job.ID == "link" {
		w.require(w.succeeded, "a chain goes on without a success")
		w.require(job.Batch.IsMember() == w.member, "a link has left its batch")
		w.write("link", false, func() { w.linked = true }, done)
		return
	}
	w.requirePayload(job.Value)
	w.requireCheckpoint(job.Checkpoint)
	w.require(w.runs == 0 || !slices.ContainsFunc(job.Permits, func(p wire.Permit) bool { return p.Rule.Type == rule.Rate }), "a rate's permit would be used twice")
	w.write("copy", false, func() { w.copies, w.carried = w.copies+1, append(w.carried, job.Permits...) }, done)
}

func (w *world) WriteLetter(l *wire.Letter, done func(wire.Position, error)) {
	w.requirePayload(l.Value)
	w.requireCheckpoint(l.Checkpoint)
	w.write("letter", false, func() { w.written++ }, func(err error) { done(wire.Position{}, err) })
}

func (w *world) SetLease(t wait.Timer, done func(error)) {
	w.requireOnlyHook(t)
	w.requirePayload(t.Record.Value)
	_, deleted := w.leaseKeys["deleted "+t.Key]
	w.require(!deleted, "a lease is extended after its tombstone")
	isStale := func(p wire.Permit) bool { return p.Rule.Type == rule.Ordered && w.hasReturned }
	w.require(!slices.ContainsFunc(permitsOf(t), isStale), "a lease would run the job again beside the next of its key")
	w.write("lease", true, func() {
		_, deleted := w.leaseKeys["deleted "+t.Key]
		w.leaseKeys[t.Key], w.leaseHas, w.inLease = !deleted, checkpointOf(t), permitsOf(t)
		w.requireCheckpoint(w.leaseHas)
	}, done)
}

func (w *world) DeleteLease(key string, done func(error)) {
	w.leaseKeys[key], w.leaseKeys["deleted "+key] = false, false
	w.write("tombstone", true, func() {}, done)
}

func (w *world) Position() wire.Position { return wire.Position{} }
func (w *world) Behind() int64           { return 0 }

func (w *world) Remaining(time.Time) time.Duration {
	if w.lockLost {
		return 0
	}
	return time.Minute
}

func (w *world) Settle(ack share.Ack) {
	w.require(w.ack == share.Gap, "the lock is settled twice")
	w.ack, w.lockLost = ack, true
}

func (w *world) SettleThen(ack share.Ack, done func(bool)) {
	w.Settle(ack)
	w.send(&request{name: "ack", answer: func(error) {
		w.accepted = true
		done(true)
	}})
}

func (w *world) CancellationOf(*wire.Copy) control.Cancellation {
	return control.Cancellation{Covers: w.cancelled}
}

func (w *world) Check(*wire.Copy) (cancelled, paused bool) { return w.cancelled, w.paused }

func (w *world) WriteStatus(r *status.Record, done func(error)) {
	w.require(r.State != status.Succeeded || w.succeeded, "a status says that the job succeeded")
	w.require(r.State != status.Cancelled || (w.cancelled && !w.succeeded), "a status says that the job was cancelled")
	w.require(r.State != status.Dead || w.written > 0 || !w.letters, "a status comes before the letter")
	w.require(len(w.returned) >= len(w.permits), "a status comes before the permits are back")
	w.require(r.Runs == w.runs || !w.tracked, "a status lacks a run")
	w.write("status", false, func() { w.end = r.State }, done)
}

func (w *world) OfferStatus(r status.Record) bool {
	w.require(!r.State.Ended(), "a job's end may go unwritten")
	return true
}

func (w *world) EnterGate(e wait.Entry, done func(error)) {
	w.requirePayload(e.Job.Value)
	w.require(!slices.ContainsFunc(e.Job.Permits, func(p wire.Permit) bool { return p.Rule.Compare(e.Rule.ID) >= 0 }), "a job waits with a later gate's permit")
	w.write("entry", false, func() {
		w.copies++
		w.carried = append(w.carried, e.Job.Permits...)
	}, done)
}

func (w *world) ReturnPermit(r wait.Return, done func(error)) {
	isRate := r.Permit.Rule.Type == rule.Rate
	ended := w.succeeded || w.cancelled || w.facts.Verdict != "" || w.written > 0 || (!w.letters && w.claim.pending.Action == policy.DeadLetter)
	w.require(ended || w.hasFollower() || (isRate && w.runs > 0), "a permit is given back before the job's successor is written")
	w.require(ended || !r.Permit.Rule.Type.ForLife(), "a job goes on without the permit for its life")
	w.require(isRate || !w.running, "a permit is given back while the job runs")
	w.require(!isRate || r.UsedAt.IsZero() == (w.runs == 0), "a rate does not count the job's start")
	w.require(r.Permit.Rule.Type != rule.Unique || r.UsedAt.IsZero() == (!w.succeeded || w.cancelled), "a window does not follow just a success")
	w.write("return", false, func() { w.returned = append(w.returned, r.Permit) }, func(err error) {
		w.hasReturned = w.hasReturned || err == nil
		done(err)
	})
}

func permitsOf(t wait.Timer) []wire.Permit {
	job, _ := wire.ParseCopy(t.Record)
	return job.Permits
}

func (w *world) Skipped(verdict string) {
	w.require(verdict == w.facts.Verdict, "a job is skipped by no rule")
}

func (w *world) Cancelled() { w.require(w.cancelled, "a job is cancelled that nobody cancelled") }

func (w *world) Leased()                         {}
func (w *world) Checkpointed()                   {}
func (w *world) StepEnded(string, *journal.Step) {}
func (w *world) SignalDelivered()                {}
func (w *world) Requeued(bool)                   {}
func (w *world) DeadLettered(shareq.Reason)      {}

func (w *world) leased() bool {
	for _, live := range w.leaseKeys {
		if live {
			return true
		}
	}
	return false
}

func (w *world) hasFollower() bool { return len(w.timerKeys)+w.copies+w.written > 0 }

// checkCrash looks at what a crash now would leave.
func (w *world) checkCrash() {
	settled := w.ack == share.Accept || w.ack == share.Reject
	givenBack := w.ack == share.Release || w.ack == share.Renew
	comesBack := !settled || w.leased() || len(w.timerKeys)+w.copies > 0
	dead := w.written > 0 || (!w.letters && (w.claim.pending.Action == policy.DeadLetter || w.hookCalls > 0))
	w.require(w.succeeded || comesBack || dead || w.cancelled || wire.Skips(w.facts.Verdict), "the job has vanished")
	for _, p := range w.allPermits() {
		kept := !settled || slices.Contains(w.carried, p) || (w.leased() && slices.Contains(w.inLease, p))
		w.require(kept || slices.Contains(w.returned, p), "a permit has leaked")
		w.require(!slices.Contains(w.carried, p) || !slices.Contains(w.returned, p), "a job goes on with a permit that was given back")
	}
	w.require(w.ack != share.Release || len(w.permits) == 0 || w.faults > 0, "a job is released with its permits")
	w.require(comesBack || (!w.tracked && (!w.timers || w.succeeded)) || w.end != "", "the job has ended, and no status says so")
	w.require(comesBack || !w.member || w.counted || w.linked, "the job has ended, and its batch would wait for ever")
	w.require(comesBack || !w.chained || !w.succeeded || w.cancelled || w.linked, "the rest of a chain has vanished")
	// A stopping worker has no way to pass on a last delivery that no timer can take.
	hookLost := w.hookFailures > 0 && w.stopped && w.facts.Deliveries == 5
	w.require(w.succeeded || comesBack || !w.hook || w.hookDone || hookLost, "the hook may never be called")
	w.require(!givenBack || w.facts.Deliveries < 5 || w.closed, "a last delivery is given back")
	w.require((w.budget.Used() > 0) == w.claim.state.managed(), "the claim's memory is miscounted")
}

// move is something that can happen next.
type move struct {
	name  string
	fault bool
	make  func()
}

// moves returns the usual moves first.
func (w *world) moves() []move {
	var usual, faults []move
	step := func(e policy.Event) policy.Action {
		e.Now = time.Now()
		return w.claim.Step(e)
	}
	add := func(possible, fault bool, name string, do func()) {
		if m := (move{name, fault, do}); possible && fault {
			faults = append(faults, m)
		} else if possible {
			usual = append(usual, m)
		}
	}

	leaseSeen := false
	for i, r := range w.requests {
		answer := func(err error) func() {
			return func() {
				w.requests = slices.Delete(w.requests, i, i+1)
				r.answer(err)
			}
		}
		first := !r.isLease || !leaseSeen
		leaseSeen = leaseSeen || r.isLease
		add(first, false, r.name+" is done", answer(nil))
		add(first && r.mayFail, true, r.name+" fails", answer(errors.New("no leader")))
		add(first && r.mayFail && !slices.Contains([]string{"letter", "tombstone", "hook", "status", "return", "member", "link"}, r.name), true, r.name+" is too large", answer(kerr.MessageTooLarge))
	}
	add(w.offered, false, "it gets a slot", func() {
		w.offered = false
		switch step(policy.Event{Kind: policy.CanStart}) {
		case policy.AwaitTurn:
			w.claim.Lease()
		case policy.Run:
			w.require(w.facts.Suspicion < 2 || w.leased(), "a suspect runs without a lease")
			w.require(!w.cancelled && !w.paused, "a job starts that is cancelled or paused")
			w.running = true
			w.runs++
			w.require(len(w.needs) == 0, "a job starts without a permit")
			w.claim.Started(time.Now())
		}
	})
	add(w.offered, true, "it gets no slot", func() {
		w.offered = false
		step(policy.Event{Kind: policy.NotStarted})
	})
	add(w.cancellable && !w.cancelled && (w.offered || w.running), false, "it is cancelled", func() { w.cancelled = true })
	add(w.running && w.asked < w.checkpoints, false, "it stores a checkpoint", w.checkpoint)
	add(w.running && !w.seen && slices.Contains(w.permits, rule.Rate), false, "it is seen running", func() {
		w.seen = true
		w.claim.ReturnRates()
	})
	add(w.running, false, "it returns", func() {
		result := w.result
		if w.runs > 1 {
			result = policy.Result{}
		}
		if owned, _ := w.claim.Owned(time.Now()); !owned {
			result.Interrupted = shareq.ErrLockLost
		}
		w.running, w.succeeded = false, result.Outcome == shareq.Succeeded
		step(policy.Event{Kind: policy.Returned, Result: result})
	})
	add(w.running && w.timers, true, "it outlives the worker", func() {
		w.running = false
		step(policy.Event{Kind: policy.Outlived})
	})
	add(w.timers && !w.slow && (w.running || w.claim.state.watched()), false, "it fills the window", func() {
		if w.slow = true; w.running {
			step(policy.Event{Kind: policy.StillBusy, Age: time.Second, Behind: 2000})
		}
		w.manager.Check(time.Now().Add(time.Second), func(*Claim, time.Duration) int64 { return 2000 })
	})
	over := w.claim.state == ended
	add(!over, len(usual) > 0, "time passes", func() { w.pass(term / 4) })
	add(!over && w.claim.lease != nil, true, "a whole lease passes", func() { w.pass(term) })
	add(!over && !w.lockLost, true, "the lock is lost", func() { w.lockLost = true })
	add(!over && !w.stopped, true, "the worker stops", w.stop)
	add(!over && !w.closed, true, "the worker gives up", func() {
		w.stop()
		w.closed = true
		w.manager.Close()
	})
	return append(usual, faults...)
}

func (w *world) stop() {
	w.stopped = true
	w.manager.Stop()
}

func (w *world) pass(d time.Duration) {
	w.claim.locked(func() {}) // the claim's timers take this lock, which puts them after all that has happened
	time.Sleep(d)
	synctest.Wait()
}

// checkEnd looks at a claim that has nothing left to do.
func (w *world) checkEnd() {
	w.require(w.manager.Idle() && !w.manager.Unwritable() && len(w.manager.watched) == 0, "the manager is not idle")
	w.require(w.ack != share.Gap, "the lock would be renewed for ever")
	w.require(w.left == 1 && w.claim.OnRescued == nil && w.safe <= 1, "a callback was missed or repeated")
	w.require(w.answered == w.asked, "a checkpoint was never answered, or twice")
	w.require(w.written <= 1, "the letter was repeated")
	followers := len(w.timerKeys) + w.copies + w.written
	if w.hookFailures > 0 && len(w.timerKeys) > 0 { // the timer is for the hook alone
		followers -= w.written
	}
	w.require(followers <= 1, "the job goes on twice")
	if w.faults == 0 {
		w.require(!w.leased(), "the lease would run the job again")
		w.require(!w.succeeded || (w.ack == share.Accept && followers == 0), "a success is not the end")
		w.require(followers == 0 || w.ack == share.Accept || w.ack == share.Reject, "the record comes back beside its follower")
	}
	if w.claim.lease != nil {
		w.pass(term / 4)
		w.require(len(w.requests) == 0, "the lease is still extended")
	}
}
