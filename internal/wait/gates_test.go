package wait

import (
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestGatesTakeTurns(t *testing.T) {
	s, wide := newStory(t, Gates), twoAtOnce
	wide.Limit = 1000
	for number := range int64(1000) {
		s.enter(wide, "flood", number)
	}
	s.enter(wide, "another", -1)
	s.room = 3
	s.want("0", "-1", "1")
	s.wantCounts(Counts{Due: 998, Holding: 3})
}

func TestVerdictsNeedNoRoom(t *testing.T) {
	s := newStory(t, Gates)
	s.room = 1
	s.enter(unique, "", 0)
	s.enter(unique, "other", 1)
	s.enter(unique, "", 2)
	s.want("0", "2 duplicate")
}

func TestAJobWhoseTurnHasComeIsDueWithoutAnOwner(t *testing.T) {
	s := newStory(t, Gates)
	for number := range int64(5) {
		s.enter(twoAWhile, "", number)
	}
	s.enter(debounce, "", 5)
	s.want("0", "1")
	s.succeed("0")
	s.succeed("1")
	s.cfg.Observes = true
	s.takeOver()
	s.wantCounts(Counts{Waiting: 4})
	s.pass(debounce.Period)
	s.wantCounts(Counts{Waiting: 3, Due: 1})
	s.pass(twoAWhile.Period)
	s.wantCounts(Counts{Waiting: 1, Due: 3})
}

func TestWhoseNumbersApply(t *testing.T) {
	own := twoAtOnce
	own.Limit = 1
	for name, test := range map[string]struct {
		rules Rules
		sends int
	}{
		"an owner that knows the rule":      {NewRules(rule.Table{"other": {{Rule: own}}, "kind": nil}), 1},
		"one that does not know the task":   {NewRules(rule.Table{"other": nil}), 2},
		"one that has it without that rule": {NewRules(rule.Table{"kind": nil}), 5},
	} {
		s := newStory(t, Gates)
		for number := range int64(5) {
			s.enter(twoAtOnce, "", number)
		}
		s.cfg.Rules = test.rules
		s.restore()
		if sends := len(s.settle()); sends != test.sends {
			t.Errorf("%s sends %d jobs, want %d", name, sends, test.sends)
		}
	}
}

func TestAnEndStaysUntilTheGroupsHavePassedIt(t *testing.T) {
	s := newStory(t, Gates)
	s.enter(unique, "", 0)
	s.want("0")
	s.succeed("0")
	s.pass(365 * 24 * time.Hour)
	s.want()
	if len(s.gates.byID) > 0 || s.gates.idle.count != 1 {
		t.Errorf("%d gates are kept whole, and %d as idle", len(s.gates.byID), s.gates.idle.count)
	}
	s.enter(unique, "", 1)
	s.NotePassed(noon.Add(unique.Period))
	s.want("1 duplicate")
	if s.takeOver(); len(s.gates.byID)+s.gates.idle.count > 0 || s.Next(true) != Never {
		t.Error("the gate is left")
	}
}

func TestANewerJobReplacesOneThatWaitsForItsTime(t *testing.T) {
	s := newStory(t, Gates)
	s.write(Entry{Rule: debounce, Job: numberedJob(0), At: noon.Add(time.Hour)})
	s.want()
	s.enter(debounce, "", 1)
	s.want("0 replaced")
	for number := range int64(9) { // and the longest wait counts from the newer one
		s.pass(debounce.Period / 2)
		s.enter(debounce, "", 2+number)
		s.settle()
	}
	s.pass(debounce.Period / 2)
	s.want("10", "1 replaced")
}

func TestASkipSaysWhetherALinkWasSentTwice(t *testing.T) {
	for offset, isDoubled := range []bool{true, false} {
		s, link, again := newStory(t, Gates), numberedJob(0), numberedJob(0)
		link.ReadyAt, again.ReadyAt, again.Birth.Offset = s.now, s.now.Add(time.Second), int64(offset)
		s.write(Entry{Rule: unique, Job: link})
		s.write(Entry{Rule: unique, Job: again})
		s.want("0", "0 duplicate")
		if s.sent["0"].Doubled != isDoubled {
			t.Errorf("a link of the chain at offset %d is skipped as doubled: %t", offset, !isDoubled)
		}
	}
}

func TestASkipSaysWhetherTheOtherJobHasItsID(t *testing.T) {
	s, again := newStory(t, Gates), numberedJob(0)
	again.Birth.Offset = 1
	s.enter(unique, "", 0)
	s.write(Entry{Rule: unique, Job: again})
	s.enter(unique, "", 2)
	s.want("0", "0 duplicate", "2 duplicate")
	if !s.sent["0"].SameJob || s.sent["2"].SameJob {
		t.Errorf("the same id: %t; another: %t", s.sent["0"].SameJob, s.sent["2"].SameJob)
	}
}

func TestTheCursorPassesNoRecordThatLacksAnEntry(t *testing.T) {
	s, source := newStory(t, Gates), wire.SourceOf("mail", "", 0)
	move := func(key string, number, after int64) {
		s.write(Entry{Rule: rule.Order(), Key: key, Job: numberedJob(number), After: &after})
	}
	s.feed(Cursor{Source: source, Next: 5}.Record())
	move("a", 6, 5) // 5 is a transaction's marker
	move("b", 8, 8) // the write of 7 has failed
	if s.restore(); s.Cursors()[source].Next != 7 {
		t.Errorf("the cursors are %v", s.Cursors())
	}
	move("a", 6, 5)  // by an owner that was frozen
	s.want("8", "6") // the first waits for its cursor
	s.wantCounts(Counts{Holding: 2})
}

func TestAFrozenOwnersCursorRepeatsNoJob(t *testing.T) {
	s, source := newStory(t, Gates), wire.SourceOf("mail", "", 0)
	moveFirst := func() {
		s.feed(Cursor{Source: source}.Record())
		s.write(Entry{Rule: rule.Order(), Key: "a", Job: numberedJob(0), After: new(int64(0))})
	}
	moveFirst()
	s.want("0")
	s.succeed("0")
	moveFirst()
	s.want()
	if s.takeOver(); s.Cursors()[source].Next != 1 {
		t.Errorf("after compaction the cursors are %v", s.Cursors())
	}
}

func TestAMovedJobLeavesItsGateOnlyOnceItsCursorIsStored(t *testing.T) {
	s, source := newStory(t, Gates), wire.SourceOf("mail", "", 0)
	move := func(key string, number int64) {
		s.write(Entry{Rule: rule.Order(), Key: key, Job: numberedJob(number), After: &number})
	}
	s.cancelled["1"] = true
	move("a", 0)
	move("b", 1)
	steps := s.Decide(s.now, s)
	if len(steps) != 1 || steps[0].action != writeCursor {
		t.Fatalf("before the cursor is stored, the steps are %+v", steps)
	}
	move("a", 2) // which the cursor that is on its way does not have
	s.carryOut(&steps[0])
	var sent []string
	for _, step := range s.Decide(s.now, s) {
		if step.NeedsRecord() { // the owner dies before its next cursor is written
			sent = append(sent, s.carryOut(&step))
		}
	}
	if !slices.Equal(sent, []string{"1 cancelled", "0"}) {
		t.Fatalf("sent %q", sent)
	}
	s.succeed("0")
	if s.takeOver(); s.Cursors()[source].Next != 3 {
		t.Errorf("after compaction the cursors are %v", s.Cursors())
	}
	s.want("2")
}

func TestALateCursorDoesNotReplaceTheLatestThoughNoOwnerSeesIt(t *testing.T) {
	s, source := newStory(t, Gates), wire.SourceOf("mail", "", 0)
	for _, next := range []int64{3, 9, 0} {
		s.feed(Cursor{Source: source, Next: next}.Record())
	}
	s.takeOver()
	s.want()
	if s.takeOver(); s.Cursors()[source].Next != 9 || len(s.gates.storedCursors) != 1 {
		t.Errorf("the cursors are %v, and the log has %v", s.Cursors(), s.gates.storedCursors)
	}
}

func TestEntriesFromBeforeARewindMoveNoCursor(t *testing.T) {
	s, source := newStory(t, Gates), wire.SourceOf("mail", "", 0)
	s.write(Entry{Rule: rule.Order(), Key: "a", Job: numberedJob(7), After: new(int64(7))})
	s.feed(Cursor{Source: source, Next: 5, Rewinds: 1}.Record())
	if s.feed(Cursor{Source: source, Next: 7, Rewinds: 1}.Record()); s.Cursors()[source].Next != 7 {
		t.Errorf("the cursors are %v, so the new record at offset 7 would be taken for a repeat", s.Cursors())
	}
}

func TestMoreOfAnOrderedQueueIsWantedWhileNoJobCouldStart(t *testing.T) {
	s := newStory(t, Gates)
	for number := range int64(10) {
		s.enter(rule.Order(), "hot", number)
	}
	s.room = 0
	if s.settle(); s.WantsOrderedJobs(10) || !s.WantsOrderedJobs(11) {
		t.Error("while one is due, the limit does not hold")
	}
	s.room = 1
	if s.want("0"); s.WantsOrderedJobs(1) {
		t.Error("it wants more than ten times the usual number")
	}
	if !s.WantsOrderedJobs(10) {
		t.Error("one key holds up the queue")
	}
}

func TestUnreadableEntriesBecomeLettersAndNewerOnesStay(t *testing.T) {
	s := newStory(t, Gates)
	feed := func(n byte, value []byte) {
		s.feed(&kgo.Record{Key: recordKey(entryPrefix, wire.EntryKey{Wait: [12]byte{n}}), Value: value})
	}
	write, _ := Entry{Rule: twoAtOnce, Job: numberedJob(1)}.Encode(1)
	whole, _ := write.Body()
	feed(1, []byte("text"))
	feed(2, whole[:len(whole)-1])
	feed(3, []byte("deleted since"))
	feed(3, nil)
	s.feed(&kgo.Record{Key: []byte("a stranger's"), Value: []byte("text")})
	s.feed(new(kgo.Record))
	if sent := s.settle(); len(sent) != 2 || !strings.HasSuffix(sent[0], "malformed") || !strings.HasSuffix(sent[1], "malformed") {
		t.Errorf("sent %q", sent)
	}
	feed(4, []byte("sqg\x02e"))
	feed(5, (&gateHead{form: formEntry, rule: rule.Rule{ID: rule.ID{Type: rule.Batch + 1}}}).append(nil))
	if s.want(); !s.HasNewer() || s.Snapshot(noon) != nil {
		t.Error("the newer records went unnoticed")
	}
}

// Workers of different releases share these, and must find each other's gates.
func TestTheStoredFormatStays(t *testing.T) {
	w, _ := Entry{Rule: rule.Rule{ID: twoAWhile.ID, Limit: 2, Period: time.Second}, Key: "key", Job: numberedJob(7), At: noon}.Encode(16)
	value, _ := w.Body()
	_, rest := decodeGateHead(value)
	got := []string{strconv.Itoa(int(w.Partition)), string(w.Key[:17]), hex.EncodeToString(value[:len(value)-len(rest.Rest)])}
	want := []string{"10", "ebIetyv8c9NYJscil", "73716701650a0480a8d6b9070080c096b39488dd06a787ddbddafe8895a1010e8088c7d59b6ed3a1f39fefecaa9ca101010263086b696e64066b6579"}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("the partition, the gate and the head (-want +got):\n%s\n%q", diff, got)
	}
}

func TestAListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var l list
	var model []entry
	for n := range 20_000 {
		if growing := n%4000 < 2000; len(model) == 0 || (random.IntN(3) > 0) == growing {
			e := entry{wait: [12]byte{byte(n), byte(n >> 8)}, state: waiting, ref: Ref(n)}
			l.add(e)
			model = append(model, e)
			continue
		}
		i := random.IntN(len(model)) * random.IntN(2)
		if e, found := l.remove(model[i].wait); !found || e != model[i] || l.find(e.wait) != nil {
			t.Fatalf("step %d: removed %+v, want %+v", n, e, model[i])
		}
		model = slices.Delete(model, i, i+1)
		if l.len() != len(model) || len(l.entries) > 2*len(model) || (len(model) > 0 && *l.front() != model[0]) {
			t.Fatalf("step %d: the list has %d entries in %d places, want %d", n, l.len(), len(l.entries), len(model))
		}
	}
}

func FuzzApply(f *testing.F) {
	for _, r := range []rule.Rule{unique, debounce, twoAWhile, rule.Order(), BatchRule()} {
		job := numberedJob(1)
		job.Batch = &wire.BatchRole{Index: -1, Size: 1}
		entry, _ := Entry{Rule: r, Key: "key", Job: job, At: noon}.Encode(1)
		end, _ := Return{Permit: wire.Permit{Rule: r.ID}, Job: job, UsedAt: noon}.Encode(1)
		first, _ := entry.Body()
		second, _ := end.Body()
		f.Add(entry.Key, first, second)
	}
	f.Fuzz(func(t *testing.T, key, first, second []byte) {
		s := newStory(t, Gates)
		otherKey := append(slices.Clone(key[:max(len(key)-1, 0)]), 'A')
		s.feedAndDelete(&kgo.Record{Key: key, Value: first}, &kgo.Record{Key: otherKey, Value: second})
		if left := len(s.gates.byID) + s.gates.idle.count; left > 0 {
			t.Errorf("%d gates are left", left)
		}
	})
}
