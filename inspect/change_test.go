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

// changeEveryWay makes each kind of change with the filter, and passes on what each returns.
func (r *rig) changeEveryWay(filter Filter, returned func(ChangeResult, error)) {
	ctx := r.t.Context()
	returned(r.RunNow(ctx, filter, ChangeOptions{}))
	returned(r.Replay(ctx, filter, ReplayOptions{}))
	returned(r.Purge(ctx, filter, ChangeOptions{}))
}

func TestAChangeTakesEveryJobOnlyIfItsFilterSaysAll(t *testing.T) {
	r := readyRig(t)
	r.setTimer(0, time.Hour, false, "")
	r.bury(2)
	var foundNone []string
	for _, filter := range []Filter{
		{IDs: foundNone}, {IDs: []string{}}, {Kinds: []string{}}, {Reasons: []shareq.Reason{}}, {Causes: []Cause{}},
		{Headers: map[string][]string{}}, {ErrorText: " "}, {Tenants: []string{}}, {Batch: " "}, {States: []JobState{}}, {IDs: []string{"job-0"}, All: true},
	} {
		r.changeEveryWay(filter, func(result ChangeResult, err error) {
			if err == nil || !strings.Contains(err.Error(), "All") {
				t.Errorf("%+v gives %+v, %v", filter, result, err)
			}
		})
	}
	_, err := r.Purge(t.Context(), Filter{IDs: foundNone, States: anyLetter}, ChangeOptions{})
	wantError(t, err, "All")
	if got := r.stats(); got.WaitingTimers != 1 || got.DeadLetters != 2 {
		t.Fatalf("the stats are %+v", got)
	}
	result, err := r.RunNow(t.Context(), Filter{All: true}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})
	result, err = r.Purge(t.Context(), Filter{All: true, States: anyLetter}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 2, Done: 2})
}

func TestAnEmptyListOrABlankValueSelectsNothing(t *testing.T) {
	r := readyRig(t)
	r.setTimer(0, time.Hour, false, "")
	r.bury(2)
	since := time.Now().Add(-time.Hour)
	for _, filter := range []Filter{
		{IDs: []string{}, Since: since}, {Kinds: []string{}, Since: since}, {Reasons: []shareq.Reason{}, Since: since},
		{IDs: []string{""}}, {Kinds: []string{" "}}, {Headers: map[string][]string{"tenant": {""}}}, {Headers: map[string][]string{"tenant": nil}},
	} {
		r.changeEveryWay(filter, func(result ChangeResult, err error) { wantResult(t, result, err, ChangeResult{}) })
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
	r.kafka.Produce(letter.Record(r.queue.Names.DeadLetters))
}

func TestAnEmptyFetchHidesNoLetterFromTheCount(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t), Config{}).setUp(1)
	const letters = 20
	for n := range letters {
		r.buryLarge(n, 150_000) // three to a fetch
	}
	r.kafka.EmptyFetches(r.queue.Names.DeadLetters, 0, 1)
	if listed := len(r.storedLetters(Filter{})); listed != letters {
		t.Errorf("%d letters are listed", listed)
	}
	r.kafka.EmptyFetches(r.queue.Names.DeadLetters, 1, 1)
	confirmed := 0
	result, err := r.Purge(t.Context(), Filter{All: true}, ChangeOptions{Confirm: func(jobs int) bool {
		confirmed = jobs
		return true
	}})
	wantResult(t, result, err, ChangeResult{Matched: letters, Done: confirmed})
}

func TestPurgeTakesNoLetterThatCameToMatchAfterTheCount(t *testing.T) {
	r := readyRig(t)
	r.bury(replayBatchJobs + 2) // after so many, a purge writes to the ledger and reads what is new there
	last := Filter{IDs: []string{jobID(replayBatchJobs + 1)}}
	replay := func(filter Filter, want int) bool {
		result, err := r.Replay(t.Context(), filter, ReplayOptions{})
		wantResult(t, result, err, ChangeResult{Matched: want, Done: want})
		return true
	}
	replay(Filter{Until: r.letter(replayBatchJobs+1, "").FailedAt}, replayBatchJobs+1)
	result, err := r.Purge(t.Context(), Filter{States: []JobState{JobReplayed}}, ChangeOptions{Confirm: func(int) bool { return replay(last, 1) }})
	wantResult(t, result, err, ChangeResult{Matched: replayBatchJobs + 1, Done: replayBatchJobs + 1})
	if left := r.letterIDs(Filter{States: anyLetter}); !slices.Equal(left, last.IDs) {
		t.Errorf("the letters %v are left", left)
	}
}

func TestJobsThatEachFitAreAllReplayed(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{}).setUp(1)
	r.buryLarge(0, 600_000)
	r.buryLarge(1, 600_000)
	result, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{ToQueue: true})
	wantResult(t, result, err, ChangeResult{Matched: 2, Done: 2})
	if jobs := len(r.kafka.Records(r.queue.Names.Queue)); jobs != 2 {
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
	result, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{ToQueue: true})
	if !errors.Is(err, kerr.MessageTooLarge) || !strings.Contains(err.Error(), "max.message.bytes") || result != (ChangeResult{Matched: 6, Done: 4}) {
		t.Errorf("got %+v, %v", result, err)
	}
	if jobs, pending := len(kafka.Records(r.queue.Names.Queue)), r.letterIDs(Filter{}); jobs != 4 || !slices.Equal(pending, []string{"job-1", "job-3"}) {
		t.Errorf("the queue has %d jobs, and %v are pending", jobs, pending)
	}
}
