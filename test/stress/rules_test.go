package stress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
)

// withRules returns the setting for a worker whose rules are written as "concurrency 5", "rate 20"
// (a second), "unique" or "debounce". A job's key is its payload.
func withRules(rules ...string) string { return rulesVariable + "=" + strings.Join(rules, ",") }

const debounceQuiet, debounceMost = 500 * time.Millisecond, 2 * time.Second

func parseRules(text string) (opts []shareq.TaskOption) {
	key := func(payload []byte) string { return string(payload) }
	for rule := range strings.SplitSeq(text, ",") {
		var name string
		var n int
		_, _ = fmt.Sscan(rule, &name, &n) // some have no number
		switch name {
		case "concurrency":
			opts = append(opts, shareq.WithConcurrency("limit", key, n))
		case "rate":
			opts = append(opts, shareq.WithRate("limit", key, n, time.Second))
		case "unique":
			opts = append(opts, shareq.WithUnique(key, 0))
		case "debounce":
			opts = append(opts, shareq.WithDebounce(key, debounceQuiet, debounceMost))
		}
	}
	return opts
}

// keyed returns a producer of jobs with one key for rules.
func (p producer) keyed(key string) *producer {
	p.payload = []byte(key)
	return &p
}

// runs returns the starts and ends of some jobs in all processes, in the order of the clock.
func (l *ledger) runs(of jobs) []event {
	events := slices.DeleteFunc(slices.Clone(l.snapshot()), func(e event) bool {
		return !of.has(e.job) || (e.kind != started && e.kind != succeeded && e.kind != failed)
	})
	slices.SortStableFunc(events, func(a, b event) int { return a.at.Compare(b.at) })
	return events
}

// overlap returns the most runs that went on at once, and the time that they took together.
func overlap(runs []event) (most int, busy time.Duration) {
	running := 0
	for i, e := range runs {
		if i > 0 {
			busy += time.Duration(running) * e.at.Sub(runs[i-1].at)
		}
		if e.kind == started {
			running++
		} else {
			running--
		}
		most = max(most, running)
	}
	return most, busy
}

func startsOf(runs []event) []event {
	return slices.DeleteFunc(slices.Clone(runs), func(e event) bool { return e.kind != started })
}

// mostWithin returns the most starts in any period.
func mostWithin(starts []event, period time.Duration) (most int) {
	for first, last := 0, 0; last < len(starts); last++ {
		for starts[last].at.Sub(starts[first].at) >= period {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }
