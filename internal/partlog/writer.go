package partlog

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/wire"
)

// Values of [Write.Partition] that leave the choice to the writer.
const (
	// KeyPartition is the key's partition, among those that the topic had at the
	// writer's first write. So a key stays in place when partitions are added.
	KeyPartition int32 = -1

	// AnyPartition takes the partitions in turn, a batch at a time in a flood, and passes over those that do not answer.
	AnyPartition int32 = -2
)

const (
	// MaxBatchBytes has room for the largest record inside another, inside a batch.
	MaxBatchBytes = wire.MaxRecordBytes + 64<<10

	writerBytes = 4 << 20

	metadataAge = 250 * time.Millisecond // how long a new leader may go unnoticed

	// maxSilence is when a partition that owes an answer becomes a problem. kgo
	// retries without end and without a word.
	maxSilence = 10 * time.Second
)

// Write is a record to be written.
type Write struct {
	Partition int32
	Key       []byte
	Size      int // of the record's key, value and headers

	// Body returns the value and headers when the write's turn comes, again if it is
	// retried, and never after Done. Without it the record is a tombstone.
	Body func() ([]byte, []kgo.RecordHeader)

	// AwaitsAnswer means that the write's context ends it only while it is queued. So after that
	// error the record is sure not to arrive, and another try cannot double it.
	AwaitsAnswer bool

	// At, if set, gets the record's position before Done is called with nil.
	At *wire.Position

	// Done is called once: when all replicas have the record, it has failed, or the
	// write's context ends. It may start other writes, and must not block.
	Done func(error)
}

// Writer writes to one topic in small batches, in order within a partition. What it
// has in flight is bounded in bytes. It is safe for concurrent use.
type Writer struct {
	client *kgo.Client
	topic  string

	mu           sync.Mutex
	queues       queues
	flushes      flushes
	ended        []*pending                       // whose Done is still to be called
	cancelGroups map[<-chan struct{}]*cancelGroup // by their context's Done
	sequence     uint64
	running      bool // the writer's goroutine
	describing   bool
	closed       bool
}

// NewWriter returns a writer with a Kafka client of its own.
func NewWriter(kafka []kgo.Opt, topic string) (*Writer, error) {
	client, err := newProducer(kafka)
	if err != nil {
		return nil, err
	}
	return newWriter(client, topic, writerBytes), nil
}

func newWriter(client *kgo.Client, topic string, bytes int) *Writer {
	w := &Writer{client: client, topic: topic, cancelGroups: map[<-chan struct{}]*cancelGroup{}}
	w.queues.small.limit = bytes / 2
	w.queues.large.limit = bytes / 2
	return w
}

func newProducer(kafka []kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(kafka, []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(maxLinger),
		kgo.ProducerBatchMaxBytes(MaxBatchBytes),
		kgo.MaxDecompressBatchBytes(wire.MaxBatchBytes),
		kgo.MaxBufferedRecords(1 << 30), // the writer sets the limit, so Produce never blocks
		kgo.MaxBufferedBytes(0),
		kgo.RecordDeliveryTimeout(0),
		kgo.MetadataMinAge(metadataAge),
	})...)
}

// Start queues a write and returns at once. If ctx ends while the write is queued,
// it is dropped. If ctx ends later, the record may yet be written, but not after a
// later one of its partition.
func (w *Writer) Start(ctx context.Context, write Write) {
	p := &pending{Write: write, ctx: ctx}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		w.end(p, kgo.ErrClientClosed)
		return
	}
	w.sequence++
	p.sequence = w.sequence
	w.watchContext(p)
	w.queues.add(p)
	if w.queues.partitions == 0 && !w.describing {
		w.describing = true
		go w.countPartitions()
	}
	w.wake()
}

// Write is [Writer.Start] that waits for the result, in place of calling Done.
func (w *Writer) Write(ctx context.Context, write Write) error {
	result := make(chan error, 1)
	write.Done = func(err error) { result <- err }
	w.Start(ctx, write)
	return <-result
}

