package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/status"
)

func second(n int) moment { return moment(time.Duration(n) * time.Second) }

// ran is a run of job 0 from one second to the next. With end as started, its process died.
func ran(at int, attempt uint8, end eventType) []event {
	events := []event{{At: second(at), Type: started, Attempt: attempt, Process: int32(at)}}
	if end != started {
		events = append(events, event{At: second(at + 1), Type: end, Attempt: attempt, Process: int32(at)})
	}
	return events
}

func TestCheck(t *testing.T) {
	confirmed := []event{{At: second(1), Type: enqueued}}
	dueAt9 := []event{{At: second(1), Type: enqueued, Value: int64(second(9))}}
	snoozedTo9 := ran(2, 1, snoozed)
	snoozedTo9[1].Value = int64(second(9))
	crash := []event{{At: second(2), Type: started, Attempt: 1, Behaviour: crashing}}
	diedAtStep2 := append(ran(2, 1, started), event{At: second(3), Type: checkpointed, Value: 2, Attempt: 1, Process: 2})
	cancelledAt1 := []event{{At: second(1), Type: withdrawn}}
	doubleCutOff := []event{{At: second(3), Type: started, Attempt: 1, Process: 2, Run: 1}, {At: second(3), Type: cancelled, Attempt: 1, Process: 2, Run: 1}}
	resumedAt := func(step int64) []event {
		return slices.Insert(ran(4, 1, succeeded), 1, event{At: second(4), Type: restored, Value: step, Attempt: 1, Process: 4})
	}

	for name, c := range map[string]struct {
		events [][]event
		letter shareq.Reason
		rules  strictness
		want   error
	}{
		"success":                  {[][]event{confirmed, ran(2, 1, succeeded)}, "", undisturbed, nil},
		"retry":                    {[][]event{confirmed, ran(2, 1, failed), ran(4, 2, succeeded)}, "", undisturbed, nil},
		"unconfirmed":              {[][]event{ran(2, 1, started)}, "", atLeastOnce, nil},
		"never started":            {[][]event{confirmed}, "", atLeastOnce, errLost},
		"never ended":              {[][]event{confirmed, ran(2, 1, started)}, "", atLeastOnce, errLost},
		"no letter":                {[][]event{confirmed, ran(2, 1, refused)}, "", atLeastOnce, errLost},
		"permanent":                {[][]event{confirmed, ran(2, 1, refused)}, shareq.ReasonPermanent, undisturbed, nil},
		"not permanent":            {[][]event{confirmed, ran(2, 1, failed)}, shareq.ReasonPermanent, atLeastOnce, errFalseLetter},
		"exhausted":                {[][]event{confirmed, ran(2, maxAttempts, failed)}, shareq.ReasonExhausted, atLeastOnce, nil},
		"attempts left":            {[][]event{confirmed, ran(2, 1, failed)}, shareq.ReasonExhausted, atLeastOnce, errFalseLetter},
		"last attempt cancelled":   {[][]event{confirmed, ran(2, maxAttempts, cancelled)}, shareq.ReasonExhausted, atLeastOnce, errFalseLetter},
		"crashed":                  {[][]event{confirmed, crash}, shareq.ReasonCrashed, atLeastOnce, nil},
		"neighbour of a crash":     {[][]event{confirmed, ran(2, 1, started)}, shareq.ReasonCrashed, atLeastOnce, errFalseLetter},
		"another reason":           {[][]event{confirmed}, shareq.ReasonDeliveryLimit, atLeastOnce, errFalseLetter},
		"out of deliveries":        {[][]event{confirmed}, shareq.ReasonDeliveryLimit, withoutTimers, nil},
		"lost without timers":      {[][]event{confirmed, ran(2, maxAttempts, started)}, "", withoutTimers, errLost},
		"too long a wait":          {[][]event{confirmed}, shareq.ReasonWaitTooLong, withoutTimers, errFalseLetter},
		"resumed":                  {[][]event{confirmed, diedAtStep2, resumedAt(2)}, "", atLeastOnce, nil},
		"its double is cut off":    {[][]event{confirmed, diedAtStep2, doubleCutOff, ran(2, 1, succeeded)[1:]}, "", atLeastOnce, nil},
		"resumed further back":     {[][]event{confirmed, diedAtStep2, resumedAt(1)}, "", atLeastOnce, errRestarted},
		"cancelled":                {[][]event{confirmed, cancelledAt1}, "", atLeastOnce, nil},
		"ran though cancelled":     {[][]event{confirmed, cancelledAt1, ran(10, 1, succeeded)}, "", atLeastOnce, errRanCancelled},
		"rolled back":              {[][]event{{{At: second(2), Type: started, Job: uint32(rolledBack) << familyShift}}}, "", atLeastOnce, errRolledBack},
		"on time":                  {[][]event{dueAt9, ran(9, 1, succeeded)}, "", undisturbed, nil},
		"early":                    {[][]event{ran(8, 1, succeeded), dueAt9}, "", atLeastOnce, errEarly},
		"short snooze":             {[][]event{confirmed, snoozedTo9, ran(8, 1, succeeded)}, "", graceful, errEarly},
		"twice under faults":       {[][]event{confirmed, ran(2, 1, succeeded), ran(4, 1, succeeded)}, "", atLeastOnce, nil},
		"twice in a deploy":        {[][]event{confirmed, ran(2, 1, succeeded), ran(4, 1, succeeded)}, "", graceful, errRanAgain},
		"cut off in a deploy":      {[][]event{confirmed, ran(2, 1, cancelled), ran(4, 1, succeeded)}, "", graceful, nil},
		"cut off without a fault":  {[][]event{confirmed, ran(2, 1, cancelled), ran(4, 1, succeeded)}, "", undisturbed, errCutOff},
		"a deploy cost an attempt": {[][]event{confirmed, ran(2, 1, cancelled), ran(4, 2, succeeded)}, "", graceful, errAttempt},
	} {
		var letters []letter
		if c.letter != "" {
			letters = []letter{{reason: c.letter}}
		}
		if err := check(slices.Concat(c.events...), letters, c.rules).err(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestResumptionNeedsFreshJobsEverywhere(t *testing.T) {
	r := newResumption(second(5), 1)
	succeed := func(enqueuedAt int, worker uint8, b behaviour) {
		job := uint32(enqueuedAt)
		r.observe([]event{{At: second(enqueuedAt), Type: enqueued, Job: job}, {At: second(20), Type: succeeded, Job: job, Worker: worker, Behaviour: b}})
	}
	for worker := range uint8(workers) {
		succeed(6, worker, quick)
	}
	if succeed(4, 0, delayed); r.complete() {
		t.Fatal("an old timer counted as a fresh one")
	}
	if succeed(7, 0, delayed); !r.complete() {
		t.Fatalf("not complete: %v", r)
	}
}

func TestGrowthIsNotFlat(t *testing.T) {
	for after, flat := range map[size]bool{{110, 11}: true, {130, 10}: false, {100, 13}: false, {}: false} {
		if err := checkFlat("test", size{100, 10}, after, 1.2); (err == nil) != flat {
			t.Errorf("%#v: %v", after, err)
		}
	}
}

func TestEveryKindIsSoonDealt(t *testing.T) {
	for _, overlap := range []bool{true, false} {
		d, missing := newDealer(1, nil, overlap), kindNames()
		for range len(kinds) {
			for _, k := range d.deal() {
				missing = slices.DeleteFunc(missing, func(name string) bool { return name == k.name })
			}
		}
		if len(missing) > 0 {
			t.Errorf("with overlap %t, never dealt: %v", overlap, missing)
		}
	}
}

func TestDefectsStillApply(t *testing.T) {
	for name, d := range defects {
		source, err := os.ReadFile(filepath.Join("..", "..", d.file))
		if err != nil {
			t.Fatal(err)
		}
		if changed, err := d.apply(string(source)); !strings.Contains(changed, "{\n"+d.statement+"\n") {
			t.Errorf("%s does not apply: %v", name, err)
		}
	}
}

func TestOnlyFetchesOfWholeBatchesAreSeen(t *testing.T) {
	var stream []byte
	for _, request := range []kmsg.Request{
		&kmsg.ShareFetchRequest{Version: 2, MaxRecords: 1000, ShareAcquireMode: 1},
		&kmsg.ShareFetchRequest{Version: 2, IsRenewAck: true},
		&kmsg.MetadataRequest{Version: 12},
		&kmsg.ShareFetchRequest{Version: 2, MaxRecords: 1000},
	} {
		stream = append(stream, kmsg.NewRequestFormatter(kmsg.FormatterClientID("worker")).AppendRequest(nil, request, 7)...)
	}
	for _, pieces := range []int{1, 7, len(stream)} {
		seen := 0
		w := requestWatcher{onBatchFetch: func() { seen++ }}
		for piece := range slices.Chunk(stream, pieces) {
			w.observe(piece)
		}
		if seen != 1 {
			t.Errorf("in pieces of %d bytes, %d were seen", pieces, seen)
		}
	}
}

func TestCheckSteering(t *testing.T) {
	done := outcome{status.Succeeded, true}
	paused := []event{{At: second(1), Type: enqueued}, {At: second(1), Type: tenantPaused}}
	for name, c := range map[string]struct {
		events []event
		says   outcome
		want   error
	}{
		"not heard yet": {ran(2, 1, succeeded), done, nil},
		"resumed":       {append([]event{{At: second(19), Type: tenantResumed}}, ran(20, 1, succeeded)...), done, nil},
		"ran paused":    {ran(20, 1, succeeded), done, errRanPaused},
		"still running": {ran(2, 1, succeeded), outcome{state: status.Running}, errFalseStatus},
		"not dead":      {ran(2, 1, succeeded), outcome{state: status.Dead}, errFalseStatus},
		"no result":     {ran(2, 1, succeeded), outcome{state: status.Succeeded}, errFalseStatus},
		"no duplicate":  {ran(2, 1, succeeded), outcome{state: status.Skipped}, errFalseStatus},
	} {
		events := slices.Concat(paused, c.events)
		found := check(events, nil, atLeastOnce)
		if found.checkSteering(events, map[uint32]outcome{0: c.says}); !errors.Is(found.err(), c.want) {
			t.Errorf("%s: got %v, want %v", name, found.err(), c.want)
		}
	}
}
