package inspect

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/letters"
	"github.com/shareq-go/shareq/internal/wire"
)

func wantIDs(t *testing.T, got []string, numbers ...int) {
	t.Helper()
	var want []string
	for _, n := range numbers {
		want = append(want, jobID(n))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("ids (-want +got):\n%s", diff)
	}
}

func TestFilters(t *testing.T) {
	r := readyRig(t)
	r.bury(6)
	expired := r.letter(6, "even")
	expired.Reason = string(shareq.ReasonExpired)
	r.kafka.Produce(expired.Record(r.queue.Names.DeadLetters))

	wantIDs(t, r.letterIDs(Filter{}), 0, 1, 2, 3, 4, 5, 6)
	wantIDs(t, r.letterIDs(Filter{Kinds: []string{"odd"}}), 1, 3, 5)
	wantIDs(t, r.letterIDs(Filter{Kinds: []string{"odd"}, IDs: []string{"job-2", "job-3"}}), 3)
	wantIDs(t, r.letterIDs(Filter{Reasons: []shareq.Reason{shareq.ReasonExpired}}), 6)
	wantIDs(t, r.letterIDs(Filter{Since: failedAt.Add(2 * time.Second), Until: failedAt.Add(4 * time.Second)}), 2, 3)
	wantIDs(t, r.letterIDs(Filter{States: []JobState{JobReplayed}}))
}

func TestPurgeTouchesOnlyItsFilter(t *testing.T) {
	r := readyRig(t)
	other := newRig(t, r.kafka, Config{Queue: r.queue.Names.Queue, Group: kafkatest.Name(), DeadLetterTopic: r.queue.Names.DeadLetters})
	r.bury(4)
	r.kafka.Produce(other.letter(4, "even").Record(r.queue.Names.DeadLetters))
	wantHeld := func(want int) {
		t.Helper()
		if got := len(r.kafka.Records(r.queue.Names.DeadLetters)); got != want {
			t.Fatalf("the topic holds %d records, want %d", got, want)
		}
	}
	even := Filter{Kinds: []string{"even"}}

	result, err := r.Purge(t.Context(), even, ChangeOptions{DryRun: true})
	wantResult(t, result, err, ChangeResult{Matched: 2})
	if _, err := r.Purge(t.Context(), even, ChangeOptions{Confirm: func(int) bool { return false }}); !errors.Is(err, ErrDeclined) {
		t.Fatalf("a declined purge returned %v", err)
	}
	wantIDs(t, r.letterIDs(Filter{}), 0, 1, 2, 3)

	result, err = r.Purge(t.Context(), even, ChangeOptions{Confirm: func(int) bool {
		r.kafka.Produce(r.letter(5, "even").Record(r.queue.Names.DeadLetters)) // nobody has confirmed this one
		return true
	}})
	wantResult(t, result, err, ChangeResult{Matched: 2, Done: 2})
	wantIDs(t, r.letterIDs(Filter{States: anyLetter}), 1, 3, 5)
	wantHeld(5)

	result, err = r.Purge(t.Context(), Filter{All: true}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 3, Done: 3})
	wantIDs(t, other.letterIDs(Filter{}), 4)
	wantHeld(2)

	result, err = other.Purge(t.Context(), Filter{All: true}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})
	wantHeld(0)
}

func TestForeignRecordIsReportedAndKept(t *testing.T) {
	r := readyRig(t)
	r.kafka.Produce(&kgo.Record{Topic: r.queue.Names.DeadLetters, Value: []byte("not a letter")})
	r.bury(1)
	var errs []error
	snapshot, err := r.letters.Snapshot(t.Context())
	must(t, err)
	for _, err := range snapshot.All(t.Context(), Filter{}.compile()) {
		errs = append(errs, err)
	}
	if len(errs) != 2 || !errors.Is(errs[0], letters.ErrUnreadable) || errs[1] != nil {
		t.Fatalf("the listing gave %v", errs)
	}
	result, err := r.Purge(t.Context(), Filter{All: true}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})
	if len(r.kafka.Records(r.queue.Names.DeadLetters)) != 2 {
		t.Fatal("the purge cut off a record that is no letter")
	}
}

