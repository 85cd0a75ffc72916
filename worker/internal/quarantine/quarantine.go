// Package quarantine gives turns to the jobs that may have killed a process. Each crash halves how many of them run
// together, so the one to blame is soon alone, and the others go free. It has no goroutine and reads no clock.
package quarantine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

const (
	// gatherTime lets the jobs of one crash arrive, so that their leases record how many they are.
	gatherTime = 200 * time.Millisecond

	// turnPatience is short because a waiting suspect's lock holds up the retry topic.
	turnPatience = time.Second

	// emptyPoolPatience is how long a job that must run alone keeps others from starting.
	emptyPoolPatience = 10 * time.Second

	// leastTurns lets a small pool have many leases on their way, since each takes two replicated writes.
	leastTurns = 64
)

// Config is what a quarantine needs of its worker. Its functions must not block.
type Config struct {
	Lease  time.Duration
	Slots  int
	Budget *pool.Budget
	// Reserve lets only suspects start until release is called, as pool.List.Reserve does. Busy is the pool's too.
	Reserve func(longestRun time.Duration) (release func())
	Busy    func() int
	Jitter  func() float64 // at random from 0 to 1
}

// Quarantine has the suspects, from their arrival to the end of their run. It is safe for concurrent use.
type Quarantine struct {
	cfg   Config
	count atomic.Int64

	mu      sync.Mutex
	waiting []*suspect
	byID    map[string][]*suspect // those that wait
	running []*suspect            // these have a turn, and may still be getting their lease
	since   time.Time             // from when there have been any
	closed  bool
}

var copiesMet = rare.Mark("two copies of a suspect wait in one worker")

type suspect struct {
	claim  *claim.Claim
	bytes  int
	most   int // suspects that may run while it does
	leases int // for which that holds
	alone  bool

	since  time.Time // of its wait, or of its turn
	resume func()    // set once it has reserved the pool, to run alone
}

// New returns an empty quarantine.
func New(cfg Config) *Quarantine { return &Quarantine{cfg: cfg} }

// Count returns how many suspects the worker runs or is about to.
func (q *Quarantine) Count() int { return min(int(q.count.Load()), q.cfg.Slots) }

// Add takes an open claim on a suspect. Once it has its turn and a lease, the claim is reopened.
func (q *Quarantine) Add(c *claim.Claim, now time.Time) {
	s := &suspect{claim: c, bytes: c.Bytes() + claim.WaitingBytes, most: c.Facts.MostSuspects(), leases: c.Facts.TurnLeases(), alone: c.Facts.RunsAlone(), since: now}
	q.mu.Lock()
	closed := q.closed
	if !closed && !q.mergeDuplicate(s) {
		if q.count.Add(1) == 1 {
			q.since = now
		}
		q.wait(s)
		q.cfg.Budget.Add(s.bytes)
	}
	q.mu.Unlock()
	if closed {
		c.Step(policy.Event{Kind: policy.NotStarted, Now: now})
	}
}

func (q *Quarantine) wait(s *suspect) {
	if q.byID == nil {
		q.byID = map[string][]*suspect{}
	}
	id := s.claim.Job.ID
	q.waiting, q.byID[id] = append(q.waiting, s), append(q.byID[id], s)
}

// mergeDuplicate reports whether a copy of the job waits already. The two then go on as the more
// suspected one. Each crash doubles some of the suspects that are on their way to a timer or back,
// so the copies of a job that causes crashes could otherwise multiply without end.
func (q *Quarantine) mergeDuplicate(s *suspect) bool {
	for _, earlier := range q.byID[s.claim.Job.ID] {
		if !earlier.claim.Duplicates(s.claim) {
			continue
		}
		if s.most < earlier.most || (s.alone && !earlier.alone) {
			earlier.claim, s.claim = s.claim, earlier.claim
			earlier.most, earlier.leases, earlier.alone = s.most, s.leases, s.alone
		}
		copiesMet.Reach()
		earlier.claim.Absorb(s.claim)
		return true
	}
	return false
}