// Refuse calls done with err as a write's Done would be called.
func (w *Writer) Refuse(err error, done func(error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end(&pending{Write: Write{Done: done}}, err)
}

// Close fails the writes that are still under way.
func (w *Writer) Close() {
	w.mu.Lock()
	w.closed = true
	for _, queue := range w.queues.all() {
		w.endAll(queue, kgo.ErrClientClosed)
	}
	w.mu.Unlock()
	w.client.Close()
}

// Problem reports a partition that has long owed an answer.
func (w *Writer) Problem() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pq := range w.queues.byPartition {
		if silence := pq.silence(); silence > maxSilence {
			return fmt.Errorf("partition %d of topic %q has confirmed no write for %v", pq.partition, w.topic, silence.Round(time.Second))
		}
	}
	return nil
}

func (w *Writer) countPartitions() {
	topic, err := describe(w.client.Context(), w.client, w.topic)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.describing = false
	if err != nil {
		w.endAll(&w.queues.unrouted, err)
		return
	}
	w.queues.setPartitions(len(topic.Partitions))
	w.wake()
}

// end has Done called, unless the write has ended before. The caller holds mu.
func (w *Writer) end(p *pending, err error) {
	w.wake()
	if p.ended {
		return
	}
	p.ended = true
	if err != nil {
		p.err = fmt.Errorf("write to topic %q: %w", w.topic, err)
	}
	w.unwatchContext(p)
	p.dequeue()
	w.ended = append(w.ended, p)
}

func (w *Writer) endAll(queue *list.List, err error) {
	for queue.Len() > 0 {
		w.end(first(queue), err)
	}
}

// wake starts the writer's goroutine if it is not running. The caller holds mu.
func (w *Writer) wake() {
	if !w.running {
		w.running = true
		go w.run()
	}
}

func (w *Writer) run() {
	for {
		w.mu.Lock()
		next, to := w.take()
		ended := w.ended
		w.ended = nil
		idle := next == nil && len(ended) == 0
		mustFlush := idle && w.flushes.begin()
		w.running = !idle
		w.mu.Unlock()
		if mustFlush {
			flush(w.client)
		}
		if idle {
			return
		}
		if next != nil {
			w.send(next, to)
		}
		for _, p := range ended {
			done := p.Done
			p.Body, p.Done = nil, nil // kgo may hold p for much longer
			done(p.err)
		}
	}
}

// take returns the next write to send, counted as in flight; or nil. The caller holds mu.
func (w *Writer) take() (*pending, *partitionQueue) {
	for {
		p, to := w.queues.next()
		if p == nil {
			return nil, nil
		}
		if err := p.ctx.Err(); err != nil {
			w.end(p, err)
			continue
		}
		w.queues.sent(p, to)
		p.afterFlush = w.flushes.add()
		return p, to
	}
}

func (w *Writer) send(p *pending, to *partitionQueue) {
	record := &kgo.Record{Topic: w.topic, Partition: to.partition, Key: p.Key}
	if p.Body != nil {
		record.Value, record.Headers = p.Body()
		record.Headers = slices.Clone(record.Headers) // hooks may change them
	}
	// kgo fails a partition's other records along with one whose context has ended.
	w.client.Produce(context.Background(), record, func(written *kgo.Record, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if err == nil && p.At != nil && !p.ended {
			*p.At = wire.PositionOf(written)
		}
		w.answered(p, to, err)
	})
}

// answered takes in kgo's result for a write. The caller holds mu.
func (w *Writer) answered(p *pending, from *partitionQueue, err error) {
	w.queues.answered(p, from)
	w.flushes.remove(p.afterFlush)
	w.wake() // the partition has room again
	mayHaveShared := p.bytes() < BatchBytes
	if produce.TooLarge(err) && mayHaveShared && !p.ended && !w.closed {
		from.retryAlone(p)
		return
	}
	if err == nil {
		for _, earlier := range from.replacedBy(p) { // sent now, it would undo p
			w.end(earlier, nil)
		}
	}
	w.end(p, err)
}
