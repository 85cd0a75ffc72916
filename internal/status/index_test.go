package status

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq/internal/wire"
)

var noon = time.Date(2130, 1, 1, 12, 0, 0, 0, time.UTC)

func record(birthOffset int64, state State, runs int) Record {
	birth := wire.Birth{Position: wire.Position{Topic: "mail", Offset: birthOffset}, TopicID: "id", Millis: 1000 - birthOffset} // by a clock that is set back
	return Record{ID: "a b", Birth: birth, State: state, History: History{Runs: runs}, Expires: time.Unix(1<<32-1, 0)}
}

func TestTheSameStatusCountsInAnyOrderOfWrites(t *testing.T) {
	ascending := []Record{
		record(1, Scheduled, 0), record(1, Running, 1), record(1, Retrying, 1), record(1, Running, 2), record(1, Dead, 1), record(1, Succeeded, 1),
		record(2, Paused, 0), record(2, Running, 9), record(2, Cancelled, 0), record(2, Succeeded, 1),
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var index Index
		best := 0
		for _, i := range random.Perm(len(ascending)) {
			raw := ascending[i].Stored()
			raw.Offset, best = int64(i), max(best, i)
			index.Apply(raw)
			if offset, ended, _ := index.Find("a b", time.Now()); offset != int64(best) || ended != ascending[best].State.Ended() {
				t.Fatalf("%+v counts, and not %+v", ascending[offset], ascending[best])
			}
		}
	}
}

func TestARunningJobCountsHoweverManyHaveGivenWayBeforeAndAfterIt(t *testing.T) {
	const running = 3
	var index Index
	for birth := range int64(3 * mostJobs) {
		r := record(birth, Skipped, 0)
		switch birth {
		case 0:
			r = record(birth, Succeeded, 1)
		case running:
			r = record(birth, Running, 1)
		default:
			r.GaveWay = true
		}
		raw := r.Stored()
		raw.Offset = birth
		index.Apply(raw)
	}
	if offset, ended, _ := index.Find("a b", time.Now()); offset != running || ended {
		t.Errorf("the status of job %d counts", offset)
	}
}

func TestExpiredStatusesAreHiddenAndTakeNoMemory(t *testing.T) {
	var index Index
	r := record(1, Succeeded, 1)
	index.Apply(r.Stored())
	for n := range 10_000 {
		r.ID, r.Expires = fmt.Sprint(n), time.Now().Add(-2*time.Second)
		index.Apply(r.Stored())
	}
	_, _, hasExpired := index.Find(r.ID, time.Now())
	if _, _, hasLive := index.Find("a b", time.Now()); hasExpired || !hasLive || len(index.entries) > 2000 {
		t.Errorf("found the expired: %t; the live: %t; %d entries", hasExpired, hasLive, len(index.entries))
	}
}

func TestAHistoryKeepsItsLastRunsAndTheStartOfEachError(t *testing.T) {
	var h History
	for n := range 100 {
		h = ParseHistory(h.String())
		h.Start(n+1, "worker", noon)
		h.End("failed", "x"+strings.Repeat("é", 5000), noon)
	}
	if first := h.Attempts[0]; h.Runs != 100 || len(h.Attempts) != MaxAttempts || first.Number != 76 || len(first.Error) != maxErrorBytes-1 {
		t.Errorf("%d runs, %d attempts, the first %+v", h.Runs, len(h.Attempts), first)
	}
}

// Statuses stay in their topic across releases, so this sample must always be read.
func TestFormat(t *testing.T) {
	r := record(1, Succeeded, 0)
	r.Kind, r.UpdatedAt, r.Outputs = "k", noon, Outputs{Done: 1, Total: 2, Result: []byte(`"<9007199254740993>"`)}
	r.Start(1, "w", noon)
	r.End("succeeded", "", noon)
	raw := r.Stored()
	const want = `succeeded mail/0/1,id,999 a b [{shareq-runs 1} {shareq-expires 4294967295}] {"kind":"k","updated_at":"2130-01-01T12:00:00Z","runs":1,` +
		`"attempts":[{"number":1,"worker":"w","started_at":"2130-01-01T12:00:00Z","ended_at":"2130-01-01T12:00:00Z","outcome":"succeeded"}],"done":1,"total":2,"result":"<9007199254740993>"}`
	if got := fmt.Sprintf("%s %s %s", raw.Key, raw.Headers, raw.Value); got != want {
		t.Errorf("got:\n%s", got)
	}
	decoded, err := Decode(raw)
	if diff := cmp.Diff(r, decoded); diff != "" || err != nil {
		t.Errorf("%v; -want +got:\n%s", err, diff)
	}
}

func TestAJobThatGivesWayHidesNoOtherInAnyOrderOfWrites(t *testing.T) {
	skipped, alreadyDone := record(2, Skipped, 0), record(3, Succeeded, 1)
	skipped.GaveWay, alreadyDone.GaveWay = true, true
	records := []Record{record(1, Succeeded, 1), record(0, Dead, 1), record(2, Waiting, 0), skipped, record(3, Running, 1), alreadyDone}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var index Index
		for _, i := range random.Perm(len(records)) {
			raw := records[i].Stored()
			raw.Offset = int64(i)
			index.Apply(raw)
		}
		if offset, _, _ := index.Find("a b", time.Now()); offset != 0 {
			t.Fatalf("%+v counts", records[offset])
		}
	}
}