// GiveTurns starts the suspects that may run, and sends away those that have waited long
// enough.
func (q *Quarantine) GiveTurns(now time.Time) (someWait, poolReserved bool) {
	if q.count.Load() == 0 {
		return false, false
	}
	var started, deferred []*suspect
	q.mu.Lock()
	if now.Sub(q.since) >= gatherTime {
		started, deferred = q.chooseTurns(now)
	}
	someWait, poolReserved = len(q.waiting) > 0, q.reserved()
	q.mu.Unlock()

	for _, s := range started {
		s.claim.OnLeave = func() { q.endTurn(s) }
		s.claim.Lease()
		q.cfg.Budget.Add(-s.bytes)
	}
	for _, s := range deferred {
		q.dismiss(s, policy.Event{Kind: policy.NoTurn, Now: now, Jitter: q.cfg.Jitter()})
	}
	return someWait, poolReserved
}

// chooseTurns needs mu.
func (q *Quarantine) chooseTurns(now time.Time) (started, deferred []*suspect) {
	turns, most := 0, max(q.cfg.Slots, leastTurns)
	for _, s := range q.running {
		// A job may run for days. So it has the worker to itself for one lease, and holds back
		// other suspects for a few at most. A crash after that still counts against it.
		age := now.Sub(s.since)
		if age < time.Duration(s.leases)*q.cfg.Lease {
			turns, most = turns+1, min(most, s.most)
		}
		if age >= q.cfg.Lease && s.resume != nil {
			s.resume()
			s.resume = nil
		}
	}
	reserved := q.reserved()
	waiting := q.waiting
	q.waiting = nil
	clear(q.byID)
	for _, s := range waiting {
		if s.alone && !reserved && len(q.running) == 0 {
			if s.resume = q.cfg.Reserve(emptyPoolPatience); s.resume != nil {
				s.since, reserved = now, true
			}
		}
		mayStart, patience := !reserved && !s.alone && turns < min(most, s.most), turnPatience
		if s.resume != nil {
			mayStart, patience = q.cfg.Busy() == 0, emptyPoolPatience
		}
		switch {
		case mayStart:
			s.since, turns, most = now, turns+1, min(most, s.most)
			started, q.running = append(started, s), append(q.running, s)
		case now.Sub(s.since) >= patience:
			deferred = append(deferred, s)
		default:
			q.wait(s)
		}
	}
	return started, deferred
}

// reserved reports whether a suspect runs alone, or waits for the pool to empty.
func (q *Quarantine) reserved() bool {
	paused := func(s *suspect) bool { return s.resume != nil }
	return slices.ContainsFunc(q.running, paused) || slices.ContainsFunc(q.waiting, paused)
}

func (q *Quarantine) endTurn(s *suspect) {
	q.mu.Lock()
	q.running = slices.DeleteFunc(q.running, func(other *suspect) bool { return other == s })
	q.mu.Unlock() // from here on, chooseTurns cannot reach it
	q.remove(s)
}

// dismiss ends the wait of a suspect that got no turn.
func (q *Quarantine) dismiss(s *suspect, why policy.Event) {
	s.claim.Step(why)
	q.cfg.Budget.Add(-s.bytes)
	q.remove(s)
}

func (q *Quarantine) remove(s *suspect) {
	q.count.Add(-1)
	if s.resume != nil {
		s.resume()
	}
}

// Close passes on those that wait, now and from now on.
func (q *Quarantine) Close(now time.Time) {
	q.mu.Lock()
	waiting := q.waiting
	q.waiting, q.byID, q.closed = nil, nil, true
	q.mu.Unlock()
	for _, s := range waiting {
		q.dismiss(s, policy.Event{Kind: policy.NotStarted, Now: now})
	}
}
