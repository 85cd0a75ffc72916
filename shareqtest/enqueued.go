package shareqtest

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

// EnqueuedJob is a job as its producer wrote it. Attempt and MaxAttempts are 0.
type EnqueuedJob[T any] struct {
	shareq.Job[T]
	Due time.Time // zero if it is not delayed
}

// Enqueued returns the task's jobs that were ever enqueued to a queue, whether or not a
// worker has run them. One of a transaction counts once that has committed. Those sent through
// the broker's [Broker.Client] or [Broker.Queue] are in the order of their sending. It ends the
// test if one cannot be decoded.
func Enqueued[T any](b *Broker, queue string, task shareq.Task[T]) []EnqueuedJob[T] {
	b.t.Helper()
	queue = b.Queue(queue).Name()
	topicID, err := kafkalog.TopicID(b.t.Context(), b.client, wire.Position{Topic: queue})
	b.must(err)
	var jobs []EnqueuedJob[T]
	for _, record := range b.committedRecords(queue) {
		job, err := wire.Kinds(nil).ParseJob(record, topicID)
		if job.Kind != task.Kind() {
			continue
		}
		msg := shareq.Message{
			ID: job.ID, Kind: job.Kind, Queue: queue, Key: job.Key, Value: job.Value, Headers: job.Headers,
			EnqueuedAt: job.EnqueuedAt, Deadline: job.Deadline, Source: shareq.Position(job.Source), TopicID: job.TopicID,
			Batch: shareq.Batch(job.Batch.View()),
		}
		if open(b.t.Context(), b.keys, &msg) != nil {
			b.t.Fatalf("shareqtest: job %q is sealed, and Broker.Keys does not open it", job.ID)
		}
		args, decodeErr := task.Decode(&msg)
		if err := cmp.Or(err, decodeErr); err != nil {
			b.t.Fatalf("shareqtest: job %q: %v", job.ID, err)
		}
		jobs = append(jobs, EnqueuedJob[T]{shareq.Job[T]{Message: msg, Args: args}, job.Due})
	}
	slices.SortStableFunc(jobs, func(x, y EnqueuedJob[T]) int {
		return cmp.Compare(b.order.of(x.Source), b.order.of(y.Source))
	})
	return jobs
}

func (b *Broker) committedRecords(topic string) (records []*kgo.Record) {
	b.t.Helper()
	spans, err := kafkalog.Spans(b.t.Context(), b.client, topic)
	b.must(err)
	for _, span := range spans {
		for entry, err := range kafkalog.ReadOutcomes(b.t.Context(), b.client, topic, span) {
			b.must(err)
			if entry.Outcome == kafkalog.TxCommitted {
				records = append(records, entry.Record)
			}
		}
	}
	return records
}

// sendOrder is a kgo hook that numbers a client's records. Partitions have no order
// among them, and timestamps are too coarse to give one.
type sendOrder struct {
	mu      sync.Mutex
	count   int
	pending map[*kgo.Record]int
	written map[shareq.Position]int
}

func newSendOrder() *sendOrder {
	return &sendOrder{pending: map[*kgo.Record]int{}, written: map[shareq.Position]int{}}
}

func (o *sendOrder) OnProduceRecordBuffered(record *kgo.Record) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.count++
	o.pending[record] = o.count
}

func (o *sendOrder) OnProduceRecordUnbuffered(record *kgo.Record, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.written[shareq.Position(wire.PositionOf(record))] = o.pending[record]
	}
	delete(o.pending, record)
}

// of returns 0 for another client's record.
func (o *sendOrder) of(at shareq.Position) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.written[at]
}
