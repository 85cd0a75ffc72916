package middleware

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq"
)

// ConcurrencyLimit runs at most n jobs at a time in this process. Jobs over the
// limit are spaced by how long recent ones took. It panics unless n is positive.
func ConcurrencyLimit(n int) shareq.Middleware { return ConcurrencyLimitPer(oneKey, n) }

// ConcurrencyLimitPer is a [ConcurrencyLimit] for each key.
func ConcurrencyLimitPer(key KeyFunc, n int) shareq.Middleware {
	mustBePositive("limit", n)
	return newLimiter(key, func() gate { return newConcurrencyGate(n) }).wrap
}

func newConcurrencyGate(limit int) *concurrencyGate {
	return &concurrencyGate{limit: limit, permits: semaphore.NewWeighted(int64(limit))}
}

type concurrencyGate struct {
	limit   int
	permits *semaphore.Weighted

	mu        sync.Mutex
	running   int
	lastStart time.Time
	pace      pace
}

func (g *concurrencyGate) tryEnter(spare int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running+spare >= g.limit || !g.permits.TryAcquire(1) {
		return false
	}
	g.running, g.lastStart = g.running+1, time.Now()
	return true
}

func (g *concurrencyGate) enter(ctx context.Context, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if g.permits.Acquire(ctx, 1) != nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running, g.lastStart = g.running+1, time.Now()
	return true
}

func (g *concurrencyGate) leave(took time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	g.pace.observe(took)
	g.permits.Release(1)
}

func (g *concurrencyGate) forecast(now time.Time) forecast {
	g.mu.Lock()
	defer g.mu.Unlock()
	var stalled time.Duration
	if g.running == g.limit {
		stalled = now.Sub(g.lastStart)
	}
	run, reach := g.pace.estimate(now, stalled)
	spacing := withSlack(run / time.Duration(g.limit))
	return forecast{opensIn: max(spacing, run-now.Sub(g.lastStart)), spacing: spacing, reach: reach}
}
