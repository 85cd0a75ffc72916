package inspect

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestAnEmptyListSelectsNothing(t *testing.T) {
	r := readyRig(t)
	r.setTimer(0, time.Hour, false, "")
	r.bury(2)
	for _, filter := range []Filter{{IDs: []string{}}, {Kinds: []string{}}, {Reasons: []shareq.Reason{}}} {
		result, err := r.CancelTimers(t.Context(), filter, ChangeOptions{})
		wantResult(t, result, err, ChangeResult{})
		result, err = r.RunTimersNow(t.Context(), filter, ChangeOptions{})
		wantResult(t, result, err, ChangeResult{})
		result, err = r.Replay(t.Context(), filter, ReplayOptions{})
		wantResult(t, result, err, ChangeResult{})
		result, err = r.Purge(t.Context(), filter, ChangeOptions{})
		wantResult(t, result, err, ChangeResult{})
	}
	if got := r.stats(); got.WaitingTimers != 1 || got.DeadLetters != 2 {
		t.Errorf("the stats are %+v", got)
	}
}

// buryLarge writes a letter whose payload does not compress, in a batch of its own.
func (r *rig) buryLarge(n, size int) {
	r.t.Helper()
	letter := r.letter(n, "large")
	letter.Value = make([]byte, size)
	rand.Read(letter.Value)
	r.kafka.Produce(letter.Record(r.names.DeadLetters))
}

func TestAnEmptyFetchHidesNoLetterFromTheCount(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t), Config{}).setUp(1)
	const letters = 20
	for n := range letters {
		r.buryLarge(n, 150_000) // three to a fetch
	}
	r.kafka.EmptyFetches(r.names.DeadLetters, 0, 1)
	if listed := len(r.letters(Filter{})); listed != letters {
		t.Errorf("%d letters are listed", listed)
	}
	r.kafka.EmptyFetches(r.names.DeadLetters, 1, 1)
	confirmed := 0
	result, err := r.Purge(t.Context(), Filter{}, ChangeOptions{Confirm: func(jobs int) bool {
		confirmed = jobs
		return true
	}})
	wantResult(t, result, err, ChangeResult{Matched: letters, Done: confirmed})
}

func TestPurgeTakesNoLetterThatCameToMatchAfterTheCount(t *testing.T) {
	r := readyRig(t)
	r.bury(markerBatch + 2) // after so many, a purge writes to the ledger and reads what is new there
	last := Filter{IDs: []string{jobID(markerBatch + 1)}}
	replay := func(filter Filter, want int) bool {
		result, err := r.Replay(t.Context(), filter, ReplayOptions{})
		wantResult(t, result, err, ChangeResult{Matched: want, Done: want})
		return true
	}
	replay(Filter{Until: r.letter(markerBatch+1, "").FailedAt}, markerBatch+1)
	result, err := r.Purge(t.Context(), Filter{LetterState: LetterReplayed}, ChangeOptions{Confirm: func(int) bool { return replay(last, 1) }})
	wantResult(t, result, err, ChangeResult{Matched: markerBatch + 1, Done: markerBatch + 1})
	if left := r.letterIDs(Filter{LetterState: LetterAny}); !slices.Equal(left, last.IDs) {
		t.Errorf("the letters %v are left", left)
	}
}

func TestJobsThatEachFitAreAllReplayed(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{}).setUp(1)
	r.buryLarge(0, 600_000)
	r.buryLarge(1, 600_000)
	result, err := r.Replay(t.Context(), Filter{}, ReplayOptions{ToQueue: true})
	wantResult(t, result, err, ChangeResult{Matched: 2, Done: 2})
	if jobs := len(r.kafka.Records(r.names.Queue)); jobs != 2 {
		t.Errorf("the queue has %d jobs", jobs)
	}
}

func TestAJobThatDoesNotFitHoldsUpNoOtherReplay(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.Start(t)
	r := newRig(t, kafka, Config{Queue: kafka.Topic(1, "max.message.bytes=100000")}).setUp(0)
	for n, size := range []int{10, 900_000, 10, 200_000, 60_000, 60_000} {
		r.buryLarge(n, size)
	}
	result, err := r.Replay(t.Context(), Filter{}, ReplayOptions{ToQueue: true})
	if !errors.Is(err, kerr.MessageTooLarge) || !strings.Contains(err.Error(), "max.message.bytes") || result != (ChangeResult{Matched: 6, Done: 4}) {
		t.Errorf("got %+v, %v", result, err)
	}
	if jobs, pending := len(kafka.Records(r.names.Queue)), r.letterIDs(Filter{}); jobs != 4 || !slices.Equal(pending, []string{"job-1", "job-3"}) {
		t.Errorf("the queue has %d jobs, and %v are pending", jobs, pending)
	}
}
