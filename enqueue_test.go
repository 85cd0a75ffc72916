package shareq_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
)

var rawTask = shareq.NewTask[[]byte]("raw")

func queueOn(t *testing.T, client *kgo.Client, name string, opts ...shareq.QueueOption) *shareq.Queue {
	t.Helper()
	queue, err := shareq.NewQueue(client, name, opts...)
	kafkatest.Must(t, err)
	return queue
}

func recordLines(r *kgo.Record) []string {
	lines := []string{string(r.Key), string(r.Value)}
	for _, h := range r.Headers {
		lines = append(lines, h.Key+":"+string(h.Value))
	}
	return lines
}

func TestEnqueueWritesTheDocumentedRecord(t *testing.T) {
	c := kafkatest.Start(t)
	topic := c.Topic(1)
	queue := queueOn(t, c.Client, " "+topic+"\n")
	at := time.Date(2030, 1, 2, 17, 4, 5, 0, time.FixedZone("", 2*60*60))

	plain, err := shipOrder.Enqueue(t.Context(), queue, order{Number: 9007199254740993})
	kafkatest.Must(t, err)
	id, err := shipOrder.Enqueue(t.Context(), queue, order{Number: 17},
		shareq.ID(" order-17 "), shareq.Key("key"), shareq.Header("tenant", "acme"), shareq.At(at), shareq.Deadline(at.Add(time.Second/2)))
	kafkatest.Must(t, err)
	checkEqual(t, "order-17", id)
	empty := shareq.NewTask[*wrapperspb.StringValue](shareq.NoKind, protobuf)
	_, err = empty.Enqueue(t.Context(), queue, wrapperspb.String(""), shareq.ID("x"))
	kafkatest.Must(t, err)

	records := c.Records(topic)
	checkEqual(t, []string{plain, `{"Number":9007199254740993}`, "shareq-kind:order.ship", "shareq-id:" + plain}, recordLines(records[0]))
	checkEqual(t, []string{
		"key", `{"Number":17}`, "shareq-kind:order.ship", "shareq-id:order-17", "tenant:acme",
		"shareq-at:2030-01-02T15:04:05Z", "shareq-deadline:2030-01-02T15:04:05.5Z",
	}, recordLines(records[1]))
	checkEqual(t, []string{"x", "", "shareq-id:x"}, recordLines(records[2]))
	if _, err := empty.Decode(&shareq.Message{Value: records[2].Value}); err != nil {
		t.Errorf("an empty message did not survive Kafka: %v", err)
	}
}

func TestEnqueueManyReturnsIDsInOrderAndUsesEveryPartition(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(4))
	orders := make([]order, 200)
	for i := range orders {
		orders[i].Number = int64(i)
	}
	ids, err := shipOrder.EnqueueMany(t.Context(), queue, orders)
	kafkatest.Must(t, err)
	found, partitions := make([]string, len(orders)), map[int32]bool{}
	for _, record := range c.Records(queue.Name()) {
		args, err := shipOrder.Decode(&shareq.Message{Value: record.Value})
		kafkatest.Must(t, err)
		found[args.Number], partitions[record.Partition] = string(record.Key), true
	}
	checkEqual(t, ids, found)
	checkEqual(t, len(orders), len(slices.Compact(slices.Sorted(slices.Values(ids)))))
	checkEqual(t, 4, len(partitions))

	ids, err = shipOrder.EnqueueMany(t.Context(), queue, nil)
	if len(ids) != 0 || err != nil {
		t.Errorf("no jobs gave %v, %v", ids, err)
	}
}

func TestEnqueueManySaysWhichJobsFailed(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(1))
	ids, err := rawTask.EnqueueMany(t.Context(), queue, [][]byte{{1}, make([]byte, 2<<20), {3}})
	partial, ok := errors.AsType[*shareq.EnqueueError](err)
	if !ok || len(ids) != 3 || partial.Errs[0] != nil || partial.Errs[2] != nil ||
		!errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, shareq.ErrEnqueueUnconfirmed) {
		t.Fatalf("got %v, %v", ids, err)
	}
	checkError(t, err, "1 of 3 jobs failed")
	checkError(t, partial.Errs[1], "ProducerBatchMaxBytes")
	checkEqual(t, 2, len(c.Records(queue.Name())))
}

func TestBadInputIsRefusedAndNothingIsSent(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(1))
	now := time.Now()
	for want, opts := range map[string][]shareq.EnqueueOption{
		"1 to 255 bytes, not 0":      {shareq.ID(" ")},
		"1 to 255 bytes, not 256":    {shareq.ID(strings.Repeat("x", 256))},
		"reserved":                   {shareq.Header(" Shareq-Kind", "x")},
		"the year 10000":             {shareq.At(time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC))},
		"the year -1":                {shareq.Deadline(time.Date(-1, 1, 1, 0, 0, 0, 0, time.UTC))},
		"after its deadline":         {shareq.After(time.Hour), shareq.Deadline(now)},
		"257 headers":                slices.Repeat([]shareq.EnqueueOption{shareq.Header("a", "b")}, 255),
		"over the limit of 65536":    {shareq.Header("a", strings.Repeat("x", 64<<10))},
		"over the limit of 16777216": {shareq.Key(strings.Repeat("x", 16<<20))},
	} {
		_, err := shipOrder.Enqueue(t.Context(), queue, order{}, opts...)
		checkError(t, err, want)
		_, _, err = shipOrder.Record(t.Context(), queue, order{}, opts...)
		checkError(t, err, want)
	}
	_, err := shipOrder.EnqueueMany(t.Context(), queue, []order{{}, {}}, shareq.ID("a"))
	checkError(t, err, "many jobs one id")
	_, err = shareq.NewTask[float64]("k").EnqueueMany(t.Context(), queue, []float64{1, math.NaN()})
	checkError(t, err, "at index 1")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err = shipOrder.Enqueue(cancelled, queue, order{}); !errors.Is(err, context.Canceled) || errors.Is(err, shareq.ErrEnqueueUnconfirmed) {
		t.Errorf("a context that had ended gave %v", err)
	}
	_, err = shipOrder.Enqueue(t.Context(), queue, order{})
	kafkatest.Must(t, err)
	checkEqual(t, 1, len(c.Records(queue.Name())))
}

func TestAfterCountsFromTheEnqueue(t *testing.T) {
	queue := unconnectedQueue(t)
	bubble.Test(t, func(t *testing.T) {
		delay := shareq.After(time.Minute)
		time.Sleep(time.Hour)
		record, _, err := shipOrder.Record(t.Context(), queue, order{}, delay)
		kafkatest.Must(t, err)
		job, err := wire.ParseJob(record)
		kafkatest.Must(t, err)
		checkEqual(t, time.Minute, time.Until(job.Due))
	})
}

func TestHooksNestAroundEachJob(t *testing.T) {
	c := kafkatest.Start(t)
	var calls []string
	hook := func(name string) shareq.QueueOption {
		return shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: fmt.Append(nil, len(record.Value))})
			return func(err error) { calls = append(calls, fmt.Sprint(name, " ", err == nil)) }
		})
	}
	silent := shareq.WithEnqueueHook(func(context.Context, *kgo.Record) func(error) { return nil })
	queue := queueOn(t, c.Client, c.Topic(1), hook("a"), silent, hook("b"))

	_, _ = rawTask.EnqueueMany(t.Context(), queue, [][]byte{{1}, make([]byte, 2<<20)}, shareq.Header("own", "x"))
	built, _, err := rawTask.Record(t.Context(), queue, []byte{1, 2})
	kafkatest.Must(t, err)
	checkEqual(t, []string{"b true", "a true", "b false", "a false", "b true", "a true"}, calls)
	records := c.Records(queue.Name())
	checkEqual(t, 1, len(records))
	checkEqual(t, []string{"own:x", "a:1", "b:1"}, recordLines(records[0])[4:])
	checkEqual(t, []string{"a:2", "b:2"}, recordLines(built)[4:])
}

func TestAHookCannotPushAJobPastTheLimits(t *testing.T) {
	c := kafkatest.Start(t)
	var results []error
	queue := queueOn(t, c.Client, c.Topic(1), shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
		if len(record.Value) > 1 {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "baggage", Value: make([]byte, wire.MaxHeaderBytes)})
		}
		return func(err error) { results = append(results, err) }
	}))
	_, err := rawTask.EnqueueMany(t.Context(), queue, [][]byte{{1}, {1, 2}, {1}})
	checkError(t, err, "at index 1")
	_, _, err = rawTask.Record(t.Context(), queue, []byte{1, 2})
	checkError(t, err, "over the limit of 65536")
	checkEqual(t, 3, len(results))
	for _, err := range results {
		checkError(t, err, "over the limit of 65536")
	}
	checkEqual(t, 0, len(c.Records(queue.Name())))
}

func TestAHookThatAppendsChangesNoOtherJob(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(1), shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
		record.Key, record.Headers = append(record.Key, '!'), append(record.Headers, kgo.RecordHeader{Key: "hook", Value: record.Value})
		return nil
	}))
	ids, err := rawTask.EnqueueMany(t.Context(), queue, [][]byte{[]byte("0"), []byte("1")})
	kafkatest.Must(t, err)
	records := c.Records(queue.Name())
	checkEqual(t, len(ids), len(records))
	for i, record := range records {
		checkEqual(t, ids[i]+"!", string(record.Key))
		checkEqual(t, []string{"shareq-kind:" + rawTask.Kind(), "shareq-id:" + ids[i], fmt.Sprint("hook:", i)}, recordLines(record)[2:])
	}
}
