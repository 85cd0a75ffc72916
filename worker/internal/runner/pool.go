package runner

import (
	"github.com/shareq-go/shareq/worker/internal/intake"
	"github.com/shareq-go/shareq/worker/internal/pool"
	"github.com/shareq-go/shareq/worker/internal/slots"
)

// Pool is what the runners of one worker share of its slots.
type Pool struct {
	*pool.Pool[intake.Job]
	*slots.Slots
	scan *intake.Scan
}

// NewPool returns a pool that has no goroutines until it is started.
func NewPool(count int, budget *pool.Budget) *Pool {
	p := &Pool{Pool: pool.New[intake.Job](count, budget), Slots: slots.NewSlots(count)}
	p.scan = intake.NewScan(p.Pause)
	return p
}
