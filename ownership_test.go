package shareq_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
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
			clear(mux.Periodics()[0].Value)
			checkEqual(t, []string{"first", "shareq-kind:raw", "shareq-id:" + id}, recordLines(record)[1:])
			checkEqual(t, "first", string(mux.Periodics()[0].Value))

			msg := &shareq.Message{Value: []byte("first")}
			decoded, err := task.Decode(msg)
			kafkatest.Must(t, err)
			clear(decoded)
			checkEqual(t, "first", string(msg.Value))
		})
	}
}

func TestAnUnconfirmedJobKeepsItsBytes(t *testing.T) {
	c := kafkatest.Start(t)
	for name, task := range bytesTasks {
		t.Run(name, func(t *testing.T) {
			client := c.NewClient(kgo.ManualFlushing())
			ctx, cancel := context.WithCancel(t.Context())
			args, header := []byte("first"), []byte("acme")
			queue := queueOn(t, client, c.Topic(1), shareq.WithEnqueueHook(func(_ context.Context, record *kgo.Record) func(error) {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: "tenant", Value: header})
				record.Context = t.Context() // so that the client sends it after the caller has given up
				return nil
			}))
			result := make(chan error, 1)
			go func() {
				_, err := task.Enqueue(ctx, queue, args, shareq.ID("a"))
				result <- err
			}()
			kafkatest.Eventually(t, "the job is buffered", func() bool { return client.BufferedProduceRecords() == 1 })
			cancel()
			if err := kafkatest.Receive(t, "the enqueue to return", result); !errors.Is(err, shareq.ErrEnqueueUnconfirmed) {
				t.Fatalf("got %v", err)
			}
			clear(args)
			clear(header)
			kafkatest.Must(t, client.Flush(t.Context()))
			checkEqual(t, []string{"a", "first", "shareq-kind:raw", "shareq-id:a", "tenant:acme"}, recordLines(c.Records(queue.Name())[0]))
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
