package checker

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/test/workload"
)

func second(n int) workload.Moment { return workload.Moment(time.Duration(n) * time.Second) }

// ran is a run of job 0 from one second to the next. With end as started, its process died.
func ran(at int, attempt uint8, end workload.EventType) []workload.Event {
	events := []workload.Event{{At: second(at), Type: workload.Started, Attempt: attempt, Process: int32(at)}}
	if end != workload.Started {
		events = append(events, workload.Event{At: second(at + 1), Type: end, Attempt: attempt, Process: int32(at)})
	}
	return events
}

func TestCheck(t *testing.T) {
	confirmed := []workload.Event{{At: second(1), Type: workload.Enqueued}}
	dueAt9 := []workload.Event{{At: second(1), Type: workload.Enqueued, Value: int64(second(9))}}
	snoozedTo9 := ran(2, 1, workload.Snoozed)
	snoozedTo9[1].Value = int64(second(9))
	crash := []workload.Event{{At: second(2), Type: workload.Started, Attempt: 1, Behaviour: workload.Crashing}}
	diedAtStep2 := append(ran(2, 1, workload.Started), workload.Event{At: second(3), Type: workload.Checkpointed, Value: 2, Attempt: 1, Process: 2})
	cancelledAt1 := []workload.Event{{At: second(1), Type: workload.Withdrawn}}
	doubleCutOff := []workload.Event{{At: second(3), Type: workload.Started, Attempt: 1, Process: 2, Run: 1}, {At: second(3), Type: workload.Cancelled, Attempt: 1, Process: 2, Run: 1}}
	resumedAt := func(step int64) []workload.Event {
		return slices.Insert(ran(4, 1, workload.Succeeded), 1, workload.Event{At: second(4), Type: workload.Restored, Value: step, Attempt: 1, Process: 4})
	}

	for name, c := range map[string]struct {
		events [][]workload.Event
		letter shareq.Reason
		rules  Strictness
		want   error
	}{
		"success":                  {[][]workload.Event{confirmed, ran(2, 1, workload.Succeeded)}, "", Undisturbed, nil},
		"retry":                    {[][]workload.Event{confirmed, ran(2, 1, workload.Failed), ran(4, 2, workload.Succeeded)}, "", Undisturbed, nil},
		"unconfirmed":              {[][]workload.Event{ran(2, 1, workload.Started)}, "", AtLeastOnce, nil},
		"never started":            {[][]workload.Event{confirmed}, "", AtLeastOnce, ErrLost},
		"never ended":              {[][]workload.Event{confirmed, ran(2, 1, workload.Started)}, "", AtLeastOnce, ErrLost},
		"no letter":                {[][]workload.Event{confirmed, ran(2, 1, workload.Refused)}, "", AtLeastOnce, ErrLost},
		"permanent":                {[][]workload.Event{confirmed, ran(2, 1, workload.Refused)}, shareq.ReasonPermanent, Undisturbed, nil},
		"not permanent":            {[][]workload.Event{confirmed, ran(2, 1, workload.Failed)}, shareq.ReasonPermanent, AtLeastOnce, ErrFalseLetter},
		"exhausted":                {[][]workload.Event{confirmed, ran(2, workload.MaxAttempts, workload.Failed)}, shareq.ReasonExhausted, AtLeastOnce, nil},
		"attempts left":            {[][]workload.Event{confirmed, ran(2, 1, workload.Failed)}, shareq.ReasonExhausted, AtLeastOnce, ErrFalseLetter},
		"last attempt cancelled":   {[][]workload.Event{confirmed, ran(2, workload.MaxAttempts, workload.Cancelled)}, shareq.ReasonExhausted, AtLeastOnce, ErrFalseLetter},
		"crashed":                  {[][]workload.Event{confirmed, crash}, shareq.ReasonCrashed, AtLeastOnce, nil},
		"neighbour of a crash":     {[][]workload.Event{confirmed, ran(2, 1, workload.Started)}, shareq.ReasonCrashed, AtLeastOnce, ErrFalseLetter},
		"another reason":           {[][]workload.Event{confirmed}, shareq.ReasonDeliveryLimit, AtLeastOnce, ErrFalseLetter},
		"out of deliveries":        {[][]workload.Event{confirmed}, shareq.ReasonDeliveryLimit, WithoutTimers, nil},
		"lost without timers":      {[][]workload.Event{confirmed, ran(2, workload.MaxAttempts, workload.Started)}, "", WithoutTimers, ErrLost},
		"too long a wait":          {[][]workload.Event{confirmed}, shareq.ReasonWaitTooLong, WithoutTimers, ErrFalseLetter},
		"resumed":                  {[][]workload.Event{confirmed, diedAtStep2, resumedAt(2)}, "", AtLeastOnce, nil},
		"its double is cut off":    {[][]workload.Event{confirmed, diedAtStep2, doubleCutOff, ran(2, 1, workload.Succeeded)[1:]}, "", AtLeastOnce, nil},
		"resumed further back":     {[][]workload.Event{confirmed, diedAtStep2, resumedAt(1)}, "", AtLeastOnce, ErrRestarted},
		"cancelled":                {[][]workload.Event{confirmed, cancelledAt1}, "", AtLeastOnce, nil},
		"ran though cancelled":     {[][]workload.Event{confirmed, cancelledAt1, ran(10, 1, workload.Succeeded)}, "", AtLeastOnce, ErrRanCancelled},
		"rolled back":              {[][]workload.Event{{{At: second(2), Type: workload.Started, Job: uint32(workload.RolledBack) << workload.FamilyShift}}}, "", AtLeastOnce, ErrRolledBack},
		"on time":                  {[][]workload.Event{dueAt9, ran(9, 1, workload.Succeeded)}, "", Undisturbed, nil},
		"early":                    {[][]workload.Event{ran(8, 1, workload.Succeeded), dueAt9}, "", AtLeastOnce, ErrEarly},
		"short snooze":             {[][]workload.Event{confirmed, snoozedTo9, ran(8, 1, workload.Succeeded)}, "", Graceful, ErrEarly},
		"twice under faults":       {[][]workload.Event{confirmed, ran(2, 1, workload.Succeeded), ran(4, 1, workload.Succeeded)}, "", AtLeastOnce, nil},
		"twice in a deploy":        {[][]workload.Event{confirmed, ran(2, 1, workload.Succeeded), ran(4, 1, workload.Succeeded)}, "", Graceful, ErrRanAgain},
		"cut off in a deploy":      {[][]workload.Event{confirmed, ran(2, 1, workload.Cancelled), ran(4, 1, workload.Succeeded)}, "", Graceful, nil},
		"cut off without a fault":  {[][]workload.Event{confirmed, ran(2, 1, workload.Cancelled), ran(4, 1, workload.Succeeded)}, "", Undisturbed, ErrCutOff},
		"a deploy cost an attempt": {[][]workload.Event{confirmed, ran(2, 1, workload.Cancelled), ran(4, 2, workload.Succeeded)}, "", Graceful, ErrAttempt},
	} {
		var letters []Letter
		if c.letter != "" {
			letters = []Letter{{Reason: c.letter}}
		}
		if err := Check(slices.Concat(c.events...), letters, c.rules).Err(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestCheckSteering(t *testing.T) {
	done := Outcome{state: status.Succeeded, hasResult: true}
	paused := []workload.Event{{At: second(1), Type: workload.Enqueued}, {At: second(1), Type: workload.TenantPaused}}
	for name, c := range map[string]struct {
		events []workload.Event
		says   Outcome
		want   error
	}{
		"not heard yet": {ran(2, 1, workload.Succeeded), done, nil},
		"resumed":       {append([]workload.Event{{At: second(19), Type: workload.TenantResumed}}, ran(20, 1, workload.Succeeded)...), done, nil},
		"ran paused":    {ran(20, 1, workload.Succeeded), done, ErrRanPaused},
		"still running": {ran(2, 1, workload.Succeeded), Outcome{state: status.Running}, ErrFalseStatus},
		"not dead":      {ran(2, 1, workload.Succeeded), Outcome{state: status.Dead}, ErrFalseStatus},
		"no result":     {ran(2, 1, workload.Succeeded), Outcome{state: status.Succeeded}, ErrFalseStatus},
		"no duplicate":  {ran(2, 1, workload.Succeeded), Outcome{state: status.Skipped}, ErrFalseStatus},
	} {
		events := slices.Concat(paused, c.events)
		found := Check(events, nil, AtLeastOnce)
		if found.CheckSteering(events, map[uint32]Outcome{0: c.says}); !errors.Is(found.Err(), c.want) {
			t.Errorf("%s: got %v, want %v", name, found.Err(), c.want)
		}
	}
}

// The job costs 2 of a rate of 3, and its two runs are 20 ms apart.
func TestARateMayBeExceededOnlyByARepeat(t *testing.T) {
	job := uint32(workload.Ruled) << workload.FamilyShift
	for !workload.IsLimited(job) || workload.CostOf(job) != 2 {
		job++
	}
	for name, c := range map[string]struct {
		backoff    time.Duration
		rules      Strictness
		wasDoubled func(uint32) bool
		exceeds    bool
	}{
		"its failure was lost":     {backoff: time.Second, rules: AtLeastOnce},
		"an ordinary retry":        {backoff: 10 * time.Millisecond, rules: AtLeastOnce, exceeds: true},
		"there was no fault":       {backoff: time.Second, rules: Graceful, exceeds: true},
		"no fault has met the job": {backoff: time.Second, rules: AtLeastOnce, wasDoubled: func(uint32) bool { return false }, exceeds: true},
	} {
		first, again := second(1), second(1).Add(20*time.Millisecond)
		found := Check([]workload.Event{
			{Job: job, At: first, Type: workload.Started, Attempt: 1, Process: 1},
			{Job: job, At: first, Type: workload.Failed, Attempt: 1, Process: 1, Value: int64(first.Add(c.backoff))},
			{Job: job, At: again, Type: workload.Started, Attempt: 2, Process: 2},
			{Job: job, At: again, Type: workload.Succeeded, Attempt: 2, Process: 2},
		}, nil, c.rules)
		found.HasCosts, found.WasDoubled = true, c.wasDoubled
		if found.CheckGates(); errors.Is(found.Err(), ErrOverRate) != c.exceeds {
			t.Errorf("%s: got %v", name, found.Err())
		}
	}
}
