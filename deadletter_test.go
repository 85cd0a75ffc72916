package shareq_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

var failedAt = time.Date(2030, 1, 2, 16, 0, 0, 0, time.UTC)

// letterFor returns what a worker writes for a job that failed after a retry.
func letterFor(t *testing.T, record *kgo.Record) *wire.Letter {
	job, err := wire.ParseJob(record)
	kafkatest.Must(t, err)
	retry, err := wire.ParseCopy((&wire.Copy{Job: job, Attempts: 1}).Record("retry"))
	kafkatest.Must(t, err)
	return &wire.Letter{
		Job: retry.Job, Queue: record.Topic, Group: "shippers", Reason: "exhausted", Error: "no stock",
		Attempts: 2, FailedAt: failedAt, Rejected: wire.Position{Topic: "retry"},
	}
}

func readLetters(t *testing.T, c *kafkatest.Cluster, topic string) (letters []shareq.DeadLetter, errs []error) {
	for letter, err := range shareq.ReadDeadLetters(t.Context(), c.Client, topic) {
		letters, errs = append(letters, letter), append(errs, err)
	}
	return letters, errs
}

func TestReadDeadLettersGoesOnPastAForeignRecord(t *testing.T) {
	c := kafkatest.Start(t)
	topic, dlq := c.Topic(1), c.Topic(1)
	args := order{Number: 9007199254740993}
	id, err := shipOrder.Enqueue(t.Context(), queueOn(t, c.Client, topic), args, shareq.Header("tenant", "acme"), shareq.Deadline(failedAt))
	kafkatest.Must(t, err)
	source := c.Records(topic)[0]
	c.Produce(&kgo.Record{Topic: dlq, Value: []byte("foreign")}, letterFor(t, source).Record(dlq))

	letters, errs := readLetters(t, c, dlq)
	checkEqual(t, 2, len(letters))
	checkError(t, errs[0], dlq+"/0/0: the record was not written by a shareq worker")
	kafkatest.Must(t, errs[1])
	checkEqual(t, []shareq.DeadLetter{{Position: shareq.Position{Topic: dlq}}, {
		Message: shareq.Message{
			ID: id, Kind: "order.ship", Queue: topic, Key: source.Key, Value: source.Value, Headers: source.Headers,
			Attempt: 2, EnqueuedAt: source.Timestamp, Deadline: failedAt, Source: shareq.Position{Topic: topic},
		},
		Group: "shippers", Reason: shareq.ReasonExhausted, Error: "no stock", FailedAt: failedAt,
		Position: shareq.Position{Topic: dlq, Offset: 1},
	}}, letters)
	decoded, err := shipOrder.Decode(&letters[1].Message)
	kafkatest.Must(t, err)
	checkEqual(t, args, decoded)

	for letter, err := range shareq.ReadDeadLetters(t.Context(), c.Client, dlq) {
		checkError(t, err, letter.Position.String())
		break // the runtime panics if the sequence goes on
	}
}

func TestAPointerLetterGetsItsPayloadWhileTheSourceHasIt(t *testing.T) {
	c := kafkatest.Start(t)
	topic, dlq := c.Topic(1), c.Topic(1)
	ids, err := shipOrder.EnqueueMany(t.Context(), queueOn(t, c.Client, topic), []order{{Number: 1}, {Number: 2}}, shareq.Header("tenant", "acme"))
	kafkatest.Must(t, err)
	for _, record := range c.Records(topic) {
		letter := letterFor(t, record)
		letter.Pointer = true
		c.Produce(letter.Record(dlq))
	}
	var upTo kadm.Offsets
	upTo.AddOffset(topic, 0, 1, -1)
	_, err = c.Admin.DeleteRecords(t.Context(), upTo)
	kafkatest.Must(t, err)

	letters, errs := readLetters(t, c, dlq)
	kafkatest.Must(t, errors.Join(errs...))
	if gone := letters[0]; !gone.PayloadAtSource || gone.ID != ids[0] || len(gone.Value) != 0 {
		t.Errorf("with its source gone: %+v", gone)
	}
	if whole := letters[1]; whole.PayloadAtSource || whole.ID != ids[1] || string(whole.Value) != `{"Number":2}` || whole.Header("tenant") != "acme" {
		t.Errorf("with its source there: %+v", whole)
	}
}

func TestADamagedPointerLetterIsAnError(t *testing.T) {
	c := kafkatest.Start(t)
	dlq := c.Topic(1)
	letter := letterFor(t, &kgo.Record{Topic: dlq})
	letter.Pointer, letter.Attempts = true, -1
	c.Produce(letter.Record(dlq))
	_, errs := readLetters(t, c, dlq)
	checkError(t, errs[0], "shareq-attempts")
}

func TestReadDeadLettersOfAMissingTopic(t *testing.T) {
	if _, errs := readLetters(t, kafkatest.Start(t), kafkatest.Name()); len(errs) != 1 || !errors.Is(errs[0], kerr.UnknownTopicOrPartition) {
		t.Errorf("got %v", errs)
	}
}
