package wait

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestASnapshotNamesOnlyWhatIsLive(t *testing.T) {
	s := newStory(t, Gates)
	for number := range int64(1000) {
		s.enter(twoAtOnce, "", number)
	}
	for number := range 995 {
		s.settle()
		s.succeed(strconv.Itoa(number))
	}
	s.settle()
	if read := s.restore(); read != 5 {
		t.Errorf("%d records were read", read)
	}
	s.want() // the holders are known to have been sent
	s.succeed("995")
	s.want("997")
}

func TestNoSnapshotIsTakenWhileTheMachineIsAheadOfItsLog(t *testing.T) {
	s := newStory(t, Gates)
	s.cancelled["0"] = true
	s.enter(twoAtOnce, "", 0)
	steps := s.Decide(noon, s)
	if s.Snapshot(noon) != nil {
		t.Error("a snapshot lacks a job whose entry is not deleted yet")
	}
	s.Postpone(&steps[0], noon.Add(time.Hour))
	s.restore()
	s.want("0 cancelled")
}

func TestEarlierReleasesPassOverASnapshot(t *testing.T) {
	stored := newStory(t, Timers).Snapshot(noon).Record()
	kind, _, err := decodeTimerHead(stored.Value)
	_, _, isSchedule := scheduleOf(stored)
	if isGates := strings.ContainsRune("embc", rune(stored.Key[0])); kind != kindTick || err != nil || isSchedule || isGates {
		t.Errorf("it is of kind %c under key %s: %v", kind, stored.Key, err)
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add([]byte{2, 2, 'm', 1, 2, 2, 'b', 0, 2, 0, 2, 1})
	f.Fuzz(func(t *testing.T, rest []byte) {
		stored := (&Snapshot{At: noon, Offsets: []int64{0, 7}, rest: rest}).Record()
		snapshot, err := ParseSnapshot(stored)
		if err != nil || !slices.Equal(snapshot.Offsets, []int64{0, 7}) {
			t.Fatalf("it came back as %+v: %v", snapshot, err)
		}
		_ = New(Config{Topic: Gates}).Restore(snapshot) // which must not panic
	})
}

func TestACursorThatIsSetBackCallsForANewSnapshot(t *testing.T) {
	s := newStory(t, Gates)
	for _, c := range []struct {
		next, rewinds int64
		want          bool
	}{{100, 0, false}, {50, 0, false}, {50, 1, true}, {61, 1, true}} {
		if s.feed(Cursor{Source: 1, Next: c.next, Rewinds: c.rewinds}.Record()); s.NeedsSnapshot() != c.want {
			t.Errorf("at cursor %d, NeedsSnapshot is %t", c.next, !c.want)
		}
	}
	if s.Snapshot(noon) == nil || s.NeedsSnapshot() {
		t.Error("a snapshot does not satisfy it")
	}
}
