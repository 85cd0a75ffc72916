package claim

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

// Lock is a record's lock, as [share.Lock] describes it.
type Lock interface {
	Position() wire.Position
	Remaining(now time.Time) time.Duration
	Behind() int64
	Settle(share.Ack)
	SettleThen(ack share.Ack, done func(confirmed bool))
}

// Store writes what follows jobs. No method blocks.
type Store interface {
	// Write makes one try, and reads the record before it returns. It calls done once, on another goroutine.
	// A record whose try has failed does not arrive later, but for a dead letter. One that can never fit
	// gives an error that matches kerr.MessageTooLarge. The writes of one lease, and of one job's statuses, arrive in order.
	Write(w *plan.Write, done func(wire.Position, error))

	// OfferStatus writes a status that nothing waits for, unless too many are on their way.
	OfferStatus(record status.Record) (taken bool)
}

// Orders is the queue's cancellations and pauses.
type Orders interface {
	Check(*wire.Copy) (cancelled, paused bool)
	CancellationOf(*wire.Copy) control.Cancellation
}

// Events is told what claims have done.
type Events interface {
	Leased()
	Cancelled()
	Skipped(verdict string)
	Checkpointed()
	StepEnded(kind string, step *journal.Step)
	SignalDelivered()
	Requeued(asSuspect bool)
	DeadLettered(shareq.Reason)
}

// Config is what the claims of one queue share. Its functions must not block.
type Config struct {
	Policy *policy.Policy
	Store  Store
	Homes  Homes
	Orders Orders
	Budget *pool.Budget
	Events Events
	Log    *slog.Logger
	Worker string
	Clock  Clock // the default is the system's

	// CallHook, if set, starts the user's hook, and calls done on another goroutine when that is over.
	CallHook func(c *Claim, letter shareq.DeadLetter, done func(failed bool))

	// CallKey starts a rule's key and cost functions on a job's value, and calls done on another goroutine when that is over.
	CallKey func(r *rule.Keyed, value []byte, seal *sealing.Subject, done func(r *rule.Keyed, use rule.Use, err error))
	// QueuePartitions returns how many an ordered queue has.
	QueuePartitions func() int
	// Reopened takes back a claim that is open again, after a hold, a suspect's lease or a bid.
	Reopened func(*Claim)
	// Expect changes the number of jobs that will want a slot once they have bid.
	Expect func(change int)

	// VacantSlots returns for how many slots the worker has no job of the queue.
	VacantSlots func() int

	// Changed is called whenever the manager's answers may have changed.
	Changed func()

	// Suspects returns how many the worker runs or is about to.
	Suspects func() int
}

// Manager has the claims that are neither open nor ended.
type Manager struct {
	cfg       Config
	throttles throttles

	bytes      [ended]atomic.Int64 // by state
	unwritable atomic.Int64        // claims whose write has failed
	congested  atomic.Bool
	stopping   atomic.Bool
	closed     atomic.Bool

	mu      sync.Mutex
	count   int
	watched map[*Claim]uint64 // those whose state ends only with time, or when the worker stops; numbered as they came
	watches uint64
}

// NewManager returns a manager with no claims.
func NewManager(cfg Config) *Manager {
	if cfg.Clock == nil {
		cfg.Clock = systemClock{}
	}
	return &Manager{cfg: cfg, watched: map[*Claim]uint64{}}
}

// Idle reports whether every claim is open or has ended.
func (m *Manager) Idle() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.count == 0
}

// Unwritable reports whether a write has failed and is being tried again.
func (m *Manager) Unwritable() bool { return m.unwritable.Load() > 0 }

// Congested reports whether writes have their share of the budget, so that no more should be caused.
func (m *Manager) Congested() bool { return m.congested.Load() }

// HasRoomToMove reports whether more jobs may be fetched that are only to be written elsewhere. Those must not cause congestion, which stops the others.
func (m *Manager) HasRoomToMove() bool {
	return m.bytes[writing].Load()+m.bytes[findingKey].Load() < int64(m.cfg.Budget.Limit()/8)
}

// FullOfHolds reports whether held jobs leave next to nothing of the budget.
func (m *Manager) FullOfHolds() bool {
	return m.bytes[holding].Load() > int64(m.cfg.Budget.Limit()/4*3)
}

// mayHold keeps held jobs from using up the budget, which would stop the fetching of others.
func (m *Manager) mayHold(bytes int) bool {
	return int(m.bytes[holding].Load())+bytes <= m.cfg.Budget.Limit()/4
}

// Check moves the claims out of the way that would hold up their partitions, and reports
// whether any is left to check. behind says how far a claim's partition has come.
func (m *Manager) Check(now time.Time, behind func(c *Claim, age time.Duration) int64) (more bool) {
	if !m.cfg.Policy.Timers {
		return false
	}
	claims := m.watchedClaims()
	for _, c := range claims {
		c.check(now, behind)
	}
	return len(claims) > 0
}

// Stop ends every hold and every wait for a lease, now and from now on.
func (m *Manager) Stop() {
	m.stopping.Store(true)
	for _, c := range m.watchedClaims() {
		c.stop()
	}
}

// Close gives up the writes that fail from now on, so that the manager is soon idle.
func (m *Manager) Close() { m.closed.Store(true) }

// reopen gives a claim back to the caller if ready, which runs under the claim's lock, says so.
func (m *Manager) reopen(c *Claim, ready func() bool) {
	c.mu.Lock()
	if !ready() {
		c.mu.Unlock()
		return
	}
	m.addCount(+1) // the manager is not idle until the caller has the claim
	defer m.addCount(-1)
	if c.state == bidding { // and its slot is kept until then
		m.cfg.Expect(+1)
		defer m.cfg.Expect(-1)
	}
	c.enter(open)
	c.mu.Unlock()
	m.cfg.Reopened(c)
}

func (m *Manager) addCount(change int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count += change
}

func (m *Manager) watchedClaims() []*Claim {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Keys(m.watched), func(a, b *Claim) int { return cmp.Compare(m.watched[a], m.watched[b]) })
}

// move accounts for a claim's change of state.
func (m *Manager) move(c *Claim, from, to state, oldBytes, newBytes int) {
	m.mu.Lock()
	if from.managed() {
		m.bytes[from].Add(int64(-oldBytes))
		m.count--
	}
	if to.managed() {
		m.bytes[to].Add(int64(newBytes))
		m.count++
	}
	if to.watched() {
		m.watches++
		m.watched[c] = m.watches
	} else if from.watched() {
		delete(m.watched, c)
	}
	most := int64(m.cfg.Budget.Limit() / 3)
	if m.congested.Load() {
		most /= 2 // or each write would change the answer
	}
	m.congested.Store(m.bytes[writing].Load() > most)
	m.mu.Unlock()
	m.cfg.Budget.Add(newBytes - oldBytes)
	m.cfg.Changed()
}
