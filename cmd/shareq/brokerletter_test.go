package main

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestLettersThatTheBrokerWrites(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.Start(t)
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "test", "1"
	offers, err := req.RequestWith(t.Context(), kafka.Client)
	must(t, err)
	if !kafkatest.Real() || !slices.ContainsFunc(offers.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "share.version" && f.MaxVersionLevel >= 2
	}) {
		t.Skip("needs Kafka 4.4 or later, with share.version 2")
	}
	s := siteOn(t, kafka)
	brokerTopic := "dlq." + s.queue
	kafka.CreateTopic(brokerTopic, 1, "errors.deadletterqueue.group.enable=true")
	kafka.SetGroup(s.queue, "errors.deadletterqueue.topic.name="+brokerTopic, "share.delivery.count.limit=5")

	// A consumer that is no shareq worker spends all deliveries of the first job.
	s.run("enqueue", s.queue, "raw", `{"n":9007199254740993}`, "--id", "archived")
	consumer := kafka.NewClient(kgo.ShareGroup(s.queue), kgo.ConsumeTopics(s.queue), kgo.FetchMaxWait(100*time.Millisecond))
	patience, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
	defer cancel()
	for deliveries := 0; deliveries < 5; {
		fetches := consumer.PollFetches(patience)
		must(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			record.Ack(kgo.AckRelease)
			deliveries++
		}
		must(t, consumer.FlushAcks(patience))
	}
	consumer.Close()

	ran := make(chan shareq.Job[[]byte], 9)
	work(t, s.workerConfig(), func(_ context.Context, job shareq.Job[[]byte]) error {
		if job.ID == "rejected" {
			return shareq.Permanent(errors.New("no luck"))
		}
		ran <- job
		return nil
	})
	s.run("enqueue", s.queue, "raw", "--id", "rejected")
	kafkatest.Eventually(t, "the broker has written a letter for each", func() bool { return len(kafka.Records(brokerTopic)) == 2 })

	want := []letter{
		{"archived", "raw", "delivery_limit", "Offset delivery count exceeded the threshold.", "pending", []byte(`{"n":9007199254740993}`), true},
		{"rejected", "raw", "permanent", "no luck", "pending", []byte(`{}`), false},
	}
	if diff := cmp.Diff(want, s.letters()); diff != "" {
		t.Fatalf("letters (-want +got):\n%s", diff)
	}
	s.expect(0, "Replayed 1 dead letter.", "dlq", "replay", "--reason", "delivery-limit")
	if job := kafkatest.Receive(t, "the replayed job", ran); job.ID != "archived" || job.Attempt != 1 {
		t.Errorf("attempt %d of %s ran", job.Attempt, job.ID)
	}
	s.expect(0, "Purged 2 dead letters.", "dlq", "purge", "--state", "all", "--yes")
	if left := kafka.Records(brokerTopic); len(left) > 0 {
		t.Errorf("%d of the broker's letters are left", len(left))
	}
}
