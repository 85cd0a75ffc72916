package partlog

import (
	"context"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
)

const (
	// tombstoneRetention is how long a reader that has seen a record can take to find its
	// tombstone. A broker's replica is such a reader, and an outage can last a night.
	tombstoneRetention = 24 * time.Hour

	// firstRetention is what the first release created topics with.
	firstRetention = time.Hour

	// compactionLag keeps the newest records whole, so that owners which follow the
	// tail see the same ones. It is short because each new owner reads all of them.
	compactionLag = time.Minute
)

// TopicSettings returns what a topic is created with.
func TopicSettings() map[string]string {
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	return map[string]string{
		"cleanup.policy":    "compact",
		"max.message.bytes": strconv.Itoa(MaxBatchBytes),
		// The open segment is never compacted, and each new owner reads all of it.
		"segment.bytes":         strconv.Itoa(50 << 20),
		"segment.ms":            millis(10 * time.Minute),
		"delete.retention.ms":   millis(tombstoneRetention),
		"min.compaction.lag.ms": millis(compactionLag),
	}
}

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
		if try == 5 || !kerr.IsRetriable(err) || !idle.Sleep(ctx, time.Duration(try)*100*time.Millisecond) {
			return kmsg.MetadataResponseTopic{}, err
		}
	}
}

// readRetention returns a topic's delete.retention.ms. Without the ACL to read it,
// or an answer in time, it returns the least that any release creates a topic with.
func readRetention(ctx context.Context, client *kgo.Client, topic string) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, RetryPause)
	defer cancel()
	described, _ := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		for _, setting := range resource.Configs {
			if setting.Key != "delete.retention.ms" {
				continue
			}
			if retention, err := time.ParseDuration(setting.MaybeValue() + "ms"); err == nil {
				return retention
			}
		}
	}
	return firstRetention
}
