package kafkatest

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// EmptyFetches makes an embedded cluster answer as tiered storage can: with no error and
// no records, below the high watermark. It does so for the next n fetches of a topic
// from an offset on.
func (c *Cluster) EmptyFetches(topic string, from int64, n int32) {
	id := c.topicID(topic)
	var answered atomic.Int32
	c.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		req := request.(*kmsg.FetchRequest)
		if len(req.Topics) != 1 || req.Topics[0].TopicID != id || req.Topics[0].Partitions[0].FetchOffset < from {
			return nil, nil, false
		}
		if c.Fake.KeepControl(); answered.Add(1) == n {
			c.Fake.DropControl()
		}
		asked, empty := req.Topics[0].Partitions[0], kmsg.NewFetchResponseTopicPartition()
		empty.Partition, empty.HighWatermark = asked.Partition, asked.FetchOffset+1
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.Topics = []kmsg.FetchResponseTopic{{TopicID: id, Partitions: []kmsg.FetchResponseTopicPartition{empty}}}
		return resp, nil, true
	})
}

// FailShareCoordinator makes an embedded cluster answer as Kafka does when its share
// coordinator fails for a topic: with no start, no lag and no error.
func (c *Cluster) FailShareCoordinator(name string) (restore func()) {
	id := c.topicID(name)
	var restored atomic.Bool
	c.Fake.ControlKey(kmsg.DescribeShareGroupOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		group := request.(*kmsg.DescribeShareGroupOffsetsRequest).Groups[0]
		if restored.Load() || len(group.Topics) == 0 || group.Topics[0].Topic != name {
			return nil, nil, false
		}
		c.Fake.KeepControl()
		topic := kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: name, TopicID: id}
		for _, partition := range group.Topics[0].Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{Partition: partition, StartOffset: -1, Lag: -1})
		}
		resp := request.ResponseKind().(*kmsg.DescribeShareGroupOffsetsResponse)
		resp.Groups = []kmsg.DescribeShareGroupOffsetsResponseGroup{{GroupID: group.GroupID, Topics: []kmsg.DescribeShareGroupOffsetsResponseGroupTopic{topic}}}
		return resp, nil, true
	})
	return func() { restored.Store(true) }
}
