package gate

import (
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func numberedJob(number int64) *wire.Copy {
	id, source := strconv.FormatInt(number, 10), wire.Position{Topic: "mail", Offset: number}
	headers := []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte("kind")}, {Key: wire.HeaderID, Value: []byte(id)}}
	return &wire.Copy{Job: wire.Job{ID: id, Kind: "kind", Headers: headers, Source: source}, Birth: wire.Birth{Position: source, Millis: noon.UnixMilli()}}
}

// fed is a machine and its log.
type fed struct {
	machine
	log []*kgo.Record
}

func newFed(rules Rules) *fed { return &fed{machine: machine{rules: rules, decides: true}} }

func (f *fed) feed(key, value []byte) wire.EntryKey {
	raw := &kgo.Record{Key: key, Value: value, Offset: int64(len(f.log))}
	f.log = append(f.log, raw)
	entryKey, _ := f.apply(raw)
	return entryKey
}

func (f *fed) write(w partlog.Write) wire.EntryKey {
	value, _ := w.Body()
	return f.feed(w.Key, value)
}

func (f *fed) enter(r rule.Rule, key string, number, after int64) wire.EntryKey {
	return f.write(Entry{r, key, numberedJob(number)}.write(1, noon, after, nil))
}

// decided returns the steps of one round as text.
func (f *fed) decided(at time.Time) (steps []string) {
	for _, s := range f.decide(at.UnixMicro()) {
		switch s.action {
		case send, dismiss:
			record, _ := s.record(0, f.log[s.offset].Value)
			job, _ := wire.ParseCopy(record)
			steps = append(steps, map[bool]string{true: "send " + job.ID, false: job.Verdict}[len(job.Permits) > 0])
		default:
			steps = append(steps, map[action]string{check: "check", deleteEntry: "delete", deleteMark: "unmark"}[s.action])
		}
	}
	return steps
}

func (f *fed) want(t *testing.T, at time.Time, steps ...string) {
	t.Helper()
	if diff := cmp.Diff(steps, f.decided(at)); diff != "" {
		t.Errorf("steps (-want +got):\n%s", diff)
	}
}

func TestABusyGateHoldsUpNoOther(t *testing.T) {
	f, wide := newFed(Rules{}), twoAtOnce
	wide.Limit = unlimited
	for number := range int64(20 * roundSteps) {
		f.enter(wide, "flood", number, notMoved)
	}
	f.enter(wide, "another", -1, notMoved)
	if steps := f.decided(noon); slices.Index(steps, "send -1") != turnSteps || len(steps) > roundSteps+turnSteps {
		t.Errorf("the other job is step %d of %d", slices.Index(steps, "send -1"), len(steps))
	}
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
		f := newFed(test.rules)
		for number := range int64(5) {
			f.enter(twoAtOnce, "", number, notMoved)
		}
		if sends := len(f.decided(noon)); sends != test.sends {
			t.Errorf("%s sends %d jobs, want %d", name, sends, test.sends)
		}
	}
}

func TestAnEndStaysUntilTheGroupsHavePassedIt(t *testing.T) {
	f := newFed(Rules{})
	key := f.enter(unique, "", 0, notMoved)
	f.want(t, noon, "send 0")
	f.write(Return{wire.Permit{Rule: unique.ID, Period: time.Hour, Key: key}, numberedJob(0), noon}.write(nil))
	nextYear := noon.AddDate(1, 0, 0)
	f.want(t, nextYear)

	f.enter(unique, "", 1, notMoved)
	f.passed = noon.Add(time.Hour).UnixMicro()
	f.want(t, nextYear, wire.VerdictDuplicate, "delete")
	if len(f.gates) > 0 || f.next() != never {
		t.Errorf("%d gates are left", len(f.gates))
	}
}

func TestTheCursorPassesNoRecordThatLacksAnEntry(t *testing.T) {
	f, source := newFed(Rules{}), sourceOf("mail", "", 0)
	f.feed(cursorKey(source), cursorValue(source, 5))
	f.enter(rule.Order(), "a", 6, 5) // 5 is a transaction's marker
	f.enter(rule.Order(), "b", 8, 8) // the write of 7 has failed
	if cursor := f.cursors[source]; cursor != 7 {
		t.Errorf("the cursor is %d", cursor)
	}
	f.enter(rule.Order(), "a", 6, 5) // by an owner that was frozen
	f.want(t, noon, "send 6", "send 8", "delete")
}

func TestUnreadableEntriesBecomeLettersAndNewerOnesStay(t *testing.T) {
	f := newFed(Rules{})
	keyOf := func(n byte) []byte { return recordKey(entryPrefix, wire.EntryKey{Wait: [12]byte{n}}) }
	whole, _ := Entry{oneAtOnce, "", numberedJob(1)}.write(1, noon, notMoved, nil).Body()
	f.feed(keyOf(1), []byte("text"))
	f.feed(keyOf(2), whole[:len(whole)-1])
	f.feed(keyOf(3), []byte("deleted since"))
	f.feed(keyOf(3), nil)
	f.feed([]byte("a stranger's"), []byte("text"))
	f.feed(nil, nil)
	f.want(t, noon, "malformed", "malformed")

	f.feed(keyOf(4), []byte("sqg\x02e"))
	f.feed(keyOf(5), (&head{form: formEntry, rule: rule.Rule{ID: rule.ID{Type: rule.Batch + 1}}}).append(nil))
	if f.want(t, noon); !f.newer {
		t.Error("the newer records went unnoticed")
	}
}

// Workers of different releases share these, and must find each other's gates.
func TestTheStoredFormatStays(t *testing.T) {
	w := Entry{rule.Rule{ID: twoAWhile.ID, Limit: 2, Period: time.Second}, "key", numberedJob(7)}.write(16, noon, notMoved, nil)
	value, _ := w.Body()
	_, rest := decodeHead(value)
	got := []string{strconv.Itoa(int(w.Partition)), string(w.Key[:17]), hex.EncodeToString(value[:len(value)-len(rest.Rest)])}
	want := []string{"10", "ebIetyv8c9NYJscil", "73716701650a0480a8d6b9070080c096b39488dd06a787ddbddafe8895a1010e8088c7d59b6ed3a1f39fefecaa9ca101010263086b696e64066b6579"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the partition, the gate and the head (-want +got):\n%s\n%q", diff, got)
	}
}

func TestAListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var l list
	var model []entry
	for n := range 20_000 {
		if growing := n%4000 < 2000; len(model) == 0 || (random.IntN(3) > 0) == growing {
			e := entry{wait: [12]byte{byte(n), byte(n >> 8)}, state: waiting, offset: int64(n)}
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
		w := Entry{r, "key", job}.write(1, noon, 0, nil)
		value, _ := w.Body()
		end, _ := Return{wire.Permit{Rule: r.ID}, numberedJob(1), noon}.write(nil).Body()
		f.Add(w.Key, value, end)
	}
	f.Fuzz(func(t *testing.T, key, first, second []byte) {
		m := newFed(Rules{})
		m.feed(key, first)
		m.decided(noon)
		m.feed(append(slices.Clone(key[:max(len(key)-1, 0)]), 'A'), second)
		m.decided(noon)
		for _, raw := range slices.Clone(m.log) {
			m.feed(raw.Key, nil)
		}
		if m.decided(noon); len(m.gates) > 0 && !m.newer || m.counts.Waiting < 0 || m.counts.Holding < 0 {
			t.Errorf("%d gates and %+v are left", len(m.gates), m.counts)
		}
	})
}