func TestLedgerOfAnEarlierTopicDoesNotCount(t *testing.T) {
	r := readyRig(t)
	r.bury(2)
	result, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 2, Done: 2})

	_, err = r.kafka.Admin.DeleteTopic(t.Context(), r.queue.Names.DeadLetters)
	must(t, err)
	r = newRig(t, kafkatest.Connect(t, r.kafka.Brokers), Config(r.queue.Config))
	kafkatest.Eventually(t, "the topic is gone", func() bool {
		found, _ := r.queue.Exists(t.Context(), r.queue.Names.DeadLetters)
		return !found
	})
	r.setUp(2).bury(2)
	wantIDs(t, r.letterIDs(Filter{}), 0, 1)
}

// The entries are written out, because they are a format that later releases must read.
func TestLedgerFormat(t *testing.T) {
	r := readyRig(t)
	r.bury(6)
	topics, err := r.kafka.Admin.ListTopics(t.Context(), r.queue.Names.DeadLetters)
	must(t, err)
	write := func(entry string) {
		entry = strings.ReplaceAll(entry, "ID", topics[r.queue.Names.DeadLetters].ID.String())
		r.kafka.Produce(&kgo.Record{Topic: r.queue.Names.DeadLetters + ".ledger", Value: []byte(entry)})
	}
	write(`{"version":1,"event":"replayed","topic_id":"ID","offsets":{"0":[[0,3]],"7":[[0,9]]},"later":true}`)
	write(`{"version":1,"event":"reopened","topic_id":"ID","offsets":{"0":[[1,2]]}}`)
	write(`{"version":1,"event":"purged","topic_id":"ID","offsets":{"0":[[2,4],[5,9223372036854775807]]}}`)
	wantIDs(t, r.letterIDs(Filter{}), 1, 4)
	wantIDs(t, r.letterIDs(Filter{States: []JobState{JobReplayed}}), 0)

	write(`{"version":2}`)
	if _, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{}); err == nil || !strings.Contains(err.Error(), "upgrade shareq") {
		t.Fatalf("a replay over a newer ledger returned %v", err)
	}
}

func TestPayloadAtSource(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{}).setUp(1)
	for n := range 2 {
		letter := r.letter(n, "big")
		letter.Pointer = true
		r.kafka.Produce(&kgo.Record{Topic: r.queue.Names.Queue, Value: letter.Value, Headers: letter.Headers}, letter.Record(r.queue.Names.DeadLetters))
	}
	r.dropQueueBefore(1)

	result, err := r.Replay(t.Context(), Filter{All: true}, ReplayOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 2, Done: 1, Skipped: 1})
	if copies := r.copies(); len(copies) != 1 || string(copies["job-1"][0].Value) != `{"n":1}` {
		t.Errorf("replayed %+v", copies)
	}
	wantIDs(t, r.letterIDs(Filter{}), 0)
}

func TestUndecodableSourceStopsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Start(t), Config{}).setUp(1)
	bomb := &kgo.Record{Topic: r.queue.Names.Queue, Value: make([]byte, wire.MaxBatchBytes+1)}
	producer := r.kafka.NewClient(kgo.ProducerBatchMaxBytes(wire.MaxBatchBytes+1<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	must(t, producer.ProduceSync(t.Context(), bomb).FirstErr())
	letter := r.letter(0, "big")
	letter.Pointer = true
	r.kafka.Produce(letter.Record(r.queue.Names.DeadLetters), r.letter(1, "small").Record(r.queue.Names.DeadLetters))

	wantIDs(t, r.letterIDs(Filter{}), 0, 1)
	if got := r.stats(); got.Backlog != 1 {
		t.Errorf("the stats are %+v", got)
	}
}

func (r *rig) dropQueueBefore(offset int64) {
	r.t.Helper()
	starts := kadm.Offsets{}
	starts.AddOffset(r.queue.Names.Queue, 0, offset, -1)
	deleted, err := r.kafka.Admin.DeleteRecords(r.t.Context(), starts)
	must(r.t, errors.Join(err, deleted.Error()))
}

// brokerRecord is a letter as Kafka 4.4 writes it.
func (r *rig) brokerRecord(topic, group string, offset int, message string) *kgo.Record {
	record := &kgo.Record{Topic: r.queue.Names.DeadLetters}
	for name, value := range map[string]string{
		"topic": topic, "partition": "0", "offset": strconv.Itoa(offset), "group": group, "delivery.count": "5", "message": message,
	} {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: "__dlq.errors." + name, Value: []byte(value)})
	}
	return record
}

func TestBrokerLetters(t *testing.T) {
	t.Parallel()
	const archived, rejected = "Offset delivery count exceeded the threshold.", "Offset rejected by client."
	r := newRig(t, kafkatest.Start(t), Config{}).setUp(1)
	queue, group := r.queue.Names.Queue, r.queue.Names.Group
	for n := range 4 {
		job := r.letter(n, "k").Job
		r.kafka.Produce(&kgo.Record{Topic: queue, Value: job.Value, Headers: job.Headers})
	}
	r.dropQueueBefore(1)
	r.kafka.Produce((&wire.Copy{Job: r.letter(9, "k").Job, Attempts: 2}).Record(r.queue.Names.Retry))
	r.kafka.Produce(
		r.letter(1, "k").Record(r.queue.Names.DeadLetters),
		r.brokerRecord(queue, group, 0, archived),
		r.brokerRecord(queue, group, 1, rejected),
		r.brokerRecord(queue, group, 2, archived),
		r.brokerRecord(queue, group, 3, rejected),
		r.brokerRecord(queue, "another", 3, rejected),
		r.brokerRecord(r.queue.Names.Retry, r.queue.Names.Retry, 0, archived),
	)

	type summary struct {
		ID, Value      string
		Reason         shareq.Reason
		Attempts       int
		ByBroker, Gone bool
	}
	var got []summary
	for _, l := range r.storedLetters(Filter{}) {
		got = append(got, summary{l.ID, string(l.Value), shareq.Reason(l.Reason), l.Attempts, l.ByBroker, l.Pointer})
	}
	want := []summary{
		{"job-1", `{"n":1}`, shareq.ReasonExhausted, 3, false, false},
		{queue + "/0/0", "", shareq.ReasonDeliveryLimit, 5, true, true},
		{"job-2", `{"n":2}`, shareq.ReasonDeliveryLimit, 5, true, false},
		{"job-3", `{"n":3}`, ReasonUnrecorded, 5, true, false},
		{"job-9", `{"n":9}`, shareq.ReasonDeliveryLimit, 7, true, false},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("letters (-want +got):\n%s", diff)
	}
	if got := r.stats().DeadLetters; got != 5 {
		t.Errorf("the stats count %d letters", got)
	}

	// The purge cuts the worker's letter off, and its twin must not take its place.
	result, err := r.Purge(t.Context(), Filter{IDs: []string{"job-1"}}, ChangeOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 1, Done: 1})
	if ids := r.letterIDs(Filter{}); slices.Contains(ids, "job-1") {
		t.Fatalf("after the purge there are %v", ids)
	}
	result, err = r.Replay(t.Context(), Filter{All: true}, ReplayOptions{})
	wantResult(t, result, err, ChangeResult{Matched: 4, Done: 3, Skipped: 1})
	if again := r.copies()["job-9"]; len(again) != 2 || again[1].Attempts != 0 || again[1].Source != again[0].Source {
		t.Errorf("the retry's copies are %+v", again)
	}
}
