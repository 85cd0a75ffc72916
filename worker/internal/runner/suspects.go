package runner

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/policy"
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

// suspects is the jobs that may have killed a process, from their arrival to the end of their run.
type suspects struct {
	count atomic.Int64

	mu      sync.Mutex
	waiting []*suspect
	byID    map[string][]*suspect // those that wait
	running []*suspect            // these have a turn, and may still be getting their lease
	since   time.Time             // from when there have been any
	closed  bool
}

type suspect struct {
	claim *claim.Claim
	bytes int
	most  int // suspects that may run while it does
	alone bool

	since  time.Time // of its wait, or of its turn
	resume func()    // set once it has reserved the pool, to run alone
}

func (r *Runner) addSuspect(c *claim.Claim, now time.Time) {
	s := &suspect{claim: c, bytes: c.Bytes() + readJobBytes, most: c.Facts.MostSuspects(), alone: c.Facts.RunsAlone(), since: now}
	all := &r.suspects
	all.mu.Lock()
	closed := all.closed
	if !closed && !all.mergeDuplicate(s) {
		if all.count.Add(1) == 1 {
			all.since = now
		}
		all.wait(s)
		r.budget.Add(s.bytes)
	}
	all.mu.Unlock()
	if closed {
		c.Step(policy.Event{Kind: policy.NotStarted, Now: now})
	}
	r.nudge.send()
}

func (all *suspects) wait(s *suspect) {
	if all.byID == nil {
		all.byID = map[string][]*suspect{}
	}
	id := s.claim.Job.ID
	all.waiting, all.byID[id] = append(all.waiting, s), append(all.byID[id], s)
}

// mergeDuplicate reports whether a copy of the job waits already. The two then go on as the more
// suspected one. Each crash doubles some of the suspects that are on their way to a timer or back,
// so the copies of a job that causes crashes could otherwise multiply without end.
func (all *suspects) mergeDuplicate(s *suspect) bool {
	for _, earlier := range all.byID[s.claim.Job.ID] {
		if !earlier.claim.Duplicates(s.claim) {
			continue
		}
		if s.most < earlier.most || (s.alone && !earlier.alone) {
			earlier.claim, s.claim = s.claim, earlier.claim
			earlier.most, earlier.alone = s.most, s.alone
		}
		earlier.claim.Absorb(s.claim)
		return true
	}
	return false
}

// giveTurns starts the suspects that may run, and sends away those that have waited long
// enough.
func (r *Runner) giveTurns(now time.Time) (someWait, poolReserved bool) {
	all := &r.suspects
	if all.count.Load() == 0 {
		return false, false
	}
	var started, deferred []*suspect
	all.mu.Lock()
	if now.Sub(all.since) >= gatherTime {
		started, deferred = r.chooseTurns(now)
	}
	someWait, poolReserved = len(all.waiting) > 0, all.reserved()
	all.mu.Unlock()

	for _, s := range started {
		s.claim.OnLeave = func() { r.endTurn(s) }
		s.claim.Lease()
		r.budget.Add(-s.bytes)
	}
	for _, s := range deferred {
		r.dismiss(s, policy.Event{Kind: policy.NoTurn, Now: now, Jitter: rand.Float64()})
	}
	return someWait, poolReserved
}

// chooseTurns needs the suspects' lock.
func (r *Runner) chooseTurns(now time.Time) (started, deferred []*suspect) {
	all := &r.suspects
	reserved, turns, most := all.reserved(), 0, max(r.queue.Slots(), leastTurns)
	for _, s := range all.running {
		// A job that has run for a lease holds back no others. If it is to blame, running alone will show that.
		if now.Sub(s.since) < r.policy.Lease {
			turns, most = turns+1, min(most, s.most)
		}
	}
	waiting := all.waiting
	all.waiting = nil
	clear(all.byID)
	for _, s := range waiting {
		if s.alone && !reserved && len(all.running) == 0 {
			if s.resume = r.suspectList.Reserve(emptyPoolPatience); s.resume != nil {
				s.since, reserved = now, true
			}
		}
		mayStart, patience := !reserved && !s.alone && turns < min(most, s.most), turnPatience
		if s.resume != nil {
			mayStart, patience = r.cfg.Pool.Busy() == 0, emptyPoolPatience
		}
		switch {
		case mayStart:
			s.since, turns, most = now, turns+1, min(most, s.most)
			started, all.running = append(started, s), append(all.running, s)
		case now.Sub(s.since) >= patience:
			deferred = append(deferred, s)
		default:
			all.wait(s)
		}
	}
	return started, deferred
}

// reserved reports whether a suspect runs alone, or waits for the pool to empty.
func (all *suspects) reserved() bool {
	paused := func(s *suspect) bool { return s.resume != nil }
	return slices.ContainsFunc(all.running, paused) || slices.ContainsFunc(all.waiting, paused)
}

func (r *Runner) endTurn(s *suspect) {
	all := &r.suspects
	all.mu.Lock()
	all.running = slices.DeleteFunc(all.running, func(other *suspect) bool { return other == s })
	all.mu.Unlock()
	r.removeSuspect(s)
}

// dismiss ends the wait of a suspect that got no turn.
func (r *Runner) dismiss(s *suspect, why policy.Event) {
	s.claim.Step(why)
	r.budget.Add(-s.bytes)
	r.removeSuspect(s)
}

func (r *Runner) removeSuspect(s *suspect) {
	r.suspects.count.Add(-1)
	if s.resume != nil {
		s.resume()
	}
}

// closeSuspects passes on those that wait, now and from now on.
func (r *Runner) closeSuspects() {
	all := &r.suspects
	all.mu.Lock()
	waiting := all.waiting
	all.waiting, all.byID, all.closed = nil, nil, true
	all.mu.Unlock()
	for _, s := range waiting {
		r.dismiss(s, policy.Event{Kind: policy.NotStarted, Now: time.Now()})
	}
}
