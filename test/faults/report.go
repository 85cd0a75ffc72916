package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/shareq-go/shareq"
)

func report(events []event, found findings, injected []*fault) {
	var confirmed, successes, letters, cutOff, resumed int
	var repeated []run
	reasons := map[shareq.Reason]int{}
	for _, h := range found.jobs {
		switch {
		case !h.confirmed():
			continue
		case h.has(succeeded):
			successes++
		case len(h.letters) > 0:
			letters++
			reasons[h.letters[0]]++
		}
		confirmed++
		repeated = append(repeated, h.repeated()...)
		for _, r := range h.runs {
			if r.cutOff() {
				cutOff++
			}
			if r.restored > 0 {
				resumed++
			}
		}
	}
	log.Printf("%d jobs confirmed: %d succeeded, %d dead letters, %d lost; %d duplicates, %d runs cut off, %d resumed at a checkpoint",
		confirmed, successes, letters, len(found.broken[errLost]), len(repeated), cutOff, resumed)
	if cancellations := count(events, withdrawn); cancellations > 0 {
		log.Printf("%d cancellations, %d pauses of a tenant and as many of the queue", cancellations, count(events, tenantPaused))
	}
	if found.skipped > 0 {
		log.Printf("%d jobs were skipped for another of their key", found.skipped)
	}
	log.Printf("dead letters by reason: %v", reasons)
	log.Printf("%d faults, about %d re-authentications, %d throttled responses",
		len(injected), max(count(events, authenticated)-count(events, connected), 0), count(events, throttled))
	if len(injected) > 0 {
		reportFaults(events, repeated, injected)
		reportRestarts(found, injected, count(events, tenantPaused) > 0)
	}
}

func reportFaults(events []event, repeated []run, injected []*fault) {
	duplicates := map[string]int{}
	for _, r := range repeated {
		if f := blame(r, injected); f != nil {
			duplicates[f.name]++
		}
	}
	recoveries := map[string][]time.Duration{}
	for _, f := range injected {
		r := newResumption(f.healed, f.partitions)
		r.observe(events)
		recoveries[f.name] = append(recoveries[f.name], max(r.at.sub(f.healed), 0).Round(100*time.Millisecond))
	}
	table := tabwriter.NewWriter(os.Stderr, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "fault\ttimes\tduplicates\tmedian recovery\tlongest")
	for _, name := range slices.Sorted(maps.Keys(recoveries)) {
		times := recoveries[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%v\t%v\n", name, len(times), duplicates[name], percentile(times, 50), slices.Max(times))
	}
	table.Flush()
}

// blame returns the last fault to reach a run's worker before its result could
// have been confirmed. Where faults overlap, that is a guess.
func blame(r run, injected []*fault) (culprit *fault) {
	for _, f := range injected {
		reaches := f.node == nil || f.node.spec.Worker == r.end.Worker
		if reaches && f.began < r.end.At.add(500*time.Millisecond) && (culprit == nil || f.began > culprit.began) {
			culprit = f
		}
	}
	return culprit
}

// reportRestarts says how soon the jobs that a killed worker was running started again.
func reportRestarts(found findings, injected []*fault, withPauses bool) {
	killedAt := map[int32]moment{}
	for _, f := range injected {
		if f.killed != 0 {
			killedAt[f.killed] = f.began
		}
	}
	waits := map[behaviour][]time.Duration{}
	for job, h := range found.jobs {
		if withPauses && isPausedTenants(job) {
			continue // it waits for the operator, and not for the kill
		}
		for i, r := range h.runs {
			if at, killed := killedAt[r.start.Process]; killed && !r.ended() && i+1 < len(h.runs) && h.runs[i+1].start.At > at {
				waits[r.start.Behaviour] = append(waits[r.start.Behaviour], h.runs[i+1].start.At.sub(at).Round(100*time.Millisecond))
			}
		}
	}
	for _, b := range []behaviour{slow, long} {
		if len(waits[b]) > 0 {
			log.Printf("%d %v jobs of killed workers started again after %v at the median, %v at most", len(waits[b]), b, percentile(waits[b], 50), slices.Max(waits[b]))
		}
	}
}
