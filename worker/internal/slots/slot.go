package slots

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/worker/internal/claim"
)

// stuckAfter is how long a handler must be overdue to be reported.
const stuckAfter = 5 * time.Second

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
type slot struct {
	member runctx.Member // set if this is such a job's
	parked atomic.Bool   // that job has none of the pool's slots now

	mu       sync.Mutex
	executor *Executor
	claim    atomic.Pointer[claim.Claim] // nil unless a handler runs; changed under mu
	run      *handlerRun

	startedAt time.Time
	seenAt    time.Time // when the monitor first saw the run

	// The rest belongs to the slot's goroutine.
	spare   spare
	started int
}

// enter shows a job to the monitor, and returns its handler's context.
func (s *slot) enter(x *Executor, c *claim.Claim, start time.Time) *handlerRun {
	run := s.spare.takeRun()
	run.runSettings, run.slot = x.runs, s

	s.mu.Lock()
	defer s.mu.Unlock()
	s.executor, s.run, s.startedAt, s.seenAt = x, run, start, time.Time{}
	s.claim.Store(c)
	return run
}

// leave takes the claim back, unless a drain has taken it meanwhile.
func (s *slot) leave() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.claim.Swap(nil) != nil
}
