package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

// releasedQueue is the queue in testdata/first-release.jsonl. It is as long as a
// kafkatest.Name, so that one can replace it inside a timer's fields.
const releasedQueue = "first-release1"

// dumpLine is a topic, if it has partitions, or else a record of one. In a key or value,
// each character stands for the byte of its number.
type dumpLine struct {
	Topic, ID  string
	Partitions int32
	Settings   []string

	Partition  int32
	Key, Value *string
	Headers    [][2]string
}

// releasedSite restores the topics that the first release's worker and command left on Kafka 4.3.2.
// The groups' progress is not among them, so every job in the queue and the retry topic is backlog.
func releasedSite(t *testing.T) site {
	t.Parallel()
	kafka, queue := kafkatest.Start(t), kafkatest.Name()
	dump, err := os.ReadFile("testdata/first-release.jsonl")
	must(t, err)
	producer := kafka.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var topicIDs []string // each old one, and then the new: a ledger names its topic by that
	bytesOf := func(text *string) []byte {
		if text == nil {
			return nil
		}
		data := []byte{}
		for _, r := range strings.NewReplacer(topicIDs...).Replace(*text) {
			data = append(data, byte(r))
		}
		return data
	}
	for _, line := range decodeLines[dumpLine](t, strings.ReplaceAll(string(dump), releasedQueue, queue)) {
		if line.Partitions > 0 {
			kafka.CreateTopic(line.Topic, line.Partitions, line.Settings...)
			topics, err := kafka.Admin.ListTopics(t.Context(), line.Topic)
			must(t, err)
			topicIDs = append(topicIDs, line.ID, topics[line.Topic].ID.String())
			continue
		}
		record := &kgo.Record{Topic: line.Topic, Partition: line.Partition, Key: bytesOf(line.Key), Value: bytesOf(line.Value)}
		for _, h := range line.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: h[0], Value: []byte(h[1])})
		}
		must(t, producer.ProduceSync(t.Context(), record).FirstErr())
	}
	return site{shell{t: t}.with("SHAREQ_BROKERS="+strings.Join(kafka.Brokers, ","), "SHAREQ_QUEUE="+queue), kafka, queue}
}

func TestTheCommandReadsWhatTheFirstReleaseWrote(t *testing.T) {
	s := releasedSite(t)
	if got, want := s.stats(), (stats{Backlog: 9, RetryBacklog: 4, WaitingTimers: 3, DeadLetters: 2}); got != want {
		t.Errorf("the stats are %+v, want %+v", got, want)
	}
	var jobs []string
	for _, l := range slices.Concat(s.letters("--state", "all"), decodeLines[letter](t, s.run("timers", "list", "--json"))) {
		jobs = append(jobs, strings.Join([]string{l.ID, l.State, l.Reason, l.Error, string(l.Args)}, "|"))
	}
	slices.Sort(jobs)
	const args = `{"account":9007199254740993}`
	want := []string{
		"backing-off|waiting||mailbox full|" + args,
		"bad-1|replayed|permanent|no such account|" + args,
		"bad-2|pending|permanent|no such account|" + args,
		`newsletter|waiting|||{"n":2}`,
		`reminder|waiting|||{"n":1}`,
		"worn-out|pending|exhausted|no luck|" + args,
	}
	if diff := cmp.Diff(want, jobs); diff != "" {
		t.Errorf("letters and timers (-want +got):\n%s", diff)
	}
	s.expect(0, "tenant: 7", "dlq", "show", "bad-2")
	s.expect(0, "delete.retention.ms=3600000 is less than a day", "doctor")

	listed := s.schedules()
	if len(listed) != 2 || listed[0].Name != "leap-day" || !listed[0].Last.IsZero() || listed[1].Last.Format(time.RFC3339) != "2026-12-26T20:19:40Z" {
		t.Errorf("the schedules are %+v", listed)
	}
	s.expect(1, "start a worker that has the schedule", "schedules", "run-now", "sweep")
}

func TestTheCommandChangesWhatTheFirstReleaseWrote(t *testing.T) {
	s := releasedSite(t)
	s.run("setup")
	s.expect(0, "Purged 1 dead letter.", "dlq", "purge", "--reason", "exhausted", "--yes")
	s.expect(0, "Replayed 1 dead letter.", "dlq", "replay", "--header", "tenant=7")
	s.expect(0, "Cancelled 1 waiting job.", "timers", "cancel", "--scheduled", "--since", "2100-06-01", "--yes")
	s.expect(0, "Ended the wait of 1 job.", "timers", "run-now", "--retrying")
	s.expect(0, "Ended the wait of 1 job.", "timers", "run-now", "--id", "reminder")

	// This group skips the queue's history, so what it runs comes from the changes.
	s.kafka.SetGroup(s.queue, "share.auto.offset.reset=latest")
	runs := make(chan shareq.Job[[]byte], 99)
	work(t, s.workerConfig(), func(_ context.Context, job shareq.Job[[]byte]) error { runs <- job; return nil })
	for awaited := map[string]int{"bad-2": 1, "reminder": 1, "backing-off": 2}; len(awaited) > 0; {
		job := kafkatest.Receive(t, "the changed jobs", runs)
		if attempt, ok := awaited[job.ID]; ok && job.Attempt != attempt {
			t.Errorf("%s ran as attempt %d", job.ID, job.Attempt)
		}
		delete(awaited, job.ID)
	}
	s.awaitStats(stats{Workers: 1})
}
