package claim

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

var mostFaults = flag.Int("faults", 1, "how many faults one life of a claim may meet")

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	m.Run()
}

func scenarios() map[string]scenario {
	first, suspect := policy.Job{Deliveries: 1}, policy.Job{Deliveries: 1, Suspicion: 2}
	all := map[string]scenario{}
	for name, s := range map[string]scenario{
		"succeeds":                   {facts: first},
		"fails briefly":              {facts: first, result: policy.Result{Outcome: shareq.Failed, Wait: time.Second}},
		"fails":                      {facts: first, result: policy.Result{Outcome: shareq.Failed, Wait: 6 * time.Second}},
		"snoozes":                    {facts: first, result: policy.Result{Outcome: shareq.Snoozed, Wait: time.Second}},
		"is tracked":                 {facts: first, tracked: true, cancellable: true},
		"is tracked and dies":        {facts: first, tracked: true, result: policy.Result{Outcome: shareq.Rejected}},
		"fails, or is cancelled":     {facts: first, tracked: true, cancellable: true, result: policy.Result{Outcome: shareq.Failed, Wait: time.Second}},
		"is paused":                  {facts: first, paused: true, cancellable: true},
		"is interrupted":             {facts: first, result: policy.Result{Outcome: shareq.Failed, Interrupted: shareq.ErrShutdown}},
		"checkpoints":                {facts: first, checkpoints: 1, result: policy.Result{Outcome: shareq.Failed, Wait: time.Second}},
		"checkpoints twice":          {facts: first, checkpoints: 2, result: policy.Result{Outcome: shareq.Failed, Wait: time.Second}},
		"is delayed":                 {facts: first, delay: 6 * time.Second},
		"is late":                    {facts: policy.Job{Deliveries: 3}},
		"is rejected":                {facts: first, result: policy.Result{Outcome: shareq.Rejected}},
		"is malformed":               {facts: policy.Job{Deliveries: 1, Malformed: errors.New("bad")}},
		"is on its last try":         {facts: policy.Job{Deliveries: 5}},
		"is last and bad":            {facts: policy.Job{Deliveries: 5, Malformed: errors.New("bad"), Unreadable: true}},
		"is newer":                   {facts: policy.Job{Deliveries: 1, Malformed: wire.ErrNewerVersion, Newer: true}},
		"is a healthy suspect":       {facts: suspect},
		"is a failing suspect":       {facts: suspect, result: policy.Result{Outcome: shareq.Failed, Wait: time.Second}},
		"is skipped":                 {facts: policy.Job{Deliveries: 1, Verdict: wire.VerdictDuplicate}, tracked: true},
		"is unique":                  {facts: first, permits: []rule.Type{rule.Unique}, tracked: true, cancellable: true},
		"has a limit":                {facts: first, permits: []rule.Type{rule.Concurrency}},
		"has a limit and fails":      {facts: first, permits: []rule.Type{rule.Unique, rule.Concurrency}, result: policy.Result{Outcome: shareq.Failed, Wait: time.Second}},
		"has a rate, and stops":      {facts: first, permits: []rule.Type{rule.Rate}, result: policy.Result{Outcome: shareq.Failed, Interrupted: shareq.ErrShutdown}},
		"has a limit, and is paused": {facts: first, permits: []rule.Type{rule.Concurrency}, paused: true},
		"is ordered":                 {facts: first, permits: []rule.Type{rule.Ordered}, tracked: true},
		"is ordered, and expires":    {facts: policy.Job{Deliveries: 1, Deadline: time.Unix(1, 0)}, permits: []rule.Type{rule.Ordered}},
		"is a member":                {facts: first, member: true, tracked: true, cancellable: true},
		"is a member and dies":       {facts: first, member: true, chained: true, result: policy.Result{Outcome: shareq.Rejected}},
		"is a skipped member":        {facts: policy.Job{Deliveries: 1, Verdict: wire.VerdictReplaced}, member: true},
		"has a next link":            {facts: first, member: true, chained: true},
		"lacks a permit":             {facts: first, permits: []rule.Type{rule.Unique, rule.Rate}, needs: []rule.Type{rule.Unique, rule.Concurrency, rule.Rate}},
	} {
		dies := s.result.Outcome == shareq.Rejected || s.facts.Deliveries == 5 || !s.facts.Deadline.IsZero() || (s.facts.Malformed != nil && !s.facts.Newer)
		for variant := range 12 {
			s.timers, s.letters, s.hook, s.hookFails = variant&1 == 0, variant&2 == 0, variant >= 4, variant >= 8
			needsTimers := s.facts.Suspicion > 0 || s.facts.Newer || s.tracked || s.paused || s.member || len(s.permits) > 0
			if (s.timers || !needsTimers) && (dies || variant < 2) {
				all[fmt.Sprintf("%s, timers %t, letters %t, hook %t, which fails %t", name, s.timers, s.letters, s.hook, s.hookFails)] = s
			}
		}
	}
	return all
}

