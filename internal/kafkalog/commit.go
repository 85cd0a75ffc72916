package kafkalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Member is a member of a consumer group. With no ID and the generation -1, it is an
// outsider, which may commit only while the group is empty.
type Member struct {
	Group, ID  string
	Generation int32
}

// Commit stores a consumer group's offsets in a topic, by partition.
func Commit(ctx context.Context, client *kgo.Client, as Member, topic string, offsets map[int32]int64) error {
	leaders, err := findLeaders(ctx, client, topic, clientAge)
	if err != nil {
		return err
	}
	committed := kmsg.OffsetCommitRequestTopic{Topic: topic, TopicID: leaders[0].TopicID}
	for partition, offset := range offsets {
		committed.Partitions = append(committed.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: partition, Offset: offset, LeaderEpoch: -1})
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation, req.Topics = as.Group, as.ID, as.Generation, []kmsg.OffsetCommitRequestTopic{committed}
	resp, err := req.RequestWith(ctx, client)
	if err == nil {
		for _, answer := range resp.Topics {
			for _, partition := range answer.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
	}
	if err != nil {
		return fmt.Errorf("commit the offsets of group %q: %w", as.Group, err)
	}
	return nil
}

// Committed returns a consumer group's offsets in a topic, by partition.
func Committed(ctx context.Context, client *kgo.Client, group, topic string) (map[int32]int64, error) {
	fetched, err := kadm.NewClient(client).FetchOffsets(ctx, group)
	if err = cmp.Or(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %q: %w", group, err)
	}
	offsets := map[int32]int64{}
	for partition, offset := range fetched[topic] {
		if offset.At >= 0 {
			offsets[partition] = offset.At
		}
	}
	return offsets, nil
}
