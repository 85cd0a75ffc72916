package timer

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// laneBytes bounds what is unconfirmed in one partition, and so a batch: to read
	// one record again is to fetch its whole batch. A larger record travels alone.
	// kgo's own limit on batches would refuse it.
	laneBytes = 64 << 10

	recordOverhead = 16

	metadataAge = 250 * time.Millisecond // how long a new leader may go unnoticed
)

func newProducerClient(kafka []kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(kafka, []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(maxBatchBytes),
		kgo.MaxDecompressBatchBytes(wire.MaxBatchBytes),
		kgo.MaxBufferedRecords(1 << 30), // the lanes are the limit
		kgo.MaxBufferedBytes(0),
		kgo.RecordDeliveryTimeout(0),
		kgo.MetadataMinAge(metadataAge),
	})...)
}

// producer writes to one topic in small batches, in order within a partition.
type producer struct {
	client *kgo.Client
	topic  string
	known  atomic.Pointer[[]*lane]
	asking *semaphore.Weighted
	turn   atomic.Uint32
}

func newProducer(client *kgo.Client, topic string) *producer {
	return &producer{client: client, topic: topic, asking: semaphore.NewWeighted(1)}
}

// lanes returns a lane for each partition that the topic had when first asked.
func (p *producer) lanes(ctx context.Context) ([]*lane, error) {
	if known := p.known.Load(); known != nil {
		return *known, nil
	}
	if err := p.asking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.asking.Release(1)
	if known := p.known.Load(); known != nil {
		return *known, nil
	}
	topic, err := p.describe(ctx)
	if err != nil {
		return nil, err
	}
	lanes := make([]*lane, len(topic.Partitions))
	for i := range lanes {
		lanes[i] = p.newLane(int32(i))
	}
	p.known.Store(&lanes)
	return lanes, nil
}

func (p *producer) newLane(partition int32) *lane {
	return &lane{producer: p, partition: partition, room: semaphore.NewWeighted(laneBytes)}
}

// describe gives a new topic a moment to reach the broker that is asked.
func (p *producer) describe(ctx context.Context) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &p.topic}}
	req.IncludeTopicAuthorizedOperations = true
	for try := 1; ; try++ {
		resp, err := req.RequestWith(ctx, p.client)
		if err != nil {
			return kmsg.MetadataResponseTopic{}, err
		}
		err = kerr.UnknownTopicOrPartition
		for _, topic := range resp.Topics {
			if topic.ErrorCode != 0 {
				err = kerr.ErrorForCode(topic.ErrorCode)
			} else if len(topic.Partitions) > 0 {
				return topic, nil
			}
		}
		if try == 5 || !kerr.IsRetriable(err) || !sleep(ctx, time.Duration(try)*100*time.Millisecond) {
			return kmsg.MetadataResponseTopic{}, err
		}
	}
}

// partitionOf is part of the stored format: all versions must agree on it.
func partitionOf(key []byte, partitions int) int32 {
	return int32(crc32.ChecksumIEEE(key) % uint32(partitions))
}

// writeSpread writes to the partitions in turn, passing over those that do not answer.
func (p *producer) writeSpread(ctx context.Context, record *kgo.Record) error {
	lanes, err := p.lanes(ctx)
	if err != nil {
		return p.explain(err)
	}
	var next *lane
	for range lanes {
		if next = lanes[p.turn.Add(1)%uint32(len(lanes))]; next.silence() < time.Second {
			break
		}
	}
	return next.write(ctx, record)
}

func (p *producer) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write to topic %q: %w", p.topic, err)
}

// lane is the way to one partition.
type lane struct {
	producer  *producer
	partition int32
	room      *semaphore.Weighted

	mu          sync.Mutex
	unconfirmed int
	heard       time.Time // the last answer, or the start of the wait for one
}

// write returns when the record is durable or ctx ends. In the second case it may
// yet be written, but not after a later record of this lane.
func (l *lane) write(ctx context.Context, from *kgo.Record) error {
	weight := int64(min(recordBytes(from)+recordOverhead, laneBytes))
	if err := l.room.Acquire(ctx, weight); err != nil {
		return l.producer.explain(err)
	}
	l.track(+1)
	done := make(chan error, 1)
	record := &kgo.Record{
		Topic: l.producer.topic, Partition: l.partition,
		Key: from.Key, Value: from.Value, Headers: slices.Clone(from.Headers), // hooks may change headers
	}
	// kgo fails a partition's other records along with one whose context has ended.
	l.producer.client.Produce(context.Background(), record, func(_ *kgo.Record, err error) {
		l.track(-1)
		l.room.Release(weight)
		done <- err
	})
	select {
	case err := <-done:
		return l.producer.explain(err)
	case <-ctx.Done():
		return l.producer.explain(ctx.Err())
	}
}

func (l *lane) track(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if change < 0 || l.unconfirmed == 0 {
		l.heard = time.Now()
	}
	l.unconfirmed += change
}

// silence returns how long the partition has owed an answer.
func (l *lane) silence() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unconfirmed == 0 {
		return 0
	}
	return time.Since(l.heard)
}

// problem reports a long silence, because kgo retries without end and without a word.
func (l *lane) problem() error {
	if silence := l.silence(); silence > 10*time.Second {
		return fmt.Errorf("partition %d of topic %q has confirmed no write for %v", l.partition, l.producer.topic, silence.Round(time.Second))
	}
	return nil
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
