package policy

import (
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/rule"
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

func TestAnOrderRemembersOnlyAJobWithStepsThatAWorkerHasEntered(t *testing.T) {
	inQueue, inRetry := wire.Position{Topic: "mail"}, wire.Position{Topic: "mail.retry"}
	ended := &Execution{Journal: &journal.Journal{EndedAt: noon}, Ending: &Decision{Action: DeadLetter}}
	for name, c := range map[string]struct {
		job   wire.Copy
		run   *Execution
		until time.Time
	}{
		"one that was moved":   {wire.Copy{Job: wire.Job{Source: inQueue}}, ended, time.Time{}},
		"a link without steps": {wire.Copy{Job: wire.Job{Source: inQueue}, ReadyAt: noon}, nil, time.Time{}},
		"a link":               {wire.Copy{Job: wire.Job{Source: inQueue}, ReadyAt: noon}, ended, noon},
		"a child":              {wire.Copy{Job: wire.Job{Source: inQueue, Parent: &wire.Parent{}}, ReadyAt: noon}, ended, noon.Add(time.Minute)},
		"a replay":             {wire.Copy{Job: wire.Job{Source: inQueue}, Birth: wire.Birth{Position: inRetry}}, ended, noon},
	} {
		state := State{Job: &c.job, At: inRetry, Now: noon.Add(time.Hour), Run: c.run}
		if got := state.Return(wire.Permit{Rule: rule.ID{Type: rule.Ordered}}, c.run == nil).UsedAt; !got.Equal(c.until) {
			t.Errorf("%s is remembered until %v, want %v", name, got, c.until)
		}
	}
}
