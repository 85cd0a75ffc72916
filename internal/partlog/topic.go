package partlog

import (
	"context"
	"errors"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNeedsRestart marks a problem that lasts until the process is restarted.
var ErrNeedsRestart = errors.New("restart the worker")

// PartitionOf returns a key's partition. It is part of the stored format: all
// versions must agree on it.
func PartitionOf(key []byte, partitions int) int32 {
	return int32(crc32.ChecksumIEEE(key) % uint32(partitions))
}

// describe gives a new topic a moment to reach the broker that is asked.
func describe(ctx context.Context, client *kgo.Client, name string) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	req.IncludeTopicAuthorizedOperations = true
	for try := 1; ; try++ {
		resp, err := req.RequestWith(ctx, client)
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
		if try == 5 || !kerr.IsRetriable(err) || !Sleep(ctx, time.Duration(try)*100*time.Millisecond) {
			return kmsg.MetadataResponseTopic{}, err
		}
	}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
