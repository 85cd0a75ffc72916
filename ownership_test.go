package shareq_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/registry"
)

// bytesTasks hand their arguments' bytes straight through, as a zero-copy codec does.
var bytesTasks = map[string]shareq.Task[[]byte]{
	"raw": rawTask,
	"custom": shareq.NewTask[[]byte]("raw", shareq.WithCodec(
		func(args *[]byte) ([]byte, error) { return *args, nil },
		func(data []byte, args *[]byte) error { *args = data; return nil })),
}

func TestArgumentsAndValueShareNoBytes(t *testing.T) {
	for name, task := range bytesTasks {
		t.Run(name, func(t *testing.T) {
			args := []byte("first")
			record, id, err := task.Record(t.Context(), unconnectedQueue(t), args)
			kafkatest.Must(t, err)
			mux := shareq.NewMux()
			kafkatest.Must(t, task.Schedule(mux, "tick", shareq.Every(time.Hour), args))
			clear(args)
			clear(record.Key)
			checkEqual(t, []string{"first", "shareq-kind:raw", "shareq-id:" + id}, recordLines(record)[1:])
			checkEqual(t, "first", string(registry.Of(mux).Schedules[0].Value))

			msg := &shareq.Message{Value: []byte("first")}
			decoded, err := task.Decode(msg)
			kafkatest.Must(t, err)
			clear(decoded)
			checkEqual(t, "first", string(msg.Value))
		})
	}
}

// buffered is a kgo hook that hands out each record that the client holds.
type buffered chan *kgo.Record

func (b buffered) OnProduceRecordBuffered(record *kgo.Record) { b <- record }

// The client may still send a record after its enqueue has returned.
func TestTheClientsRecordSharesNoBytesWithTheCaller(t *testing.T) {
	c := kafkatest.Start(t)
	for name, task := range bytesTasks {
		t.Run(name, func(t *testing.T) {
			held := make(buffered, 1)
			args, header := []byte("first"), []byte("acme")
			queue := queueOn(t, c.NewClient(kgo.WithHooks(held)), c.Topic(1), shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: "tenant", Value: header})
				return nil
			}))
			_, err := task.Enqueue(t.Context(), queue, args, shareq.ID("a"))
			kafkatest.Must(t, err)
			clear(args)
			clear(header)
			checkEqual(t, []string{"a", "first", "shareq-kind:raw", "shareq-id:a", "tenant:acme"}, recordLines(<-held))
		})
	}
}

func TestAHookThatChangesBytesChangesNoOtherJob(t *testing.T) {
	c := kafkatest.Start(t)
	queue := queueOn(t, c.Client, c.Topic(1), shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
		record.Key[0]++
		return nil
	}))
	_, err := shipOrder.EnqueueMany(t.Context(), queue, make([]order, 2), shareq.Key("a"))
	kafkatest.Must(t, err)
	records := c.Records(queue.Name())
	checkEqual(t, "bb", string(records[0].Key)+string(records[1].Key))
}
