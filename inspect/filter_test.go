package inspect

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

func TestFilterByHeader(t *testing.T) {
	r := readyRig(t)
	writer, err := waitlog.NewWriter(r.queue.Connection, r.queue.Names.Timers)
	must(t, err)
	defer writer.Close()
	tenant := func(value string) kgo.RecordHeader { return kgo.RecordHeader{Key: "tenant", Value: []byte(value)} }
	for n, headers := range [][]kgo.RecordHeader{
		{tenant("7")}, {tenant("8"), {Key: "plan", Value: []byte("free")}}, {tenant("7"), tenant("9")}, {tenant("")}, nil,
	} {
		letter := r.letter(n, "raw")
		letter.Headers = append(letter.Headers, headers...)
		letter.Pointer = n == 0 // its headers are only at its source
		r.kafka.Produce(letter.Record(r.queue.Names.DeadLetters))
		if letter.Pointer {
			source := &kgo.Record{Topic: r.queue.Names.Queue, Headers: letter.Headers}
			must(t, r.kafka.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), source).FirstErr())
		}
		job := wire.Copy{Job: letter.Job}
		must(t, writer.Write(t.Context(), wait.Timer{Key: wait.NewKey(), Due: time.Now().Add(time.Hour), Record: job.Record("")}))
	}
	for _, test := range []struct {
		headers map[string][]string
		want    []string
	}{
		{map[string][]string{"tenant": {"7"}}, []string{"job-0"}},
		{map[string][]string{"tenant": {"8", "9"}}, []string{"job-1", "job-2"}},
		{map[string][]string{"tenant": {"8", "9"}, "plan": {"free"}}, []string{"job-1"}},
		{map[string][]string{"tenant": {""}}, []string{"job-3"}},
		{map[string][]string{"tenant": nil}, nil},
		{map[string][]string{}, nil},
	} {
		filter := Filter{Headers: test.headers}
		letters, timers := r.letterIDs(filter), slices.Sorted(maps.Keys(r.timerStates(filter)))
		if !slices.Equal(letters, test.want) || !slices.Equal(timers, test.want) {
			t.Errorf("%v selects the letters %v and the timers %v, want %v", test.headers, letters, timers, test.want)
		}
	}
}

func TestRetryingJobsAreSelectedApartFromScheduledOnes(t *testing.T) {
	r := readyRig(t)
	r.setTimer(0, time.Hour, false, "")
	r.setTimer(1, time.Hour, true, "")
	r.setTimer(2, time.Hour, false, string(shareq.ReasonPermanent))
	r.enqueue(1, shareq.ID("reminder"), shareq.After(3*day))
	r.work(func(context.Context, shareq.Job[[]byte]) error { return nil })
	kafkatest.Eventually(t, "the reminder is a timer", func() bool { return len(r.timerStates(Filter{})) == 4 })
	for state, want := range map[JobState]string{JobRetrying: "job-0", JobScheduled: "reminder"} {
		if diff := cmp.Diff(map[string]JobState{want: state}, r.timerStates(Filter{States: []JobState{state}})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", state, diff)
		}
	}
	if _, err := r.Purge(t.Context(), Filter{States: []JobState{JobRetrying}}, ChangeOptions{}); err == nil {
		t.Error("a purge ignored a part of its filter")
	}
}

func TestPreviewDescribesWhatAChangeTakes(t *testing.T) {
	r := readyRig(t)
	r.bury(4)
	var got Selection
	opts := ChangeOptions{DryRun: true, Preview: func(selected Selection) { got = selected }}
	result, err := r.Replay(t.Context(), Filter{Since: failedAt.Add(time.Second)}, ReplayOptions{ChangeOptions: opts})
	wantResult(t, result, err, ChangeResult{Matched: 3})
	want := Selection{Jobs: 3, Kinds: map[string]int{"odd": 2, "even": 1}, First: failedAt.Add(time.Second), Last: failedAt.Add(3 * time.Second)}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("selection (-want +got):\n%s", diff)
	}
}
