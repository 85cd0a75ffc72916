package middleware

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
)

// StaggeredConcurrencyLimit is ConcurrencyLimitPer, except that jobs which would give up
// waiting at one instant do so nanoseconds apart, and so in an order that a simulation can repeat.
func StaggeredConcurrencyLimit(key KeyFunc, n int) shareq.Middleware {
	return newLimiter(key, func() gate { return &staggeredGate{gate: newConcurrencyGate(n)} }).wrap
}

type staggeredGate struct {
	gate
	waits atomic.Int64
}

func (g *staggeredGate) enter(ctx context.Context, patience time.Duration) bool {
	return g.gate.enter(ctx, patience+time.Duration(g.waits.Add(1)))
}
