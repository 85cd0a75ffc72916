package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestReplayedJob(t *testing.T) {
	r := readyRig(t)
	tomorrow := time.Now().Add(day).UTC()
	failed, neverRun := r.letter(0, "k"), r.letter(1, "k")
	neverRun.Attempts = 0
	for _, letter := range []*wire.Letter{failed, neverRun} {
		letter.Key = []byte("key")
		letter.Headers = append(letter.Headers,
			kgo.RecordHeader{Key: "tenant", Value: []byte("7")},
			kgo.RecordHeader{Key: wire.HeaderAt, Value: wire.FormatTime(tomorrow)},
			kgo.RecordHeader{Key: " Shareq-Deadline", Value: wire.FormatTime(tomorrow)})
		r.kafka.Produce(letter.Record(r.queue.Names.DeadLetters))
	}
	result, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 2, Done: 2})

	want := wire.Copy{Job: failed.Job}
	want.Headers = want.Headers[:4]
	copies := r.copies()
	if want.Due = copies["job-0"][0].Due; want.Due.Before(tomorrow.Add(-day)) || want.Due.After(time.Now()) {
		t.Errorf("the copy is due at %v, not at its replay", want.Due)
	}
	if want.Birth = copies["job-0"][0].Birth; want.Birth.Topic != r.queue.Names.Retry {
		t.Errorf("the replay was born at %v, and so is not a job of its own", want.Birth)
	}
	if want.History = copies["job-0"][0].History; len(status.ParseHistory(want.History).Events) != 2 {
		t.Errorf("the history is %s, and should have the death and the replay", want.History)
	}
	if diff := cmp.Diff([]wire.Copy{want}, copies["job-0"]); diff != "" {
		t.Errorf("the copy (-want +got):\n%s", diff)
	}
	if due := copies["job-1"][0].Due; !due.Equal(tomorrow) {
		t.Errorf("a delayed job that never ran is due at %v", due)
	}
	if len(r.kafka.Records(r.queue.Names.Queue)) > 0 {
		t.Error("the replay reached the queue's topic, which other groups read")
	}
}

func TestReplayOnlyOnceUnlessTold(t *testing.T) {
	r := readyRig(t)
	r.bury(10)
	replay := func(filter Filter, opts ChangeOptions, want ChangeResult) {
		t.Helper()
		result, err := r.Replay(t.Context(), filter, ReplayOptions{ChangeOptions: opts})
		wantResult(t, result, err, want)
	}
	replay(Filter{All: true}, ChangeOptions{DryRun: true}, ChangeResult{Matched: 10})
	replay(Filter{Kinds: []string{"odd"}}, ChangeOptions{}, ChangeResult{Matched: 5, Done: 5})
	if got := r.stats(); got.DeadLetters != 5 || got.RetryBacklog != 5 {
		t.Errorf("the stats are %+v", got)
	}
	replay(Filter{All: true}, ChangeOptions{}, ChangeResult{Matched: 5, Done: 5})
	replay(Filter{All: true}, ChangeOptions{}, ChangeResult{})
	r.wantEachReplayedOnce(10)

	if _, err := r.Replay(t.Context(), Filter{All: true, States: anyLetter}, ReplayOptions{}); err == nil {
		t.Error("a filter alone could replay letters again")
	}
	result, err := r.Replay(t.Context(), Filter{IDs: []string{"job-3"}}, ReplayOptions{Again: true})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})
	if copies := r.copies(); len(copies["job-3"]) != 2 || len(copies["job-4"]) != 1 || len(r.storedLetters(Filter{})) > 0 {
		t.Errorf("after a second replay of one job there are %+v", copies)
	}
}

func TestReplayGoesOnAfterAnInterruption(t *testing.T) {
	r := readyRig(t)
	const letters = 2*replayBatchJobs + 1
	r.bury(letters)
	ctx, interrupt := context.WithCancel(t.Context())
	first, err := r.Replay(ctx, Filter{All: true}, ReplayOptions{ChangeOptions: ChangeOptions{Progress: func(sofar ChangeResult) {
		if sofar.Done > 0 {
			interrupt()
		}
	}}})
	if interrupt(); !errors.Is(err, context.Canceled) || first.Done == 0 || first.Done == letters {
		t.Fatalf("the interrupted replay returned %+v, %v", first, err)
	}
	rest, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{})
	wantResult(t, rest, err, ChangeResult{Matched: letters - first.Done, Done: letters - first.Done})
	r.wantEachReplayedOnce(letters)
}

