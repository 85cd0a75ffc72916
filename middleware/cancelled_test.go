package middleware_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/middleware"
)

// wave sends jobs of one tenant at once, and brings back each that is snoozed after the
// wait that timers gives, unless that is negative. It returns the longest that one took.
func wave(t *testing.T, h shareq.Handler, name string, jobs int, timers func(wait time.Duration) time.Duration) (longest time.Duration, snoozes int) {
	var mu sync.Mutex
	var all sync.WaitGroup
	start := time.Now()
	for i := range jobs {
		id := name + strconv.Itoa(i)
		wait := snoozeOf(t.Context(), h, "acme", id)
		all.Go(func() {
			snoozed := 0
			for ; wait > 0 && timers(wait) >= 0; snoozed++ {
				time.Sleep(timers(wait))
				wait = snoozeOf(t.Context(), h, "acme", id)
			}
			mu.Lock()
			defer mu.Unlock()
			longest = max(longest, time.Since(start))
			snoozes += snoozed
		})
	}
	all.Wait()
	return longest, snoozes
}

func onTime(wait time.Duration) time.Duration { return wait }

func TestJobsDoNotWaitForThePlacesOfACancelledFlood(t *testing.T) {
	for name, c := range map[string]struct {
		pause, trickle, want time.Duration // the pause counts from the flood's last return
	}{
		"a while later":             {pause: 30 * time.Second, want: 5 * time.Second},
		"after a trickle of others": {pause: 90 * time.Second, trickle: time.Second, want: 5 * time.Second},
		"while the last return":     {pause: -2 * time.Second, want: 9 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				h := chain(succeed, middleware.RateLimitPer(tenantOf, 20, time.Second))
				lastReturn := time.Now().Add(10 * time.Second)
				go wave(t, h, "flood", 10_000, func(wait time.Duration) time.Duration {
					if wait > time.Until(lastReturn) {
						return -1
					}
					return wait
				})
				next := lastReturn.Add(c.pause)
				for c.trickle > 0 && time.Until(next) > c.trickle {
					wave(t, h, time.Now().String(), 1, func(time.Duration) time.Duration { return -1 })
					time.Sleep(c.trickle)
				}
				time.Sleep(time.Until(next))
				took, _ := wave(t, h, "next", 100, onTime)
				t.Logf("100 jobs took %v", took)
				if took > c.want {
					t.Errorf("want at most %v", c.want)
				}
			})
		})
	}
}

func TestAFloodKeepsItsPlacesThroughAStallOfItsTimers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const jobs = 3000
		h := chain(succeed, middleware.RateLimitPer(tenantOf, 20, time.Second))
		stall := time.Now().Add(10 * time.Second)
		resume := stall.Add(10 * time.Second)
		_, snoozes := wave(t, h, "flood", jobs, func(wait time.Duration) time.Duration {
			if time.Now().Add(wait).After(stall) {
				return max(wait, time.Until(resume))
			}
			return wait
		})
		t.Logf("%.2f snoozes per job", float64(snoozes)/jobs)
		if snoozes > jobs*5/4 {
			t.Error("want at most 1.25")
		}
	})
}

func TestASecondFloodAsksAgainOnlyOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const jobs = 1000
		h := chain(succeed, middleware.RateLimitPer(tenantOf, 20, time.Second))
		go wave(t, h, "first", jobs, onTime)
		time.Sleep(10 * time.Second)
		if _, snoozes := wave(t, h, "second", jobs, onTime); snoozes > 2*jobs {
			t.Errorf("%d jobs were snoozed %d times", jobs, snoozes)
		}
	})
}
