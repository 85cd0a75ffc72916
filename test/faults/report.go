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
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

func report(events []workload.Event, found checker.Findings, injected []*fault) {
	var confirmed, successes, letters, cutOff, resumed int
	var repeated []checker.Run
	reasons := map[shareq.Reason]int{}
	for _, h := range found.Jobs {
		switch {
		case !h.Confirmed():
			continue
		case h.Has(workload.Succeeded):
			successes++
		case len(h.Letters) > 0:
			letters++
			reasons[h.Letters[0]]++
		}
		confirmed++
		repeated = append(repeated, h.Repeated()...)
		for _, r := range h.Runs {
			if r.CutOff() {
				cutOff++
			}
			if r.Restored > 0 {
				resumed++
			}
		}
	}
	log.Printf("%d jobs confirmed: %d succeeded, %d dead letters, %d lost; %d duplicates, %d runs cut off, %d resumed at a checkpoint",
		confirmed, successes, letters, len(found.Broken[checker.ErrLost]), len(repeated), cutOff, resumed)
	if cancellations := checker.Count(events, workload.Withdrawn); cancellations > 0 {
		log.Printf("%d cancellations, %d pauses of a tenant and as many of the queue", cancellations, checker.Count(events, workload.TenantPaused))
	}
	if found.Skipped > 0 {
		log.Printf("%d jobs were skipped for another of their key", found.Skipped)
	}
	log.Printf("dead letters by reason: %v", reasons)
	log.Printf("%d faults, about %d re-authentications, %d throttled responses",
		len(injected), max(checker.Count(events, workload.Authenticated)-checker.Count(events, workload.Connected), 0), checker.Count(events, workload.Throttled))
	if len(injected) > 0 {
		reportFaults(events, repeated, injected)
		reportRestarts(found, injected, checker.Count(events, workload.TenantPaused) > 0)
	}
}

func reportFaults(events []workload.Event, repeated []checker.Run, injected []*fault) {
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
		recoveries[f.name] = append(recoveries[f.name], max(r.at.Sub(f.healed), 0).Round(100*time.Millisecond))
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
func blame(r checker.Run, injected []*fault) (culprit *fault) {
	for _, f := range injected {
		reaches := f.node == nil || f.node.spec.Worker == r.End.Worker
		if reaches && f.began < r.End.At.Add(500*time.Millisecond) && (culprit == nil || f.began > culprit.began) {
			culprit = f
		}
	}
	return culprit
}

// reportRestarts says how soon the jobs that a killed worker was running started again.
func reportRestarts(found checker.Findings, injected []*fault, withPauses bool) {
	killedAt := map[int32]workload.Moment{}
	for _, f := range injected {
		if f.killed != 0 {
			killedAt[f.killed] = f.began
		}
	}
	waits := map[workload.Behaviour][]time.Duration{}
	for job, h := range found.Jobs {
		if withPauses && workload.IsPausedTenants(job) {
			continue // it waits for the operator, and not for the kill
		}
		for i, r := range h.Runs {
			if at, killed := killedAt[r.Start.Process]; killed && !r.Ended() && i+1 < len(h.Runs) && h.Runs[i+1].Start.At > at {
				waits[r.Start.Behaviour] = append(waits[r.Start.Behaviour], h.Runs[i+1].Start.At.Sub(at).Round(100*time.Millisecond))
			}
		}
	}
	for _, b := range []workload.Behaviour{workload.Slow, workload.Long} {
		if len(waits[b]) > 0 {
			log.Printf("%d %v jobs of killed workers started again after %v at the median, %v at most", len(waits[b]), b, percentile(waits[b], 50), slices.Max(waits[b]))
		}
	}
}