// TestNoCrashLosesAJob tries every order of a claim's events, with every choice of
// faults, and after each event looks at what a crash would leave.
func TestNoCrashLosesAJob(t *testing.T) {
	total := 0
	for name, s := range scenarios() {
		bubble.Test(t, func(t *testing.T) {
			for choices, more := []int{}, true; more; total++ {
				var w *world
				w, choices, more = live(s, choices)
				if w.problem != nil {
					t.Fatalf("a job that %s: %v after:\n%s", name, w.problem, strings.Join(w.history, "\n"))
				}
			}
		})
	}
	t.Logf("%d lives", total)
}

// live follows the choices, and then always the first move. It returns the next choices to try.
func live(s scenario, choices []int) (w *world, next []int, more bool) {
	w = newWorld(s)
	defer w.manager.Close() // silences its timers
	var widths []int
	for w.problem == nil {
		var moves []move
		for _, m := range w.moves() {
			if !m.fault || w.faults+max(s.checkpoints-1, 0) < *mostFaults { // a second checkpoint takes a fault's place, for time
				moves = append(moves, m)
			}
		}
		if len(moves) == 0 {
			w.checkEnd()
			break
		}
		if len(widths) == len(choices) {
			choices = append(choices, 0)
		}
		m := moves[choices[len(widths)]]
		widths = append(widths, len(moves))
		if w.history = append(w.history, m.name); m.fault {
			w.faults++
		}
		m.make()
		w.pass(time.Microsecond) // or timers of different moves would fire together, in any order
		w.checkCrash()
		w.require(len(w.history) < 50, "the claim never ends")
	}
	for i := len(widths) - 1; i >= 0; i-- {
		if choices[i]+1 < widths[i] {
			return w, append(choices[:i], choices[i]+1), true
		}
	}
	return w, nil, false
}

func (w *world) do(t *testing.T, names ...string) {
	t.Helper()
next:
	for _, name := range names {
		for _, m := range w.moves() {
			if m.name == name {
				m.make()
				continue next
			}
		}
		t.Fatalf("%q cannot happen", name)
	}
}

func TestALeaseLastsThroughTheHookAndThenBringsBackOnlyTheLetter(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		l := newWorld(scenario{timers: true, letters: true, hook: true, facts: policy.Job{Deliveries: 1}, result: policy.Result{Outcome: shareq.Rejected}})
		l.do(t, "it gets a slot", "it fills the window", "lease is done", "ack is done", "it returns", "letter is done", "status is done")
		for range 8 {
			l.do(t, "time passes", "lease is done")
		}
		last := l.timerLog[len(l.timerLog)-1]
		job, err := wire.ParseCopy(last.Record)
		if owned, _ := l.claim.Owned(time.Now()); !owned || err != nil || job.Verdict != "permanent" || job.Attempts != 1 {
			t.Errorf("owned: %t; the lease has %+v: %v", owned, job, err)
		}
		l.do(t, "hook is done", "tombstone is done")
		if l.checkEnd(); l.problem != nil {
			t.Error(l.problem)
		}
	})
}

