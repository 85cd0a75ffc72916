package policy

import (
	"errors"
	"iter"
	"math/bits"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

const (
	window = 2000
	term   = time.Minute
)

// situations yields every combination of what the policy looks at in a job.
func situations() iter.Seq2[*Policy, Job] {
	times := []time.Time{{}, noon.Add(-time.Second), noon, noon.Add(time.Second), noon.Add(time.Minute), noon.Add(time.Hour), noon.AddDate(7000, 0, 0)}
	suspicions := [][2]int{{0, 0}, {1, 0}, {suspect, 0}, {halving, 0}, {halving, 1}, {halving, 2}, {halving, 100}, {alone, 0}, {crashed, 0}}
	flaws := []Job{{}, {Leased: true}, {Verdict: "permanent"}, {Malformed: errors.New("bad")}, {Malformed: errors.New("bad"), Unreadable: true}, {Malformed: errors.New("new"), Newer: true}}
	return func(yield func(*Policy, Job) bool) {
		for _, limit := range []int{2, 3, 5} {
			for _, timers := range []bool{true, false} {
				p := &Policy{Timers: timers, DeliveryLimit: limit, Window: window, Lease: term}
				for i := range len(flaws) * limit * len(suspicions) * 4 * len(times) * len(times) {
					digit := func(base int) (d int) {
						d, i = i%base, i/base
						return d
					}
					job := flaws[digit(len(flaws))]
					suspicion := suspicions[digit(len(suspicions))]
					job.Deliveries, job.MaxAttempts, job.Attempts = 1+digit(limit), 3, digit(4)
					job.Suspicion, job.SuspectLimit = suspicion[0], suspicion[1]
					job.Due, job.Deadline = times[digit(len(times))], times[digit(len(times))]
					isCopy := job.Suspicion+job.Attempts > 0 || job.Verdict != "" || job.Newer
					if (timers || (!isCopy && !job.Leased)) && !yield(p, job) {
						return
					}
				}
			}
		}
	}
}

// rules is what must never be true of a decision.
type rules []struct {
	name   string
	broken bool
}

func (r rules) check(t *testing.T, p *Policy, job Job, e Event, d Decision) {
	always := rules{
		{"no topics without timers", !p.Timers && d.is(SetTimer, Requeue, TakeLease, AwaitTurn) && e.Kind != LeaseDue},
		{"accept is for success", d.is(Accept) != (e.Kind == Returned && e.Result.Outcome == shareq.Succeeded)},
		{"a letter has a reason", d.is(DeadLetter) && d.Reason == ""},
		{"no copy of what cannot be read", job.Unreadable && d.is(SetTimer, Requeue, TakeLease)},
		{"a lock that is gone is not held or released", job.Leased && d.is(Hold, HoldThenRelease, Release, LetExpire, TakeLease)},
		{"a last delivery is not given back", p.Last(job.Deliveries) && d.is(Run, Hold, HoldThenRelease, Release, LetExpire)},
	}
	for _, list := range []rules{always, r} {
		for _, rule := range list {
			if rule.broken {
				t.Fatalf("%s:\n%+v\n%+v\n%+v\n%+v", rule.name, p, job, e, d)
			}
		}
	}
}

func (d Decision) is(actions ...Action) bool { return slices.Contains(actions, d.Action) }

// keepsUnstarted is keeps for a job that has not started. Its earlier deliveries cannot have run
// it if it is not due or lacks a permit, and then they must not count.
func (d Decision) keepsUnstarted(job Job) bool {
	undue := job.Due.After(noon)
	if !undue && !job.NeedsLifePermit && !job.NeedsRunPermit {
		return d.keeps(job)
	}
	if d.Attempts != min(job.Attempts, job.MaxAttempts-1) {
		return false
	}
	if undue && !job.NeedsLifePermit {
		return d.Suspicion == job.Suspicion
	}
	d.Attempts = job.Attempt() - 1
	return d.keeps(job) // its key function may have run
}

// withoutCosts leaves out what keepsUnstarted checks.
func (d Decision) withoutCosts() Decision {
	d.Attempts, d.Suspicion = 0, 0
	return d
}

// keeps reports whether the job that a decision writes has lost neither an attempt nor its suspicion.
func (d Decision) keeps(job Job) bool {
	return d.Attempts+1 == job.Attempt() && d.SuspectLimit == job.SuspectLimit &&
		d.Suspicion >= max(job.Suspicion, min(job.Suspicion+job.Deliveries-1, suspect)) && d.Suspicion <= max(job.Suspicion, suspect)
}

func starts(p *Policy, job Job) bool { return p.Step(&job, Event{Kind: CanStart, Now: noon}).is(Run) }

func TestAJobThatHasNotStarted(t *testing.T) {
	for p, job := range situations() {
		for _, kind := range []EventKind{CanStart, NotStarted} {
			e := Event{Kind: kind, Now: noon}
			d := p.Step(&job, e)
			expired := !job.Deadline.IsZero() && !noon.Before(job.Deadline)
			sound := job.Malformed == nil && job.Verdict == "" && job.Suspicion < crashed
			fit := sound && !expired && !job.Due.After(noon) && !p.Late(job.Deliveries)
			rules{
				{"it runs if and only if it is fit to", d.is(Run, AwaitTurn) != (fit && kind == CanStart)},
				{"a suspect runs only under a lease", d.is(Run) && job.Suspicion >= suspect && !job.Leased},
				{"only a suspect waits for a turn", d.is(AwaitTurn) && (job.Suspicion < suspect || job.Leased)},
				{"no result without a run", d.is(Continue, Forget, HoldThenRelease) || d.Reason == shareq.ReasonExhausted},
				{"no lock is held for a wait", p.Timers && d.is(Hold, Release)},
				{"a wait ends when due", !job.Newer && d.is(SetTimer, Hold) && !d.Due.Equal(job.Due) && !d.Due.Equal(job.Deadline)},
				{"it costs nothing", d.is(SetTimer, Requeue) && !d.keepsUnstarted(job)},
				{"a late copy that is due is a suspect", job.Deliveries >= 3 && !job.Due.After(noon) && d.is(SetTimer, Requeue) && d.Suspicion < suspect},
				{"only a lone crash convicts", d.Reason == shareq.ReasonCrashed && job.Suspicion <= alone},
				{"a lapsed lease proves no death", d.Reason == shareq.ReasonCrashed && !strings.Contains(d.Message, "died or lost touch with Kafka")},
				{"a newer record waits", job.Newer && (!d.is(SetTimer) || !d.Due.After(noon) || d.Reason != "")},
				{"a verdict stands", job.Verdict != "" && string(d.Reason) != job.Verdict},
			}.check(t, p, job, e, d)
		}
	}
}

func TestOrdersChangeOnlyWhatTheyMust(t *testing.T) {
	for p, job := range situations() {
		if !p.Timers {
			continue
		}
		for _, kind := range []EventKind{CanStart, NotStarted} {
			plain := p.Step(&job, Event{Kind: kind, Now: noon})
			e := Event{Kind: kind, Now: noon, Paused: true}
			d := p.Step(&job, e)
			rules{
				{"a paused job waits if it would have gone on", d.Parked != plain.is(Run, AwaitTurn, Requeue)},
				{"a pause changes nothing else", !d.Parked && d != plain},
				{"a pause costs nothing", d.Parked && (!d.is(SetTimer) || !d.keeps(job) || !d.Due.Equal(job.Due))},
			}.check(t, p, job, e, d)
			e.Cancelled = true
			d = p.Step(&job, e)
			rules{{"a cancelled job ends, unless it is dead or newer", d.is(Cancel) == (job.Verdict != "" || job.Newer)}}.check(t, p, job, e, d)
		}
		if !starts(p, job) {
			continue
		}
		for e := range returns {
			e.Cancelled = true
			d, lost := p.Step(&job, e), errors.Is(e.Result.Interrupted, shareq.ErrLockLost)
			rules{{"a cancelled run has no sequel", d.is(Cancel) == (e.Result.Outcome == shareq.Succeeded || lost)}}.check(t, p, job, e, d)
		}
	}
}

func TestGatesChangeOnlyWhatTheyMust(t *testing.T) {
	for p, job := range situations() {
		if !p.Timers {
			continue
		}
		for _, paused := range []bool{false, true} {
			e := Event{Kind: CanStart, Now: noon, Paused: paused}
			plain, forLife, forRun := p.Step(&job, e), job, job
			forLife.NeedsLifePermit, forRun.NeedsRunPermit = true, true
			guarded := !p.Late(job.Deliveries) && (job.Suspicion < suspect || job.Leased)
			d := p.Step(&forLife, e)
			goesOn := !job.Newer && !plain.is(DeadLetter)
			secondTry := goesOn && !guarded && job.Suspicion == 0
			rules{
				{"a gate for life comes before any wait", d.is(EnterGate) != (guarded && goesOn)},
				{"a late job stays in a backlog, once, to come to its gate", secondTry && (!d.is(Requeue) || d.Suspicion != 1)},
				{"a second try costs nothing", secondTry && (d.Attempts != min(job.Attempts, job.MaxAttempts-1) || !d.Due.Equal(job.Due))},
				{"a gate changes nothing else", !d.is(EnterGate) && !secondTry && d.withoutCosts() != plain.withoutCosts()},
				{"no job runs without its permit", d.is(Run)},
				{"a gate costs nothing", d.is(EnterGate) && (!d.keepsUnstarted(forLife) || !d.Due.Equal(job.Due))},
			}.check(t, p, forLife, e, d)
			d = p.Step(&forRun, e)
			rules{
				{"a gate for a run comes just before it", d.is(EnterGate) != plain.is(Run)},
				{"a gate changes nothing else", !d.is(EnterGate) && d.withoutCosts() != plain.withoutCosts()},
				{"a gate costs nothing", d.is(EnterGate) && !d.keepsUnstarted(forRun)},
			}.check(t, p, forRun, e, d)
		}
		if job.HasPermits = true; !starts(p, job) {
			continue
		}
		for e := range returns {
			d := p.Step(&job, e)
			rules{{"a job with permits keeps no lock", d.is(Hold, HoldThenRelease, Release)}}.check(t, p, job, e, d)
		}
	}
}

// returns yields each way in which a run can end.
func returns(yield func(Event) bool) {
	for _, outcome := range []shareq.Outcome{shareq.Succeeded, shareq.Failed, shareq.Snoozed, shareq.Rejected} {
		for _, cause := range []error{nil, shareq.ErrShutdown, shareq.ErrLockLost} {
			for _, pause := range []time.Duration{1, time.Minute, 1<<63 - 1} {
				for _, mayHold := range []bool{true, false} {
					if !yield(Event{Kind: Returned, Now: noon, MayHold: mayHold, Result: Result{Outcome: outcome, Interrupted: cause, Wait: pause}}) {
						return
					}
				}
			}
		}
	}
}

func TestAJobThatHasRun(t *testing.T) {
	for p, job := range situations() {
		if !starts(p, job) {
			continue
		}
		for e := range returns {
			d, res := p.Step(&job, e), e.Result
			counts := res.Interrupted == nil
			failed, waits := counts && res.Outcome == shareq.Failed, d.is(SetTimer, Hold, HoldThenRelease)
			longestHold := MaxHold
			if p.Timers {
				longestHold = quickRetry
			}
			rules{
				{"a run has a result", d.is(Continue, Run, AwaitTurn, TakeLease)},
				{"only a lost job is forgotten", d.is(Forget) != (res.Outcome != shareq.Succeeded && errors.Is(res.Interrupted, shareq.ErrLockLost))},
				{"an interruption is no failure", !counts && d.is(DeadLetter)},
				{"only the last failure exhausts", (d.Reason == shareq.ReasonExhausted) != (failed && job.Attempt() == job.MaxAttempts)},
				{"a failure costs an attempt, and clears the suspicion", failed && waits && (d.Attempts != job.Attempt() || d.Suspicion != 0)},
				{"nothing else does either", !failed && (waits || d.is(Requeue)) && !d.keeps(job)},
				{"a wait is kept", counts && waits && d.Due.Before(noon.Add(res.Wait)) && !d.Due.Equal(job.Deadline)},
				{"a retry does not become a suspect", p.Timers && d.is(HoldThenRelease) && p.Late(job.Deliveries+1)},
				{"no long wait holds a lock", d.is(Hold, HoldThenRelease) && d.Due.Sub(noon) > longestHold},
				{"nothing is held without memory", p.Timers && !e.MayHold && d.is(Hold, HoldThenRelease)},
			}.check(t, p, job, e, d)
			checkWhatCanFollow(t, p, job, d)
		}
	}
}

// checkWhatCanFollow tries each event that can come while a decision is carried out.
func checkWhatCanFollow(t *testing.T, p *Policy, job Job, pending Decision) {
	var events []Event
	switch pending.Action {
	case Hold, HoldThenRelease:
		events = []Event{{Kind: StillHeld}, {Kind: StillHeld, Behind: window / 2}, {Kind: HoldCut}}
	case SetTimer, Requeue:
		events = []Event{{Kind: TooLarge, Err: errors.New("too large")}}
	case DeadLetter:
		events = []Event{{Kind: LetterStuck}, {Kind: HookFailed}}
		if p.Timers && !job.Unreadable {
			events = append(events, Event{Kind: LeaseDue})
		}
	}
	for _, e := range events {
		e.Now, e.Pending = noon, &pending
		d := p.Step(&job, e)
		rules{
			{"the job stays as it was decided", !d.is(Continue) && (d.Attempts != pending.Attempts || d.Suspicion != pending.Suspicion)},
			{"a hold becomes a timer for the same time", d.is(SetTimer) && pending.is(Hold, HoldThenRelease) && !d.Due.Equal(pending.Due)},
			{"a hold never fills the window", e.Kind == StillHeld && d.is(SetTimer) != (p.Timers && e.Behind >= window/2)},
			{"a hold ends with the worker", e.Kind == HoldCut && !d.is(SetTimer, Release, LetExpire)},
			{"a long hold costs a deploy no delivery at once", e.Kind == HoldCut && d.is(Release) && pending.Due.Sub(noon) > releaseWithin},
			{"what does not fit is a letter", e.Kind == TooLarge && !d.is(DeadLetter)},
			{"a failed hook waits as a timer if it can", e.Kind == HookFailed && d.is(SetTimer) != (p.Timers && !job.Unreadable)},
			{"a letter stays one", pending.is(DeadLetter) && !d.is(Continue) && (d.Reason != pending.Reason || !d.Due.After(noon))},
		}.check(t, p, job, e, d)
	}
}

func TestALetterThatIsDecidedBeforeARun(t *testing.T) {
	for p, job := range situations() {
		if !job.Leased {
			checkWhatCanFollow(t, p, job, p.Step(&job, Event{Kind: CanStart, Now: noon}))
		}
	}
}

func TestAJobThatIsRunning(t *testing.T) {
	for p, job := range situations() {
		if !starts(p, job) {
			continue
		}
		for _, age := range []time.Duration{0, minLeaseAge, term} {
			for _, behind := range []int64{0, window/2 - 1, window / 2} {
				e := Event{Kind: StillBusy, Now: noon, Age: age, Behind: behind}
				d, slow := p.Step(&job, e), age == term || (age > 0 && behind == window/2)
				rules{
					{"a slow job takes one lease", d.is(TakeLease) != (slow && p.Timers && !job.Leased)},
					{"and goes on", !d.is(TakeLease, Continue)},
				}.check(t, p, job, e, d)
			}
		}
		e := Event{Kind: Outlived, Now: noon}
		d := p.Step(&job, e)
		rules{{"a job that outlives its worker comes back later, unblamed", p.Timers && (!d.is(SetTimer) || !d.keeps(job) || !d.Due.After(noon.Add(drainTime)))}}.check(t, p, job, e, d)

		for _, suspects := range []int{0, 1, 9, 200} {
			e := Event{Kind: LeaseDue, Now: noon, Suspects: suspects}
			d := p.Step(&job, e)
			next := Job{Suspicion: d.Suspicion, SuspectLimit: d.SuspectLimit}
			rules{
				{"a lease fires after its term", !d.is(SetTimer) || !d.Running || !d.Due.After(noon.Add(term))},
				{"a lapse costs no attempt", d.Attempts+1 != job.Attempt()},
				{"a lapse counts", d.Suspicion <= job.Suspicion && next.MostSuspects() > job.MostSuspects()/2},
				{"a crowd is halved, not scattered", next.MostSuspects() < min(job.MostSuspects(), suspects)/2},
				{"only a sole suspect comes to run alone", next.RunsAlone() && job.MostSuspects() > 1},
				{"only a lone crash convicts", d.Suspicion >= crashed && !job.RunsAlone()},
			}.check(t, p, job, e, d)
		}
	}
}

func TestASuspectWithoutATurnComesBackUnchanged(t *testing.T) {
	for p, job := range situations() {
		if !p.Step(&job, Event{Kind: CanStart, Now: noon}).is(AwaitTurn) {
			continue
		}
		for _, jitter := range []float64{0, 1} {
			e := Event{Kind: NoTurn, Now: noon, Jitter: jitter}
			d := p.Step(&job, e)
			rules{{"it comes back", !d.is(SetTimer) || !d.keeps(job) || !d.Due.After(noon) || d.Due.After(noon.Add(2*term))}}.check(t, p, job, e, d)
		}
	}
}

// mostCrashes returns how often a job can kill its process, whatever is done between the
// crashes that costs it no attempt. It fails if there is no bound.
func mostCrashes(t *testing.T, p *Policy, job Job, suspects int, known map[Job]int) int {
	const searching = -1
	if most, ok := known[job]; ok {
		if most == searching {
			t.Fatalf("crashes lead back to %+v", job)
		}
		return most
	}
	known[job] = searching
	most := 0
	follow := func(d Decision, crashes int) {
		next := Job{Suspicion: d.Suspicion, SuspectLimit: d.SuspectLimit, Deliveries: 1, MaxAttempts: job.MaxAttempts}
		if next != job || crashes > 0 {
			most = max(most, crashes+mostCrashes(t, p, next, suspects, known))
		}
	}
	switch d := p.Step(&job, Event{Kind: CanStart, Now: noon}); d.Action {
	case Requeue:
		follow(d, 0)
	case Run, AwaitTurn:
		if d.is(Run) {
			redelivered := job
			redelivered.Deliveries++
			most = 1 + mostCrashes(t, p, redelivered, suspects, known)
		}
		follow(p.Step(&job, Event{Kind: LeaseDue, Now: noon, Suspects: suspects}), 1)
		follow(p.Step(&job, Event{Kind: NotStarted, Now: noon}), 0)
		follow(p.Step(&job, Event{Kind: Returned, Now: noon, Result: Result{Outcome: shareq.Snoozed, Wait: time.Second}}), 0)
	}
	known[job] = most
	return most
}

func TestAJobKillsABoundedNumberOfProcesses(t *testing.T) {
	p := &Policy{Timers: true, DeliveryLimit: 5, Window: window, Lease: term}
	for _, suspects := range []int{1, 8, 16, 200, 100_000} {
		doublings := max(bits.Len(uint(suspects))-bits.Len(leastSuspects), 0)
		// One more than usual if a copy is written between the first two crashes.
		if got, want := mostCrashes(t, p, Job{Deliveries: 1, MaxAttempts: 20}, suspects, map[Job]int{}), 8+doublings; got != want {
			t.Errorf("among %d suspects it can kill %d, want %d", suspects, got, want)
		}
	}
}

func TestAJobThatCrashesOnlyAfterItsTimeAloneIsALetterInTheEnd(t *testing.T) {
	p := &Policy{Timers: true, DeliveryLimit: 5, Window: window, Lease: term}
	job, crashes := Job{Deliveries: 1, MaxAttempts: 20, Suspicion: alone}, 0
	for ; p.Step(&job, Event{Kind: CanStart, Now: noon}).is(AwaitTurn) && crashes < 100; crashes++ {
		d := p.Step(&job, Event{Kind: LeaseDue, Now: noon, Age: 2 * term, Suspects: 1})
		job.Suspicion, job.SuspectLimit = d.Suspicion, d.SuspectLimit
	}
	if d := p.Step(&job, Event{Kind: CanStart, Now: noon}); crashes != 5 || !d.is(DeadLetter) || d.Reason != shareq.ReasonCrashed {
		t.Errorf("after %d crashes it gets %+v, want a letter after 5", crashes, d)
	}
}

func TestAJobFromAGateIsCopiedAtItsFirstRedelivery(t *testing.T) {
	p := Policy{Timers: true, DeliveryLimit: 5}
	for deliveries, want := range map[int]Action{1: Run, 2: Requeue} {
		job := Job{HasPermits: true, Deliveries: deliveries, MaxAttempts: 5}
		if d := p.Step(&job, Event{Kind: CanStart, Now: noon}); d.Action != want {
			t.Errorf("delivery %d: %+v", deliveries, d)
		}
	}
}
