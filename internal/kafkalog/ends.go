package kafkalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

// MaxGap is how long a reader of a compacted topic may be away, and still be sure to
// see each tombstone. It is half of the least that any release keeps them for.
const MaxGap = 30 * time.Minute

// bound is a place in a log, as ListOffsets asks for it.
type bound struct {
	timestamp int64
	isolation int8
}

var (
	logStart  = bound{timestamp: -2}
	logEnd    = bound{timestamp: -1}
	stableEnd = bound{timestamp: -1, isolation: 1}
)

// End returns the offset after a partition's last confirmed record.
func End(ctx context.Context, client *kgo.Client, topic string, partition int32) (int64, error) {
	return listOffset(ctx, client, topic, partition, logEnd)
}

// StableEnd returns the first offset of a partition's oldest open transaction, or else its [End].
func StableEnd(ctx context.Context, client *kgo.Client, topic string, partition int32) (int64, error) {
	return listOffset(ctx, client, topic, partition, stableEnd)
}

// Start returns the offset of a partition's first record.
func Start(ctx context.Context, client *kgo.Client, topic string, partition int32) (int64, error) {
	return listOffset(ctx, client, topic, partition, logStart)
}

func listOffset(ctx context.Context, client *kgo.Client, topic string, partition int32, which bound) (int64, error) {
	var offsets []int64
	err := withLeaders(ctx, client, topic, clientAge, func(leaders Leaders) (err error) {
		if int(partition) >= len(leaders) {
			return kerr.UnknownTopicOrPartition
		}
		offsets, err = listOffsets(ctx, client, topic, partition, leaders[partition:partition+1], which)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("list the offsets of partition %d of topic %q: %w", partition, topic, err)
	}
	return offsets[0], nil
}

// Span is the offsets that a partition holds: from Start up to, not including, End.
type Span struct {
	Partition  int32
	Start, End int64
}

// Spans returns what each partition of a topic holds now, in partition order.
func Spans(ctx context.Context, client *kgo.Client, topic string) ([]Span, error) {
	var starts, ends []int64
	err := withLeaders(ctx, client, topic, clientAge, func(leaders Leaders) (err error) {
		if starts, err = listOffsets(ctx, client, topic, 0, leaders, logStart); err == nil {
			ends, err = listOffsets(ctx, client, topic, 0, leaders, logEnd)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the offsets of topic %q: %w", topic, err)
	}
	spans := make([]Span, len(starts))
	for i := range spans {
		spans[i] = Span{Partition: int32(i), Start: starts[i], End: ends[i]}
	}
	return spans, nil
}

// Ends is where a topic's partitions ended at one moment.
type Ends struct {
	Topic   string  `json:"topic"`
	TopicID string  `json:"topic_id"`
	Offsets []int64 `json:"offsets"` // by partition
}

// ReadEnds returns ends that lie after every record confirmed before the call.
func ReadEnds(ctx context.Context, client *kgo.Client, topic string) (Ends, error) {
	ends := Ends{Topic: topic}
	err := withLeaders(ctx, client, topic, fresh, func(leaders Leaders) (err error) {
		ends.TopicID = wire.FormatTopicID(leaders[0].TopicID)
		ends.Offsets, err = listOffsets(ctx, client, topic, 0, leaders, logEnd)
		return err
	})
	if err != nil {
		return Ends{}, fmt.Errorf("list the ends of topic %q: %w", topic, err)
	}
	return ends, nil
}

// withLeaders calls use again if a broker and the client disagree on an epoch. kgo itself
// retries the other errors of an election.
func withLeaders(ctx context.Context, client *kgo.Client, topic string, maxAge time.Duration, use func(Leaders) error) error {
	otherEpoch := func(err error) bool {
		return errors.Is(err, kerr.FencedLeaderEpoch) || errors.Is(err, kerr.UnknownLeaderEpoch)
	}
	return retry(ctx, maxAge, otherEpoch, func(maxAge time.Duration) error {
		leaders, err := findLeaders(ctx, client, topic, maxAge)
		if err != nil {
			return err
		}
		return use(leaders)
	})
}

// listOffsets asks the leaders of consecutive partitions, from first on. Every ListOffsets request is made here.
func listOffsets(ctx context.Context, client *kgo.Client, topic string, first int32, leaders Leaders, which bound) ([]int64, error) {
	wanted := kmsg.ListOffsetsRequestTopic{Topic: topic}
	for i, leader := range leaders {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition = first + int32(i)
		p.CurrentLeaderEpoch = leader.Epoch
		p.Timestamp = which.timestamp
		wanted.Partitions = append(wanted.Partitions, p)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = which.isolation
	req.Topics = []kmsg.ListOffsetsRequestTopic{wanted}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	offsets := slices.Repeat([]int64{-1}, len(leaders))
	for _, answers := range resp.Topics {
		for _, answer := range answers.Partitions {
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				return nil, err
			}
			if i := int(answer.Partition - first); i >= 0 && i < len(offsets) {
				offsets[i] = answer.Offset
			}
		}
	}
	if which.timestamp < 0 && slices.Contains(offsets, -1) { // a search by time may find no record
		return nil, kerr.OffsetNotAvailable
	}
	return offsets, nil
}
