package slots

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/metrics"
)

// stuckAfter is how long a handler must be overdue to be reported.
const stuckAfter = 5 * time.Second

// maxSpareBytes is the largest record whose memory a slot keeps for the next.
const maxSpareBytes = 2 << 10

// Slots is what the queues of one worker know of the pool's slots.
type Slots struct {
	all   []slot
	stuck atomic.Int64 // those whose handlers are long overdue
}

// NewSlots returns so many.
func NewSlots(count int) *Slots { return &Slots{all: make([]slot, count)} }

// Stuck returns an error if no slot will ever be free again.
func (s *Slots) Stuck() error {
	if int(s.stuck.Load()) >= len(s.all) {
		return fmt.Errorf("all %d slots are taken by handlers that ignore their context", len(s.all))
	}
	return nil
}

// slot is one of the pool's slots. A job of a bulk handler has one of its own.
//
// A plain job runs with no claim, since to make and end one costs about as much as to decode a small job: see
// bench's workload "noop". The slot keeps the job's record, from which anyone who needs a claim makes it.
type slot struct {
	member runctx.Member // set if this is such a job's
	parked atomic.Bool   // that job has none of the pool's slots now

	mu        sync.Mutex
	isTaken   atomic.Bool // a handler runs, and no drain has given its job up; changed under mu
	executor  *Executor
	claim     *claim.Claim // nil while a plain job has needed none
	record    share.Record // that job's, in memory that its handler cannot reach
	orders    uint64       // their version that did not mention that job
	run       *handlerRun
	startedAt time.Time
	seenAt    time.Time // when the monitor first saw the run

	counts metrics.Buffer // of its portion

	// The rest belongs to the slot's goroutine.
	spare   spare
	started int // jobs since it last yielded
}

// rest follows a portion.
func (s *slot) rest() {
	s.counts.Flush()
	if s.started >= runsPerYield {
		s.started = 0
		runtime.Gosched()
	}
}

// enter shows a job to the monitor, and returns its handler's context.
func (s *slot) enter(x *Executor, a *attempt) *handlerRun {
	run := s.spare.takeRun()
	run.runSettings, run.slot = x.runs, s
	if a.claim == nil {
		a.record.CopyTo(&s.record)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.executor, s.claim, s.orders, s.run = x, a.claim, a.orders, run
	s.startedAt, s.seenAt = a.start, time.Time{}
	s.isTaken.Store(true)
	return run
}

// isPlain reports whether the job has no claim, and no order has come that would call for one. It needs mu.
func (s *slot) isPlain() bool { return s.claim == nil && s.orders == s.executor.cfg.Orders.Version() }

// ownClaim returns the job's claim, and makes it if there is none. It needs mu.
func (s *slot) ownClaim() *claim.Claim {
	if s.claim == nil {
		s.claim, s.record = s.executor.cfg.Lists.NewClaim(&s.record), share.Record{}
	}
	return s.claim
}

// lockedClaim is ownClaim for whoever runs the job.
func (s *slot) lockedClaim() *claim.Claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ownClaim()
}

// leave takes the job out of the slot. It returns no claim if the job has succeeded and is still plain, and
// false if a drain has taken it meanwhile.
func (s *slot) leave(hasSucceeded bool) (c *claim.Claim, isOwn bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !hasSucceeded || !s.isPlain() {
		c, s.claim = s.ownClaim(), nil
	}
	if s.record.Size() > maxSpareBytes {
		s.record = share.Record{}
	}
	return c, s.isTaken.Swap(false)
}
