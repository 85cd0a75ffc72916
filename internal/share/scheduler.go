package share

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A reservation outlives this only if its broker hangs, and must not stop the others.
const reservationLife = 250 * time.Millisecond

// Demand is how much the owner of a scheduler wants fetched now.
type Demand struct {
	Records int
	Bytes   int  // for the responses of all sessions together; each may still bring one batch
	Roughly bool // whole producer batches are welcome, however many records they add
}

// Scheduler shares one demand among the sessions of any number of consumers.
//
// A session whose last fetch came back full expects more, so it reserves its part
// and takes turns with its like. Any other session would only park on what it
// reserved, so it polls without; when records do come, it overshoots once.
type Scheduler struct {
	demand func() Demand

	anyWaiting atomic.Bool

	mu        sync.Mutex
	accounts  []*account
	turn      uint64
	roundTrip time.Duration
}

// account is a session's standing in a scheduler.
type account struct {
	wake     signal
	busy     bool // its last fetch came back full
	waiting  bool
	fetching bool
	reserved int
	since    time.Time // of the reservation
	served   uint64
}

// NewScheduler returns a scheduler that asks demand before each fetch.
func NewScheduler(demand func() Demand) *Scheduler { return &Scheduler{demand: demand} }

// Wake says that the demand has grown.
func (s *Scheduler) Wake() {
	if s.anyWaiting.Load() && s.anyWaiting.CompareAndSwap(true, false) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.wakeWaiting()
	}
}

// Fetching reports whether records may still arrive although the demand is zero.
func (s *Scheduler) Fetching() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.accounts, func(a *account) bool { return a.fetching })
}

// RoundTrip returns how long a fetch has lately taken when records were waiting.
func (s *Scheduler) RoundTrip() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roundTrip
}

func (s *Scheduler) open(wake signal) *account {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := &account{wake: wake}
	s.accounts = append(s.accounts, a)
	return a
}

func (s *Scheduler) wakeWaiting() {
	for _, a := range s.accounts {
		if a.waiting {
			a.wake.send()
		}
	}
}

// reserve returns what a may fetch. With nothing, a is woken when that may have changed.
func (s *Scheduler) reserve(a *account, now time.Time) Demand {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.anyWaiting.Store(true) // before the demand is read, so that no Wake is missed
	demand := s.demand()
	if a.busy {
		demand.Records = s.part(a, demand.Records, now)
	}
	a.waiting = demand.Records <= 0
	if a.waiting {
		return Demand{}
	}
	demand.Bytes = min(max(demand.Bytes/len(s.accounts), 1), maxFetchBytes)
	s.turn++
	a.fetching, a.served = true, s.turn
	if a.busy {
		a.reserved, a.since = demand.Records, now
		s.wakeWaiting()
	}
	return demand
}

// part returns how much of the demand falls to a busy account.
func (s *Scheduler) part(a *account, demand int, now time.Time) int {
	free, busy := demand, 0
	var ahead *account
	for _, other := range s.accounts {
		if other.busy {
			busy++
		}
		if now.Sub(other.since) < reservationLife {
			free -= other.reserved
		}
		if other.busy && other.waiting && other.served < a.served {
			ahead = other
		}
	}
	if ahead != nil && free > 0 {
		ahead.wake.send()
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
	a.fetching, a.busy, a.reserved = false, full, 0
	s.wakeWaiting()
}

// withdraw gives up a's place in the line, while it is at other work or has
// nothing to fetch from.
func (s *Scheduler) withdraw(a *account, idle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if idle {
		a.busy = false
	}
	if a.waiting {
		a.waiting = false
		s.wakeWaiting()
	}
}
