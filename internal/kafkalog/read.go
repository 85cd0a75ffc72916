// Package kafkalog reads a bounded stretch of a topic with any kgo client, and
// joins no group. Its fetches use the client's fetch connection, so the client
// must not be one that holds share sessions. It starts no goroutine.
package kafkalog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	scanBytes = 512 << 10
	maxTries  = 8
)

// ErrGone means that retention or compaction has removed a record.
var ErrGone = errors.New("the record is no longer in its topic")

// errEmpty is a response with no error and no records, for an offset that the log has.
// It must not pass for the end of the log.
var errEmpty = errors.New("the broker sent no records, though the log goes on; with tiered storage, its remote reads may be slow or over their quota")

var errThrottled = fmt.Errorf("%w Raise this client's consumer_byte_rate or request_percentage", kerr.ThrottlingQuotaExceeded)

// Span is the offsets that a partition holds: from Start up to, not including, End.
type Span struct {
	Partition  int32
	Start, End int64
}

// Spans returns what each partition of a topic holds now, in partition order.
func Spans(ctx context.Context, client *kgo.Client, topic string) ([]Span, error) {
	admin := kadm.NewClient(client)
	starts, err := admin.ListStartOffsets(ctx, topic)
	if err = errors.Join(err, starts.Error()); err != nil {
		return nil, fmt.Errorf("list the start offsets of topic %q: %w", topic, err)
	}
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return nil, fmt.Errorf("list the end offsets of topic %q: %w", topic, err)
	}
	var spans []Span
	for _, partition := range slices.Sorted(maps.Keys(starts[topic])) {
		spans = append(spans, Span{partition, starts[topic][partition].Offset, ends[topic][partition].Offset})
	}
	return spans, nil
}

// Topic yields what the topic held at the call, one partition after another.
// An error ends the sequence.
func Topic(ctx context.Context, client *kgo.Client, topic string) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		spans, err := Spans(ctx, client, topic)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, span := range spans {
			for record, err := range Read(ctx, client, topic, span) {
				if !yield(record, err) || err != nil {
					return
				}
			}
		}
	}
}

// Read yields all the records of one span, or an error, which ends the sequence. It
// holds one response and one decoded batch at a time.
func Read(ctx context.Context, client *kgo.Client, topic string, span Span) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for offset := span.Start; offset < span.End; {
			from := wire.Position{Topic: topic, Partition: span.Partition, Offset: offset}
			batches, err := Fetch(ctx, client, from, scanBytes)
			if errors.Is(err, kerr.OffsetOutOfRange) { // retention or a purge may have overtaken the reader
				if now, _ := Spans(ctx, client, topic); int(span.Partition) < len(now) && now[span.Partition].Start > offset {
					offset = now[span.Partition].Start
					continue
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if !yieldBefore(span.End, batches, yield) {
				return
			}
			if batches.Offset() <= offset {
				yield(nil, fmt.Errorf("read %s: the log ends there, and no longer at %d", from, span.End))
				return
			}
			offset = batches.Offset()
		}
	}
}

// yieldBefore yields the records before an offset, and reports whether to go on.
func yieldBefore(end int64, batches *Batches, yield func(*kgo.Record, error) bool) bool {
	for batches.More() && batches.Offset() < end {
		records, err := batches.Decode()
		if err != nil {
			yield(nil, err)
			return false
		}
		for _, record := range records {
			if record.Offset >= end || !yield(record, nil) {
				return false
			}
		}
	}
	return true
}

// At returns the record at a position, or ErrGone.
func At(ctx context.Context, client *kgo.Client, at wire.Position) (*kgo.Record, error) {
	records, err := BatchAt(ctx, client, at)
	if err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
		return nil, err
	}
	if len(records) == 0 || records[0].Offset != at.Offset {
		return nil, fmt.Errorf("read %s: %w", at, ErrGone)
	}
	return records[0], nil
}

// BatchAt returns the records of one batch, from a position on.
func BatchAt(ctx context.Context, client *kgo.Client, at wire.Position) ([]*kgo.Record, error) {
	batches, err := Fetch(ctx, client, at, 1)
	if err != nil || !batches.More() {
		return nil, err
	}
	return batches.Decode()
}

// Fetch returns about maxBytes of stored batches from a position on, and at least
// one if there is any. It follows a leader that has moved.
func Fetch(ctx context.Context, client *kgo.Client, from wire.Position, maxBytes int32) (*Batches, error) {
	metadataAge := time.Minute
	for try := 1; ; try++ {
		batches, err := fetchOnce(ctx, client, from, maxBytes, metadataAge)
		if err == nil {
			return batches, nil
		}
		if try == maxTries || !Retriable(err) {
			return nil, fmt.Errorf("read %s: %w", from, err)
		}
		metadataAge = time.Nanosecond
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("read %s: %w", from, ctx.Err())
		case <-time.After(time.Duration(try) * 100 * time.Millisecond):
		}
	}
}

// TooLarge reports whether a read met a batch that is over the client's limit once decompressed.
func TooLarge(err error) bool {
	_, ok := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	return ok
}

// Retriable reports whether a read may succeed with fresh metadata or a new connection.
func Retriable(err error) bool {
	return kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err) || errors.Is(err, errEmpty)
}

func fetchOnce(ctx context.Context, client *kgo.Client, from wire.Position, maxBytes int32, metadataAge time.Duration) (*Batches, error) {
	topicID, leader, err := findLeader(ctx, client, from, metadataAge)
	if err != nil {
		return nil, err
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = from.Partition, from.Offset, maxBytes
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.SessionEpoch = maxBytes, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: from.Topic, TopicID: topicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	resp, err := req.RequestWith(ctx, client.Broker(int(leader)))
	if err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return nil, errThrottled // a throttled response comes back bare
	}
	fetched := resp.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(fetched.ErrorCode); err != nil {
		return nil, err
	}
	batches := NewBatches(client, from, fetched.RecordBatches)
	// Compaction leaves no such gap: it keeps a log's last batch, even if that is empty.
	if !batches.More() && from.Offset < fetched.HighWatermark {
		return nil, errEmpty
	}
	return batches, nil
}

// Decompressor returns the client's own, which keeps to its MaxDecompressBatchBytes.
func Decompressor(client *kgo.Client) kgo.Decompressor {
	return client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
}

func findLeader(ctx context.Context, client *kgo.Client, of wire.Position, age time.Duration) (topicID [16]byte, leader int32, err error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &of.Topic}}
	resp, err := client.RequestCachedMetadata(ctx, req, age)
	if err != nil {
		return topicID, 0, err
	}
	for _, topic := range resp.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return topicID, 0, err
		}
		for _, partition := range topic.Partitions {
			if partition.Partition == of.Partition && partition.Leader >= 0 {
				return topic.TopicID, partition.Leader, nil
			}
		}
	}
	return topicID, 0, kerr.LeaderNotAvailable
}
