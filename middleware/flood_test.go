package middleware_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/middleware"
)

var seed = flag.Uint64("seed", 1, "of the floods")

// check holds a result against the time that the limit alone would have needed.
func (f flood) check(t *testing.T, r floodResult, ideal time.Duration, maxSnoozes, minThroughput float64) {
	t.Helper()
	mean, most := r.snoozesPerJob(f.jobs)
	throughput := ideal.Seconds() / r.took.Seconds()
	t.Logf("snoozes per job %.2f (most %d), throughput %.0f%%, quiet tenant's worst wait %v", mean, most, 100*throughput, r.quietLatency)
	if mean > maxSnoozes {
		t.Errorf("%.2f snoozes per job, want at most %v", mean, maxSnoozes)
	}
	if throughput < minThroughput {
		t.Errorf("throughput is %.2f of the limit, want at least %v", throughput, minThroughput)
	}
	if r.quietLatency > 500*time.Millisecond {
		t.Errorf("the quiet tenant waited %v", r.quietLatency)
	}
}

func always(d time.Duration) func(*rand.Rand, time.Duration) time.Duration {
	return func(*rand.Rand, time.Duration) time.Duration { return d }
}

func around(mean time.Duration) func(*rand.Rand, time.Duration) time.Duration {
	return func(random *rand.Rand, _ time.Duration) time.Duration {
		return time.Duration(random.ExpFloat64() * float64(mean))
	}
}

func changing(before, at, after time.Duration) func(*rand.Rand, time.Duration) time.Duration {
	return func(_ *rand.Rand, sinceStart time.Duration) time.Duration {
		if sinceStart < at {
			return before
		}
		return after
	}
}

func TestFloodPastARateLimit(t *testing.T) {
	for _, c := range []struct {
		n                   int
		period, gap         time.Duration
		workers             int
		snoozes, throughput float64
		most                int // snoozes of any one job, if it always returns to its worker
	}{
		{n: 100, period: time.Second, workers: 1, snoozes: 1, throughput: 0.95, most: 1},
		{n: 1, period: 2 * time.Millisecond, workers: 1, snoozes: 1.1, throughput: 0.9, most: 2},
		{n: 1, period: time.Minute, workers: 1, snoozes: 1.01, throughput: 0.95, most: 1},
		{n: 10, period: time.Second, gap: 30 * time.Millisecond, workers: 1, snoozes: 1, throughput: 0.95, most: 1},
		{n: 1, period: time.Minute, gap: time.Second, workers: 1, snoozes: 1.01, throughput: 0.95, most: 1},
		{n: 20, period: time.Second, workers: 4, snoozes: 1.2, throughput: 0.8},
		{n: 20, period: time.Second, workers: 2, snoozes: 1.2, throughput: 0.8},
		{n: 1, period: time.Second, workers: 4, snoozes: 2.2, throughput: 0.45},
	} {
		t.Run(fmt.Sprintf("%d per %v, a job every %v, %d workers", c.n, c.period, c.gap, c.workers), func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				interval := c.period / time.Duration(c.n)
				f := flood{
					limit:   func() shareq.Middleware { return middleware.RateLimitPer(tenantOf, c.n, c.period) },
					workers: c.workers, jobs: 3000, gap: c.gap, runTime: always(5 * time.Millisecond), quiet: 7*interval + time.Millisecond, seed: *seed,
				}
				r := f.run(t)
				f.check(t, r, interval*time.Duration(f.jobs/c.workers-c.n), c.snoozes, c.throughput)
				if _, most := r.snoozesPerJob(f.jobs); c.most > 0 && most > c.most {
					t.Errorf("one job was snoozed %d times, want at most %d", most, c.most)
				}
				for _, starts := range r.starts {
					checkBucket(t, starts, c.n, interval)
				}
			})
		})
	}
}

// checkBucket replays the starts against a token bucket of the test's own.
func checkBucket(t *testing.T, starts []time.Time, size int, interval time.Duration) {
	t.Helper()
	var fullAt time.Time
	for i, start := range starts {
		fullAt = slices.MaxFunc([]time.Time{fullAt, start}, time.Time.Compare).Add(interval)
		if over := fullAt.Sub(start) - time.Duration(size)*interval; over > time.Microsecond {
			t.Fatalf("start %d came %v before the limit allowed", i, over)
		}
	}
}

func TestFloodPastAConcurrencyLimit(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name                string
		n, workers          int
		gap                 time.Duration
		runTime             func(*rand.Rand, time.Duration) time.Duration
		snoozes, throughput float64
	}{
		{"10 ms", 5, 1, 0, always(10 * ms), 1.2, 0.75},
		{"about 10 ms", 5, 1, 0, around(10 * ms), 1.5, 0.7},
		{"200 ms", 5, 1, 0, always(200 * ms), 2, 0.85},
		{"about 200 ms", 5, 1, 0, around(200 * ms), 2.2, 0.75},
		{"1 s", 5, 1, 0, always(time.Second), 2.3, 0.85},
		{"about 1 s", 5, 1, 0, around(time.Second), 2.7, 0.7},
		{"about 1 s, arriving steadily", 5, 1, 50 * ms, around(time.Second), 1.7, 0.7},
		{"200 ms, one at a time", 1, 1, 0, always(200 * ms), 2, 0.8},
		{"about 10 s, for hours", 5, 1, 0, around(10 * time.Second), 4, 0.7},
		{"about 200 ms, four workers", 5, 4, 0, around(200 * ms), 2.7, 0.6},
		{"20 ms and then 100 ms", 5, 1, 0, changing(20*ms, 2*time.Second, 100*ms), 2.3, 0.8},
	} {
		t.Run(c.name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				f := flood{
					limit:   func() shareq.Middleware { return middleware.StaggeredConcurrencyLimit(tenantOf, c.n) },
					workers: c.workers, jobs: 3000, gap: c.gap, runTime: c.runTime, quiet: 130 * ms, seed: *seed,
				}
				r := f.run(t)
				f.check(t, r, r.busy/time.Duration(c.n*c.workers), c.snoozes, c.throughput)
				if r.peak != c.n {
					t.Errorf("at most %d ran at once, want %d", r.peak, c.n)
				}
			})
		})
	}
}

func TestAShortOutageDoesNotBookABacklogOverDays(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := flood{
			limit:   func() shareq.Middleware { return middleware.StaggeredConcurrencyLimit(tenantOf, 1) },
			workers: 1, jobs: 3000, runTime: changing(time.Minute, time.Minute, 10*time.Millisecond), quiet: time.Second,
		}.run(t)
		if r.took > 30*time.Minute {
			t.Errorf("90 s of work took %v", r.took)
		}
	})
}

func TestAFloodIsDecidedByItsSeed(t *testing.T) {
	type summary struct {
		took    time.Duration
		snoozes float64
	}
	run := func(seed uint64) (s summary) {
		bubble.Test(t, func(t *testing.T) {
			r := flood{
				limit:   func() shareq.Middleware { return middleware.StaggeredConcurrencyLimit(tenantOf, 5) },
				workers: 4, jobs: 1000, runTime: around(200 * time.Millisecond), quiet: time.Second, seed: seed,
			}.run(t)
			s.took = r.took
			s.snoozes, _ = r.snoozesPerJob(1000)
		})
		return s
	}
	if first, again, other := run(1), run(1), run(2); again != first || other == first {
		t.Errorf("one seed gave %v and %v, and another %v", first, again, other)
	}
}
