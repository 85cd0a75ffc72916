package journal

import (
	"fmt"
	"strings"
	"testing"
)

func TestResumeNeverRepeatsWhatARefundMayHaveUndone(t *testing.T) {
	done := func(name string, after int) Step { return Step{Name: name, State: Succeeded, After: after} }
	failed := func(name string, after int) Step { return Step{Name: name, State: Failed, After: after} }
	timedOut := Step{Name: "wait", State: TimedOut, After: 1}
	for name, c := range map[string]struct {
		steps  []Step
		reason string
		want   string
	}{
		"the last step":                   {[]Step{done("charge", 0), failed("ship", 1)}, "exhausted", "charge"},
		"two side by side":                {[]Step{failed("a", 0), failed("b", 0), done("c", 0)}, "permanent", "c"},
		"a refund":                        {[]Step{failed("ship", 0), done("refund", 1)}, "permanent", "refused"},
		"a failed refund":                 {[]Step{failed("ship", 0), failed("refund", 1)}, "permanent", "ship"},
		"a failure beside the refunded":   {[]Step{failed("reserve", 0), done("refund", 1), failed("ship", 0)}, "permanent", "refused"},
		"a failure after a tolerated one": {[]Step{failed("mail", 0), done("charge", 1), failed("ship", 2)}, "permanent", "mail charge"},
		"a timeout":                       {[]Step{done("charge", 0), timedOut}, "permanent", "charge"},
		"a timeout that was not returned": {[]Step{done("charge", 0), timedOut}, "exhausted", "charge wait"},
		"a crash":                         {[]Step{failed("ship", 0), done("refund", 1)}, "crashed", "ship refund"},
	} {
		j, got := Journal{Steps: c.steps}, "refused"
		if j.Resume(DeathFor(c.reason)) == nil {
			var kept []string
			for _, s := range j.Steps {
				kept = append(kept, s.Name)
			}
			got = strings.Join(kept, " ")
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestADamagedJournalIsLostAndQuotesNoResult(t *testing.T) {
	j, err := Parse(`{"steps":[{"name":"a","result":XYZ}]}`)
	if err == nil || !j.Lost || strings.Contains(fmt.Sprint(err), "X") || j.Resume(Death{}) == nil {
		t.Errorf("got %+v and %v", j, err)
	}
}
