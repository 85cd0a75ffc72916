package kafkatest

import (
	"github.com/twmb/franz-go/pkg/kgo"
)

// RenewLag makes real Kafka store the lag of a topic's share groups again, by giving their
// members a transaction's marker to acknowledge in each partition. When two members
// acknowledge at once, it can store the older lag last, and reports that until the next time.
func (c *Cluster) RenewLag(topic string) {
	c.t.Helper()
	ctx := c.t.Context()
	details, err := c.Admin.ListTopics(ctx, topic)
	Must(c.t, err)
	client := c.NewClient(kgo.TransactionalID(Name()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	Must(c.t, client.BeginTransaction())
	for partition := range details[topic].Partitions {
		Must(c.t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: partition}).FirstErr())
	}
	Must(c.t, client.EndTransaction(ctx, kgo.TryAbort))
}
