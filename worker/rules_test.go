package worker

import (
	"errors"
	"iter"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// situations yields every combination of what the rules look at.
func situations() iter.Seq2[rules, delivery] {
	times := []time.Time{{}, noon.Add(-time.Second), noon, noon.Add(time.Second), noon.Add(time.Hour), noon.AddDate(7000, 0, 0)}
	var all []rules
	for _, limit := range []int{2, 3, 5} {
		all = append(all, rules{true, limit}, rules{false, limit})
	}
	return func(yield func(rules, delivery) bool) {
		for _, r := range all {
			for i := range r.deliveryLimit * (crashed + 1) * 4 * len(times) * len(times) {
				digit := func(base int) (d int) { d, i = i%base, i/base; return d }
				d := delivery{deliveries: 1 + digit(r.deliveryLimit), maxAttempts: 3}
				d.Suspicion, d.Attempts, d.Due, d.Deadline = digit(crashed+1), digit(4), times[digit(len(times))], times[digit(len(times))]
				if (r.timers || d.Suspicion+d.Attempts == 0) && !yield(r, d) {
					return
				}
			}
		}
	}
}

func TestAdmission(t *testing.T) {
	for r, d := range situations() {
		v := r.admit(&d, noon)
		expired := !d.Deadline.IsZero() && !noon.Before(d.Deadline)
		for rule, broken := range map[string]bool{
			"never early or expired":         v.action == run && (d.Due.After(noon) || expired),
			"no lock kept on the last try":   d.deliveries >= r.deliveryLimit && (v.action == run || v.action == hold),
			"no result without a run":        v.action == accept || v.action == release || v.action == forget || v.reason == shareq.ReasonExhausted,
			"no topics without timers":       !r.timers && (v.action == wait || v.action == requeue),
			"no lock held for a wait":        r.timers && v.action == hold,
			"a wait ends when due":           (v.action == wait || v.action == hold) && !v.due.Equal(d.Due) && !v.due.Equal(d.Deadline),
			"a successor keeps its attempt":  v.action != bury && v.attempts+1 != d.attempt(),
			"a late successor is a suspect":  d.deliveries >= 3 && (v.action == wait || v.action == requeue) && v.suspicion < suspect,
			"only a lone crash is a verdict": v.reason == shareq.ReasonCrashed && d.Suspicion <= alone,
		} {
			if broken {
				t.Fatalf("%s: %+v admits %+v as %+v", rule, r, d, v)
			}
		}
	}
}

func TestConclusion(t *testing.T) {
	var results []result
	for _, outcome := range []shareq.Outcome{shareq.Succeeded, shareq.Failed, shareq.Snoozed, shareq.Rejected} {
		for _, cause := range []error{nil, shareq.ErrShutdown, shareq.ErrLockLost} {
			for _, pause := range []time.Duration{1, time.Minute, 1<<63 - 1} {
				results = append(results, result{outcome: outcome, interrupted: cause, wait: pause})
			}
		}
	}
	for r, d := range situations() {
		if r.admit(&d, noon).action != run {
			continue
		}
		for _, res := range results {
			v := r.conclude(&d, res, noon)
			succeeded, counts := res.outcome == shareq.Succeeded, res.interrupted == nil
			failed, waits := counts && res.outcome == shareq.Failed, v.action == wait || v.action == hold || v.action == release
			for rule, broken := range map[string]bool{
				"accept is for success":             (v.action == accept) != succeeded,
				"only a lost job is forgotten":      (v.action == forget) != (!succeeded && errors.Is(res.interrupted, shareq.ErrLockLost)),
				"an interruption is no failure":     !counts && v.action == bury,
				"only the last failure exhausts":    (v.reason == shareq.ReasonExhausted) != (failed && d.attempt() == d.maxAttempts),
				"only a failure costs an attempt":   (waits || v.action == requeue) && (v.attempts == d.attempt()) != failed,
				"a wait is kept":                    counts && waits && v.due.Before(noon.Add(res.wait)) && !v.due.Equal(d.Deadline),
				"a retry does not become a suspect": r.timers && v.action == release && r.late(d.deliveries+1),
				"no long wait holds a lock":         counts && waits && v.action != wait && v.due.Sub(noon) > map[bool]time.Duration{true: quickRetry, false: maxHold}[r.timers],
				"no topics without timers":          !r.timers && (v.action == wait || v.action == requeue),
			} {
				if broken {
					t.Fatalf("%s: %+v concludes %+v after %+v as %+v", rule, r, d, res, v)
				}
			}
		}
	}
}

func TestTheDefaultPolicySpansAboutADay(t *testing.T) {
	var k kind
	if err := k.complete(rules{timers: true}); err != nil {
		t.Fatal(err)
	}
	var total time.Duration
	for attempt := 1; attempt < k.retry.MaxAttempts; attempt++ {
		total += k.retry.Backoff(attempt, nil)
	}
	if total < 18*time.Hour || total > 25*time.Hour {
		t.Errorf("the retries span %v", total)
	}
}

func TestDemand(t *testing.T) {
	for _, test := range []struct {
		load    load
		records int
		roughly bool
	}{
		{load{slots: 10}, 10, false},
		{load{slots: 10, busy: 9}, 1, false},
		{load{slots: 10, busy: 10}, 0, false},
		{load{slots: 10, busy: 10, queued: 80, prefetch: 100}, 0, false},
		{load{slots: 10, busy: 10, queued: 20, prefetch: 100}, 80, false},
		{load{slots: 10, busy: 10, queued: 20, prefetch: 100, queuedBytes: 1 << 30}, 0, false},
		{load{slots: 10, busy: 10, prefetch: 5000}, 5000, true},
	} {
		if got := test.load.demand(); got.Records != test.records || got.Roughly != test.roughly {
			t.Errorf("%+v demands %+v", test.load, got)
		}
	}
}
