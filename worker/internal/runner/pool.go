package runner

import (
	"fmt"
	"sync/atomic"

	"github.com/shareq-go/shareq/worker/internal/pool"
)

// Pool is the slots that the runners of one worker share.
type Pool struct {
	*pool.Pool[Job]
	slots []slot
	scan  scan
	stuck atomic.Int64 // slots whose handlers are long overdue
}

// NewPool returns a pool that has no goroutines until it is started.
func NewPool(slots int, budget *pool.Budget) *Pool {
	return &Pool{Pool: pool.New[Job](slots, budget), slots: make([]slot, slots), scan: scan{awaited: map[*Runner]struct{}{}}}
}

// Stuck returns an error if no slot will ever be free again.
func (p *Pool) Stuck() error {
	if int(p.stuck.Load()) >= len(p.slots) {
		return fmt.Errorf("all %d slots are taken by handlers that ignore their context", len(p.slots))
	}
	return nil
}