func TestReplayAfterOneDiedBetweenItsWrites(t *testing.T) {
	r := readyRig(t)
	r.bury(4)
	names := r.queue.Names
	topics, err := r.kafka.Admin.ListTopics(t.Context(), names.DeadLetters)
	must(t, err)
	claim := fmt.Appendf(nil, `{"version":1,"event":"claimed","topic_id":%q,"claim":"dead","offsets":{"0":[[0,3]]},"target":%q}`, topics[names.DeadLetters].ID, names.Retry)
	r.kafka.Produce(&kgo.Record{Topic: topology.Ledger(names.DeadLetters).Name, Value: claim, Timestamp: time.Now().Add(-time.Minute)})
	arrived := (&wire.Copy{Job: r.letter(1, "odd").Job}).Record(names.Retry)
	arrived.Headers = append(arrived.Headers, kgo.RecordHeader{Key: wire.HeaderReplayOf, Value: []byte(names.DeadLetters + "/0/1")})
	r.kafka.Produce(arrived)

	result, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 3, Done: 3})
	r.wantEachReplayedOnce(4)
}

func TestReplaysSideBySide(t *testing.T) {
	r := readyRig(t)
	const letters, operators = 600, 3
	r.bury(letters)
	var counted, running sync.WaitGroup
	counted.Add(operators)
	for range operators {
		operator := newRig(t, r.kafka, Config(r.queue.Config))
		running.Go(func() {
			_, err := operator.Replay(t.Context(), Filter{All: true}, ReplayOptions{PerSecond: 800, ChangeOptions: ChangeOptions{Confirm: func(int) bool {
				counted.Done()
				counted.Wait()
				return true
			}}})
			if err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	r.wantEachReplayedOnce(letters)
}

func TestReplayKeepsToItsRate(t *testing.T) {
	r := readyRig(t)
	r.bury(30)
	var began time.Time
	result, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{PerSecond: 20, ChangeOptions: ChangeOptions{Confirm: func(int) bool {
		began = time.Now()
		return true
	}}})
	wantResult(t, result, err, ChangeResult{Matched: 30, Done: 30})
	if took := time.Since(began); took < 1200*time.Millisecond {
		t.Errorf("30 jobs at 20 a second took only %v", took)
	}
}

func TestReplayWithoutTimers(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{DisableTimers: true}).setUp(1)
	letter := r.letter(5, rawTask.Kind())
	letter.Headers = letter.Headers[:1] // so its id comes from its position
	r.kafka.Produce(letter.Record(r.queue.Names.DeadLetters))
	if _, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{}); err == nil {
		t.Fatal("a replay went to the queue's topic unasked")
	}
	result, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{ToQueue: true})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})

	ran := make(chan string, 9)
	r.work(func(_ context.Context, job shareq.Job[[]byte]) error { ran <- job.ID; return nil })
	if id := kafkatest.Receive(t, "the replayed job", ran); id != letter.Source.String() {
		t.Errorf("it ran as %q", id)
	}
}

func TestReplayCarriesUnknownHeadersToTheRetryTopicOnly(t *testing.T) {
	r := readyRig(t)
	letter := r.letter(0, "even")
	letter.Unknown = []kgo.RecordHeader{{Key: "shareq-later", Value: []byte("x")}}
	r.kafka.Produce(letter.Record(r.queue.Names.DeadLetters))

	for topic, want := range map[string][]string{r.queue.Names.Retry: {"shareq-later", wire.HeaderReplayOf}, r.queue.Names.Queue: {wire.HeaderID, wire.HeaderReplayOf}} {
		result, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{Again: true, ToQueue: topic == r.queue.Names.Queue})
		wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})
		var got []string
		for _, h := range r.kafka.Records(topic)[0].Headers {
			got = append(got, h.Key)
		}
		if !slices.Equal(got[len(got)-2:], want) || slices.Contains(got[:len(got)-2], "shareq-later") {
			t.Errorf("the replay in %s has the headers %v", topic, got)
		}
	}
}
