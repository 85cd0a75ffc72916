package quarantine

import (
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

const lease = time.Minute

// The stored levels of suspicion.
var (
	amongTwo = policy.Job{Suspicion: 3, SuspectLimit: 2}
	alone    = policy.Job{Suspicion: 4}
)

// rig is a worker whose writes and acknowledgements all succeed, and whose handlers return when the test says so.
type rig struct {
	claim.Store
	claim.Events

	t          *testing.T
	quarantine *Quarantine
	claims     *claim.Manager
	budget     *pool.Budget
	started    chan *claim.Claim
	busy       int // slots, with jobs that are no suspects

	reserved, accepted atomic.Int32
}

func (*rig) Write(_ *plan.Write, done func(wire.Position, error)) { go done(wire.Position{}, nil) }
func (*rig) CancellationOf(*wire.Copy) control.Cancellation       { return control.Cancellation{} }
func (*rig) Check(*wire.Copy) (cancelled, paused bool)            { return false, false }
func (*rig) StepEnded(string, *journal.Step)                      {}
func (*rig) SignalDelivered()                                     {}
func (*rig) Checkpointed()                                        {}
func (*rig) Leased()                                              {}
func (*rig) Requeued(bool)                                        {}

type lock struct {
	claim.Lock
	rig *rig
}

func (lock) Position() wire.Position           { return wire.Position{} }
func (lock) Remaining(time.Time) time.Duration { return time.Second }

func (l lock) Settle(ack share.Ack) {
	if ack == share.Accept {
		l.rig.accepted.Add(1)
	}
}

func (l lock) SettleThen(ack share.Ack, done func(bool)) {
	l.Settle(ack)
	go done(true)
}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		r := &rig{t: t, budget: pool.NewBudget(1 << 20), started: make(chan *claim.Claim, 100)}
		r.quarantine = New(Config{
			Lease: lease, Slots: 10, Budget: r.budget, Busy: func() int { return r.busy }, Jitter: func() float64 { return 0 },
			Reserve: func(time.Duration) func() {
				r.reserved.Add(1)
				return func() { r.reserved.Add(-1) }
			},
		})
		r.claims = claim.NewManager(claim.Config{
			Policy: &policy.Policy{Timers: true, DeliveryLimit: 5, Window: 2000, Lease: lease},
			Store:  r, Orders: r, Events: r, Budget: r.budget, Log: slog.New(slog.DiscardHandler),
			Reopened: func(c *claim.Claim) { r.started <- c }, Changed: func() {}, Suspects: r.quarantine.Count,
		})
		test(r)

		r.quarantine.Close(time.Now())
		for synctest.Wait(); len(r.started) > 0; {
			r.finishOne()
		}
		if r.quarantine.Count() != 0 || r.budget.Used() != 0 || r.reserved.Load() != 0 {
			t.Errorf("at the end there are %d suspects, %d bytes and %d reservations", r.quarantine.Count(), r.budget.Used(), r.reserved.Load())
		}
	})
}

func (r *rig) add(id int, facts policy.Job) {
	c := &claim.Claim{Facts: facts}
	c.Job.ID, c.Facts.Deliveries, c.Facts.MaxAttempts = strconv.Itoa(id), 1, 3
	r.claims.Open(c, lock{rig: r})
	r.quarantine.Add(c, time.Now())
}

func (r *rig) finishOne() {
	(<-r.started).Step(policy.Event{Kind: policy.Returned, Now: time.Now(), Result: policy.Result{Outcome: shareq.Succeeded}})
	synctest.Wait()
}

// state is what a test sees of a quarantine.
type state struct {
	running        int
	wait, reserved bool
}

func (r *rig) wantAfter(pause time.Duration, want state) {
	r.t.Helper()
	time.Sleep(pause)
	var got state
	got.wait, _ = r.quarantine.GiveTurns(time.Now())
	synctest.Wait()
	if got.running, got.reserved = len(r.started), r.reserved.Load() > 0; got != want {
		r.t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestNoMoreSuspectsRunTogetherThanTheirLimit(t *testing.T) {
	withRig(t, func(r *rig) {
		for id := range 4 {
			r.add(id, amongTwo)
		}
		r.wantAfter(0, state{wait: true})
		r.wantAfter(gatherTime, state{running: 2, wait: true})
		r.finishOne()
		r.wantAfter(0, state{running: 2, wait: true})
		r.wantAfter(turnPatience, state{running: 2}) // the last one is a timer by now
	})
}

func TestALoneSuspectHasTheWorkerToItselfForOneLease(t *testing.T) {
	withRig(t, func(r *rig) {
		r.busy = 1
		r.add(1, alone)
		r.wantAfter(gatherTime, state{wait: true, reserved: true})
		r.busy = 0
		r.wantAfter(time.Second, state{running: 1, reserved: true})
		time.Sleep(lease - time.Second)
		r.add(2, amongTwo)
		r.wantAfter(0, state{running: 1, wait: true, reserved: true})
		r.wantAfter(time.Second, state{running: 2})
	})
}

func TestALoneSuspectGivesUpAWorkerThatDoesNotEmpty(t *testing.T) {
	withRig(t, func(r *rig) {
		r.busy = 1
		r.add(1, alone)
		r.wantAfter(gatherTime, state{wait: true, reserved: true})
		r.wantAfter(emptyPoolPatience, state{})
	})
}

func TestTwoCopiesGoOnAsTheMoreSuspectedOne(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(1, amongTwo)
		r.add(1, alone)
		r.wantAfter(gatherTime, state{running: 1, reserved: true})
		if r.accepted.Load() != 2 {
			r.t.Errorf("%d records are accepted, want both", r.accepted.Load())
		}
	})
}

func TestEachLateCrashDoublesTheTimeWithoutOtherSuspects(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(0, policy.Job{Suspicion: 4, SuspectLimit: 1})
		r.wantAfter(gatherTime, state{running: 1, reserved: true})
		time.Sleep(2*lease - turnPatience/2)
		r.add(1, amongTwo)
		r.wantAfter(0, state{running: 1, wait: true})
		r.wantAfter(turnPatience/2, state{running: 2})
	})
}
