package policy

import (
	"testing"

	"github.com/shareq-go/shareq/internal/wire"
)

func TestAJobIsPlainOnlyIfThePolicyWouldRunAndAcceptIt(t *testing.T) {
	plain := 0
	for p, facts := range situations() {
		if !p.IsPlain(&wire.Job{Due: facts.Due, Deadline: facts.Deadline}, facts.Deliveries, noon) {
			continue
		}
		plain++
		job := Job{Due: facts.Due, Deadline: facts.Deadline, Deliveries: facts.Deliveries, MaxAttempts: facts.MaxAttempts}
		start, end := p.Step(&job, Event{Kind: CanStart, Now: noon}), p.Step(&job, Event{Kind: Returned, Now: noon})
		if start.Action != Run || end.Action != Accept || job.Attempt() != 1 {
			t.Fatalf("under %+v, %+v is taken for plain, but gets %+v and %+v", p, job, start, end)
		}
	}
	if plain == 0 {
		t.Error("no job is plain")
	}
}

func TestAJobThatOthersDependOnIsNotPlain(t *testing.T) {
	p := Policy{Timers: true, DeliveryLimit: 5}
	for _, job := range []wire.Job{{Chained: true}, {Batch: &wire.BatchRole{}}, {Kind: wire.SignalPrefix + "go"}} {
		if p.IsPlain(&job, 1, noon) {
			t.Errorf("%+v is plain", job)
		}
	}
}
