package middleware

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq"
)

// RateLimit starts n jobs per period in this process. It is a token bucket: after
// a quiet period n may start at once, so (10, 100*time.Millisecond) is as fast as
// (100, time.Second) but smoother. It panics unless both are positive.
func RateLimit(n int, period time.Duration) shareq.Middleware { return RateLimitPer(oneKey, n, period) }

// RateLimitPer is a [RateLimit] for each key. It remembers the 50,000 keys that it
// saw last; one that it has forgotten starts with a full bucket.
func RateLimitPer(key KeyFunc, n int, period time.Duration) shareq.Middleware {
	mustBePositive("limit", n)
	mustBePositive("period", period)
	return newLimiter(key, func() gate {
		return &rateGate{bucket: rate.NewLimiter(rate.Limit(float64(n)/period.Seconds()), n), interval: period / time.Duration(n)}
	}).wrap
}

type rateGate struct {
	interval time.Duration

	mu     sync.Mutex // a bucket that is given times out of order counts some twice
	bucket *rate.Limiter
}

func (g *rateGate) tryEnter(spare int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	return (spare == 0 || g.bucket.TokensAt(now) >= float64(1+spare)) && g.bucket.AllowN(now, 1)
}

func (g *rateGate) enter(ctx context.Context, patience time.Duration) bool {
	g.mu.Lock()
	now := time.Now()
	wait := g.untilToken(now)
	if wait <= patience {
		g.bucket.ReserveN(now, 1)
	}
	g.mu.Unlock()
	if wait > patience {
		return false
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

func (g *rateGate) leave(time.Duration) {}

func (g *rateGate) forecast(now time.Time) forecast {
	return forecast{opensIn: g.untilToken(now), spacing: withSlack(g.interval), reach: forever}
}

func (g *rateGate) untilToken(now time.Time) time.Duration {
	return time.Duration(max(0, 1-g.bucket.TokensAt(now)) * float64(g.interval))
}
