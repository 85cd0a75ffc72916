package sim

import (
	"cmp"
	"flag"
	"fmt"
	"testing"
	"time"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "try only this seed of the simulation")
	firstSeed = flag.Uint64("first-seed", 1, "begin the simulation with this seed")
	seedCount = flag.Int("seeds", 0, "try so many seeds of the simulation")
	length    = flag.Duration("campaign", 0, "try seeds of the simulation for so long")
)

// Campaign tries so many seeds, or those that the flags ask for. It ends with the first that fails, and reports whether it was a long one.
func Campaign(t *testing.T, seeds int, try func(*testing.T, *Scenario)) (wasLong bool) {
	t.Helper()
	first, seeds, began := *firstSeed, cmp.Or(*seedCount, seeds), time.Now()
	if *onlySeed != 0 {
		first, seeds = *onlySeed, 1
	}
	var tried, jobs, faults int
	for ; !t.Failed() && (tried < seeds && *length == 0 || time.Since(began) < *length); tried++ {
		s := Draw(first + uint64(tried))
		try(t, s)
		if faults += len(s.Faults); t.Failed() {
			t.Logf("%v\nto try it again: -run '^%s$' -seed %d", s, t.Name(), s.Seed)
		}
		for _, r := range s.Requests {
			if r.Kind == Enqueue || r.Kind == SendBatch {
				jobs += len(r.Jobs)
			}
		}
	}
	seconds := time.Since(began).Seconds()
	fmt.Printf("%d seeds from %d in %.0f s: %d jobs and %d faults, or %.0f and %.1f a second\n",
		tried, first, seconds, jobs, faults, float64(jobs)/seconds, float64(faults)/seconds)
	return *length > 0
}
