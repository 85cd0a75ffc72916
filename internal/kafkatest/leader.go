package kafkatest

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FormerLeader is a broker that loses the lead of a partition and replicates no more of it.
// As in real Kafka, it goes on answering fetches.
type FormerLeader struct {
	// Asked is closed when the broker has first answered that it has nothing new.
	Asked chan struct{}

	cluster  *Cluster
	topic    string
	node     int32
	replaced atomic.Bool
}

// WithEachFormerLeader runs a test in fake time with a former leader that learns of the election, and with one that is cut off from the controller.
func WithEachFormerLeader(t *testing.T, test func(t *testing.T, c *Cluster, informed bool)) {
	for name, informed := range map[string]bool{"informed": true, "cut off": false} {
		t.Run(name, func(t *testing.T) {
			InFakeTime(t, func(t *testing.T, c *Cluster) { test(t, c, informed) })
		})
	}
}

// FreezeLeader makes the leader of partition 0 in an embedded cluster answer each later fetch
// with nothing new. If it is informed, it refuses its own epoch once it has been replaced.
func (c *Cluster) FreezeLeader(topic string, informed bool) *FormerLeader {
	f := &FormerLeader{Asked: make(chan struct{}), cluster: c, topic: topic, node: c.Fake.LeaderFor(topic, 0)}
	id := c.topicID(topic)
	noteAsked := sync.OnceFunc(func() { close(f.Asked) })
	c.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		req := request.(*kmsg.FetchRequest)
		if c.Fake.CurrentNode() != f.node || len(req.Topics) != 1 || req.Topics[0].TopicID != id {
			return nil, nil, false
		}
		c.Fake.KeepControl()
		// Without a pause a reader would spin. SleepControl has a data race when one connection sleeps twice in a row.
		time.Sleep(2 * time.Millisecond)
		asked := req.Topics[0].Partitions[0]
		answer := kmsg.NewFetchResponseTopicPartition()
		answer.HighWatermark = asked.FetchOffset
		if informed && f.replaced.Load() && asked.CurrentLeaderEpoch >= 0 {
			answer.ErrorCode = kerr.FencedLeaderEpoch.Code
		}
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.Topics = []kmsg.FetchResponseTopic{{TopicID: id, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
		noteAsked()
		return resp, nil, true
	})
	return f
}

// Replace elects another leader.
func (f *FormerLeader) Replace() {
	f.cluster.t.Helper()
	next := (f.node + 1) % int32(len(f.cluster.Brokers))
	Must(f.cluster.t, f.cluster.Fake.MoveTopicPartition(f.topic, 0, next))
	f.replaced.Store(true)
}
