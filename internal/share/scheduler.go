package share

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
)

const (
	// A reservation outlives this only if its broker hangs, and must not stop the others.
	reservationLife = 250 * time.Millisecond

	// lookLife is how long a session's last fetch is taken to show that it has no records.
	lookLife = 50 * time.Millisecond
)

// Demand is how much the owner of a scheduler wants fetched now.
type Demand struct {
	Records int
	Bytes   int  // for the responses of all sessions together; each may still bring one batch
	Roughly bool // whole producer batches are welcome, however many records they add

	// Scan has each session fetch its late records, and as few others as it can, once.
	Scan bool

	// ExpiringBytes is what may be fetched of the records of [Consumer.SetExpiring], whatever the rest says.
	ExpiringBytes int

	// Slotless and SlotlessBytes replace Records and Bytes, for the consumers whose records need no slot.
	Slotless, SlotlessBytes int

	// prompt means that the owner keeps slots free until the fetch returns, so it must not park.
	prompt bool

	// expiring means that the fetch is of such records.
	expiring bool
}

// Outlook is what the sessions know of the records that they have yet to fetch.
type Outlook struct {
	Backlogged bool // the last fetch of some session came back full
	Unchecked  bool // some session has not looked lately
	Scanned    bool // every session has finished its scan
}

// Scheduler shares one demand among the sessions of any number of consumers.
//
// A session whose last fetch came back full expects more, so it reserves its part
// and takes turns with its like. Any other session would only park on what it
// reserved, so it polls without; when records do come, it overshoots once.
type Scheduler struct {
	demand func() Demand
	report func(Outlook)

	anyWaiting atomic.Bool
	accounts   atomic.Pointer[[]*account] // replaced under mu

	mu        sync.Mutex
	joining   int // consumers that have had no session yet
	outlook   Outlook
	turn      uint64
	roundTrip time.Duration
}

// account is a session's standing in a scheduler.
type account struct {
	wake     idle.Signal
	slotless bool // so it takes no part of the others' demand, and says nothing of their outlook
	busy     bool // its last fetch came back full
	waiting  atomic.Bool
	fetching bool
	reserved int
	since    time.Time // of the reservation
	served   uint64

	scanned   bool
	unchecked bool
	lookedAt  time.Time // when its last fetch ended
}

// NewScheduler returns a scheduler that asks demand before each fetch, and reports each
// change of its outlook. Both are called under its lock.
func NewScheduler(demand func() Demand, report func(Outlook)) *Scheduler {
	s := &Scheduler{demand: demand, report: report}
	s.accounts.Store(new([]*account))
	return s
}

// Wake says that the demand has grown. It takes no lock.
func (s *Scheduler) Wake() {
	if s.anyWaiting.Load() && s.anyWaiting.CompareAndSwap(true, false) {
		s.wakeWaiting()
	}
}

// Fetching reports whether records may still arrive although the demand is zero.
func (s *Scheduler) Fetching() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.all(), func(a *account) bool { return a.fetching })
}

// RoundTrip returns how long a fetch has lately taken when records were waiting.
func (s *Scheduler) RoundTrip() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roundTrip
}

func (s *Scheduler) all() []*account { return *s.accounts.Load() }

// addJoining counts the consumers whose sessions are still to come.
func (s *Scheduler) addJoining(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.joining += change
	s.reportOutlook()
}

func (s *Scheduler) reportOutlook() {
	outlook := Outlook{Unchecked: s.joining > 0, Scanned: s.joining == 0 && len(s.all()) > 0}
	for _, a := range s.all() {
		hangs := a.fetching && (a.busy || a.unchecked) && time.Since(a.since) >= reservationLife
		outlook.Backlogged = outlook.Backlogged || (a.busy && !hangs)
		outlook.Unchecked = outlook.Unchecked || (a.unchecked && !hangs && !a.slotless)
		outlook.Scanned = outlook.Scanned && a.scanned
	}
	if outlook != s.outlook {
		s.outlook = outlook
		s.report(outlook)
	}
}

func (s *Scheduler) open(wake idle.Signal, slotless bool) *account {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := &account{wake: wake, slotless: slotless, unchecked: true}
	s.accounts.Store(new(append(slices.Clone(s.all()), a)))
	return a
}

func (s *Scheduler) wakeWaiting() {
	for _, a := range s.all() {
		if a.waiting.Load() {
			a.wake.Send()
		}
	}
}

// reserve returns what a may fetch. With nothing, a is woken when that may have changed.
func (s *Scheduler) reserve(a *account, now time.Time) Demand {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.reportOutlook()
	a.waiting.Store(true) // both before the demand is read, so that no Wake is missed
	s.anyWaiting.Store(true)
	demand := s.demand()
	switch {
	case demand.Scan && a.scanned:
		demand.Records = 0
	case !demand.Scan && a.slotless:
		demand = Demand{Records: demand.Slotless, Bytes: demand.SlotlessBytes}
	case !demand.Scan && a.busy:
		demand.Records = s.part(a, demand.Records, now)
	}
	if demand.Records <= 0 {
		a.unchecked = true
		return Demand{}
	}
	a.waiting.Store(false)
	a.unchecked = a.unchecked && now.Sub(a.lookedAt) >= lookLife
	demand.Bytes = min(max(demand.Bytes/len(s.all()), 1), maxFetchBytes)
	// A first fetch parks as usual, because the broker may have to load the partition's state.
	demand.prompt = a.busy || ((a.unchecked || demand.Scan) && !a.lookedAt.IsZero())
	s.turn++
	a.fetching, a.served, a.since = true, s.turn, now
	if a.busy {
		a.reserved = demand.Records
		s.wakeWaiting()
	}
	return demand
}

// part returns how much of the demand falls to a busy account.
func (s *Scheduler) part(a *account, demand int, now time.Time) int {
	free, busy := demand, 0
	var ahead *account
	for _, other := range s.all() {
		if other.busy {
			busy++
		}
		if now.Sub(other.since) < reservationLife {
			free -= other.reserved
		}
		if other.busy && other.waiting.Load() && other.served < a.served {
			ahead = other
		}
	}
	if ahead != nil && free > 0 {
		ahead.wake.Send()
		return 0
	}
	return min(free, (demand+busy-1)/busy)
}

// finish ends a reservation, after its records were delivered.
func (s *Scheduler) finish(a *account, full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.reserved > 0 && full {
		s.roundTrip += (time.Since(a.since) - s.roundTrip) / 4
	}
	a.fetching, a.busy, a.reserved = false, full && !a.slotless, 0
	a.unchecked, a.lookedAt = false, time.Now()
	s.reportOutlook()
	s.wakeWaiting()
}

// finishScanFetch ends a fetch that tells nothing of the backlog.
func (s *Scheduler) finishScanFetch(a *account, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a.fetching, a.reserved, a.scanned, a.lookedAt = false, 0, last, time.Now()
	s.reportOutlook()
}

// withdraw gives up a's place in the line, while it is at other work or has
// nothing to fetch from.
func (s *Scheduler) withdraw(a *account, idle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if idle {
		a.busy = false
	}
	a.unchecked = false
	s.reportOutlook()
	if a.waiting.Swap(false) {
		s.wakeWaiting()
	}
}
