package policy

import (
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestALinkThatWasSentTwiceDoesNotHideTheCopyThatGoesOn(t *testing.T) {
	for name, c := range map[string]struct {
		job       wire.Copy
		hasStatus bool
	}{
		"a link, for its other copy":    {wire.Copy{SameJob: true, Doubled: true, ReadyAt: noon}, false},
		"a link, for a job with its id": {wire.Copy{SameJob: true, ReadyAt: noon}, true},
	} {
		state := State{Job: &c.job, Facts: &Job{Verdict: wire.VerdictDuplicate}, Now: noon, KeepStatus: time.Hour}
		writes := (&Policy{Timers: true}).Plan(&state, &Decision{Action: Skip}, Place{})
		if got := slices.ContainsFunc(slices.Concat(writes.Stages...), func(w plan.Write) bool { return w.Target == plan.Statuses }); got != c.hasStatus {
			t.Errorf("%s is skipped with a status: %t", name, got)
		}
	}
}