func TestANewerRecordIsWrittenAsItCame(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		l := newWorld(scenario{timers: true, facts: policy.Job{Deliveries: 3, Malformed: wire.ErrNewerVersion, Newer: true}})
		l.claim.Job.Headers = []kgo.RecordHeader{{Key: "shareq-copy", Value: []byte("3")}}
		l.do(t, "it gets a slot")
		if headers := l.timerLog[0].Record.Headers; len(headers) != 1 || string(headers[0].Value) != "3" {
			t.Errorf("the timer has the headers %q", headers)
		}
	})
}

func TestHoldsAndWritesKeepToTheirSharesOfTheBudget(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		w := newWorld(scenario{timers: true})
		limit := w.budget.Limit()
		fail := policy.Event{Kind: policy.Returned, Now: time.Now(), Result: policy.Result{Outcome: shareq.Failed, Wait: time.Second}}
		actions := map[policy.Action]int{}
		for !w.manager.Congested() && w.budget.Free() > 0 {
			c := &Claim{Facts: policy.Job{Deliveries: 1, MaxAttempts: 2}, Job: wire.Copy{Job: wire.Job{Value: make([]byte, limit/10)}}}
			w.manager.Open(c, w)
			actions[c.Step(fail)]++
		}
		if actions[policy.HoldThenRelease] != 2 || actions[policy.SetTimer] != 4 {
			t.Errorf("%d jobs are held and %d are written", actions[policy.HoldThenRelease], actions[policy.SetTimer])
		}
		w.do(t, "timer is done", "timer is done", "timer is done")
		if w.manager.Congested() {
			t.Error("one write is still too much")
		}
	})
}

func TestALeaseThatRunsOutWhileItsWorkerLivesCountsNoCrash(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		w := newWorld(scenario{timers: true, facts: policy.Job{Deliveries: 1}, result: policy.Result{Outcome: shareq.Failed}})
		w.do(t, "it gets a slot", "it fills the window", "lease is done", "ack is done", "a whole lease passes", "it returns")
		first, last := w.timerLog[0], w.timerLog[len(w.timerLog)-1]
		crashed, _ := wire.ParseCopy(first.Record)
		lived, _ := wire.ParseCopy(last.Record)
		if last.Key != first.Key || last.Due.After(time.Now()) || crashed.Suspicion != 1 || lived.Suspicion != 0 || lived.Attempts != 0 {
			t.Errorf("the lease had %+v, and is replaced by %+v, due at %v", crashed, lived, last.Due)
		}
	})
}

func TestASuccessCountsAlthoughItsLeaseHasRunOut(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		w := newWorld(scenario{timers: true, tracked: true, facts: policy.Job{Deliveries: 1}})
		w.do(t, "it gets a slot", "it fills the window", "lease is done", "ack is done", "a whole lease passes", "it returns")
		w.do(t, "lease is done", "status is done", "tombstone is done")
		if w.end != status.Succeeded || w.leased() {
			t.Errorf("the status is %q, and the lease is left: %t", w.end, w.leased())
		}
	})
}

func TestOnlyANewCheckpointClearsSuspicion(t *testing.T) {
	for checkpoint, want := range map[string]int{"": 1, "1": 5} {
		bubble.Test(t, func(t *testing.T) {
			w := newWorld(scenario{timers: true, checkpoints: 1, facts: policy.Job{Deliveries: 1, Suspicion: 4}})
			w.claim.Job.Checkpoint = checkpoint
			w.do(t, "it gets a slot", "lease is done", "ack is done", "it gets a slot", "it stores a checkpoint")
			job, _ := wire.ParseCopy(w.timerLog[len(w.timerLog)-1].Record)
			if turnEnded := w.left == 1; job.Suspicion != want || turnEnded != (checkpoint == "") {
				t.Errorf("from checkpoint %q, a crash would leave the suspicion %d; its turn has ended: %t", checkpoint, job.Suspicion, turnEnded)
			}
			w.manager.Close()
		})
	}
}
