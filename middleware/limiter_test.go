package middleware_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/middleware"
)

// snoozeOf returns for how long a job is snoozed, or 0 if it ran.
func snoozeOf(ctx context.Context, h shareq.Handler, tenant, id string) time.Duration {
	_, wait := shareq.OutcomeOf(h.Handle(ctx, &shareq.Message{Key: []byte(tenant), ID: id}))
	return wait
}

func TestAJobJustOverItsLimitWaitsInItsSlot(t *testing.T) {
	const turn = 100 * time.Millisecond
	for name, limit := range map[string]shareq.Middleware{"rate": middleware.RateLimit(1, turn), "concurrency": middleware.ConcurrencyLimit(1)} {
		bubble.Test(t, func(t *testing.T) {
			h := chain(func(context.Context, *shareq.Message) error { time.Sleep(turn); return nil }, limit)
			go snoozeOf(t.Context(), h, "", "a")
			synctest.Wait()
			start := time.Now()
			if wait := snoozeOf(t.Context(), h, "", "b"); wait != 0 || time.Since(start) != 2*turn {
				t.Errorf("%s: snoozed for %v after %v", name, wait, time.Since(start))
			}
		})
	}
}

func TestCancellationEndsAWaitAndSpendsNoAttempt(t *testing.T) {
	for name, limit := range map[string]shareq.Middleware{"rate": middleware.RateLimit(1, 200*time.Millisecond), "concurrency": middleware.ConcurrencyLimit(1)} {
		bubble.Test(t, func(t *testing.T) {
			h := chain(untilCancelled, limit)
			go snoozeOf(t.Context(), h, "", "a")
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			start := time.Now()
			if wait := snoozeOf(ctx, h, "", "b"); wait == 0 || time.Since(start) != time.Millisecond {
				t.Errorf("%s: snoozed for %v after %v", name, wait, time.Since(start))
			}
		})
	}
}

func TestPlacesThatNobodyClaimsHoldNobodyUp(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h := chain(succeed, middleware.RateLimit(1, time.Second))
		for i := range 10_000 {
			snoozeOf(t.Context(), h, "", strconv.Itoa(i))
		}
		time.Sleep(2 * time.Second)
		if wait := snoozeOf(t.Context(), h, "", "new"); wait != 0 {
			t.Errorf("with the limit unused, a job was snoozed for %v", wait)
		}
		time.Sleep(2 * time.Minute)
		snoozeOf(t.Context(), h, "", "within the limit")
		if wait := snoozeOf(t.Context(), h, "", "over it"); wait != time.Second {
			t.Errorf("a job was snoozed for %v, behind jobs that never came back", wait)
		}
	})
}

func TestJobsThatAllReturnLateAreSpreadOutAgain(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h := chain(succeed, middleware.RateLimit(1, time.Millisecond))
		for range 2 {
			start := time.Now()
			for i := range 10_000 {
				snoozeOf(t.Context(), h, "", strconv.Itoa(i))
			}
			if held := time.Since(start); held > 2*time.Second {
				t.Errorf("the flood held a worker's only slot for %v", held)
			}
			time.Sleep(time.Hour)
		}
	})
}

func TestALimitIsSharedByAllThatItWraps(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		limit := middleware.RateLimit(1, time.Hour)
		if first, second := snoozeOf(t.Context(), chain(succeed, limit), "a", "1"), snoozeOf(t.Context(), chain(succeed, limit), "b", "2"); first != 0 || second == 0 {
			t.Errorf("snoozed for %v and %v", first, second)
		}
	})
}

func TestEndlessKeysTakeBoundedMemoryAndSpareARunningOne(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		concurrency := middleware.ConcurrencyLimitPer(tenantOf, 1)
		go snoozeOf(t.Context(), chain(untilCancelled, concurrency), "busy", "1")
		synctest.Wait()
		h := chain(succeed, concurrency, middleware.RateLimitPer(tenantOf, 1, time.Hour))
		heapAfter := func(from, to int) int64 {
			for i := from; i < to; i++ {
				tenant := strings.Repeat("x", 100) + strconv.Itoa(i)
				snoozeOf(t.Context(), h, tenant, "runs")
				snoozeOf(t.Context(), h, tenant, "is snoozed")
			}
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		empty, full, later := heapAfter(0, 0), heapAfter(0, 100_000), heapAfter(100_000, 150_000)
		t.Logf("two full limits hold %d MiB, and later %d MiB", (full-empty)>>20, (later-empty)>>20)
		if later-full > (full-empty)/10 {
			t.Errorf("the heap grew from %d to %d bytes", full, later)
		}
		if snoozeOf(t.Context(), h, "busy", "2") == 0 {
			t.Error("the running job was forgotten")
		}
	})
}

func TestArgsKey(t *testing.T) {
	key := middleware.ArgsKey(shareq.NewTask[export]("export"), func(e export) string { return e.Tenant })
	for _, c := range []struct{ kind, value, want string }{
		{"export", `{"Tenant":"acme"}`, "acme"}, {"other", `{"Tenant":"acme"}`, ""}, {"export", `{`, ""},
	} {
		if got := key(&shareq.Message{Kind: c.kind, Value: []byte(c.value)}); got != c.want {
			t.Errorf("%v: the key is %q", c, got)
		}
	}
}
