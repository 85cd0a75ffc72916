package share

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A reservation outlives this only if its broker hangs, and must not stop the others.
const reservationLife = 250 * time.Millisecond

// Demand is how much the owner of a budget wants fetched now.
type Demand struct {
	Records int
	Roughly bool // whole producer batches are welcome, however many records they add
}

// Budget shares one demand among the sessions of any number of consumers.
//
// A session whose last fetch came back full expects more, so it reserves its part
// and takes turns with its like. Any other session would only park on what it
// reserved, so it polls without; when records do come, it overshoots once.
type Budget struct {
	demand func() Demand

	anyWaiting atomic.Bool

	mu        sync.Mutex
	accounts  []*account
	turn      uint64
	roundTrip time.Duration
}

// account is a session's standing in a budget.
type account struct {
	wake     signal
	busy     bool // its last fetch came back full
	waiting  bool
	fetching bool
	reserved int
	since    time.Time // of the reservation
	served   uint64
}

// NewBudget returns a budget that asks demand before each fetch.
func NewBudget(demand func() Demand) *Budget { return &Budget{demand: demand} }

// Wake says that the demand has grown.
func (b *Budget) Wake() {
	if b.anyWaiting.Load() && b.anyWaiting.CompareAndSwap(true, false) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.wakeWaiting()
	}
}

// Fetching reports whether records may still arrive although the demand is zero.
func (b *Budget) Fetching() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.accounts, func(a *account) bool { return a.fetching })
}

// RoundTrip returns how long a fetch has lately taken when records were waiting.
func (b *Budget) RoundTrip() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.roundTrip
}

func (b *Budget) open(wake signal) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := &account{wake: wake}
	b.accounts = append(b.accounts, a)
	return a
}

func (b *Budget) wakeWaiting() {
	for _, a := range b.accounts {
		if a.waiting {
			a.wake.send()
		}
	}
}

// claim returns what a may fetch. With nothing, a is woken when that may have changed.
func (b *Budget) claim(a *account, now time.Time) Demand {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.anyWaiting.Store(true) // before the demand is read, so that no Wake is missed
	demand := b.demand()
	if a.busy {
		demand.Records = b.part(a, demand.Records, now)
	}
	if a.waiting = demand.Records <= 0; a.waiting {
		return Demand{}
	}
	b.turn++
	a.fetching, a.served = true, b.turn
	if a.busy {
		a.reserved, a.since = demand.Records, now
		b.wakeWaiting()
	}
	return demand
}

// part returns how much of the demand falls to a busy account.
func (b *Budget) part(a *account, demand int, now time.Time) int {
	free, busy := demand, 0
	var ahead *account
	for _, other := range b.accounts {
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

// settle ends a claim, after its records were delivered.
func (b *Budget) settle(a *account, full bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.reserved > 0 && full {
		b.roundTrip += (time.Since(a.since) - b.roundTrip) / 4
	}
	a.fetching, a.busy, a.reserved = false, full, 0
	b.wakeWaiting()
}

// stepAside gives up a's place in the line, while it is at other work or has
// nothing to fetch from.
func (b *Budget) stepAside(a *account, idle bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if idle {
		a.busy = false
	}
	if a.waiting {
		a.waiting = false
		b.wakeWaiting()
	}
}
