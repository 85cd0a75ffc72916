package kafkalog

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

// The timestamps that ask ListOffsets for the ends of a log.
const (
	latestOffset   = -1
	earliestOffset = -2
)

// MaxGap is how long a reader of a compacted topic may be away, and still be sure to
// see each tombstone. It is half of the least that any release keeps them for.
const MaxGap = 30 * time.Minute

// End returns the offset after a partition's last confirmed record.
func End(ctx context.Context, client *kgo.Client, topic string, partition int32) (int64, error) {
	return listOffset(ctx, client, topic, partition, latestOffset)
}

// Start returns the offset of a partition's first record.
func Start(ctx context.Context, client *kgo.Client, topic string, partition int32) (int64, error) {
	return listOffset(ctx, client, topic, partition, earliestOffset)
}

// listOffset is one round trip, where kadm would ask for metadata first.
func listOffset(ctx context.Context, client *kgo.Client, topic string, partition int32, which int64) (int64, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = partition, which
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	resp, err := req.RequestWith(ctx, client)
	if err == nil {
		err = kerr.UnknownTopicOrPartition
		if len(resp.Topics) == 1 && len(resp.Topics[0].Partitions) == 1 {
			answer := resp.Topics[0].Partitions[0]
			if err = kerr.ErrorForCode(answer.ErrorCode); err == nil {
				return answer.Offset, nil
			}
		}
	}
	return 0, fmt.Errorf("list the offsets of partition %d of topic %q: %w", partition, topic, err)
}

// Ends is where a topic's partitions ended at one moment.
type Ends struct {
	Topic   string  `json:"topic"`
	TopicID string  `json:"topic_id"`
	Offsets []int64 `json:"offsets"` // by partition
}

// ReadEnds returns ends that lie after every record confirmed before the call.
func ReadEnds(ctx context.Context, client *kgo.Client, topic string) (Ends, error) {
	id, partitions, err := describeNow(ctx, client, topic)
	if err != nil {
		return Ends{}, fmt.Errorf("describe topic %q: %w", topic, err)
	}
	wanted := kmsg.ListOffsetsRequestTopic{Topic: topic}
	for number := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = int32(number), latestOffset
		wanted.Partitions = append(wanted.Partitions, p)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{wanted}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return Ends{}, fmt.Errorf("list the ends of topic %q: %w", topic, err)
	}
	ends := Ends{Topic: topic, TopicID: id, Offsets: make([]int64, partitions)}
	for _, answers := range resp.Topics {
		for _, answer := range answers.Partitions {
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				return Ends{}, fmt.Errorf("list the ends of topic %q: %w", topic, err)
			}
			ends.Offsets[answer.Partition] = answer.Offset
		}
	}
	return ends, nil
}

func describeNow(ctx context.Context, client *kgo.Client, topic string) (id string, partitions int, err error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return "", 0, err
	}
	if len(resp.Topics) != 1 {
		return "", 0, kerr.UnknownTopicOrPartition
	}
	found := resp.Topics[0]
	return wire.FormatTopicID(found.TopicID), len(found.Partitions), kerr.ErrorForCode(found.ErrorCode)
}
