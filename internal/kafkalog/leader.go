package kafkalog

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
)

// How old the client's copy of a topic's metadata may be.
const (
	anyRecent = time.Minute
	clientAge = 0 // the client's MetadataMinAge, by which kgo routes its own requests
	fresh     = -1
)

// Leader is the broker that a partition is read from.
//
// Every request names the epoch. Any replica answers a fetch that has none, so a reader would
// stay with a former leader, and take its silence for the end of the log once it stops replicating.
type Leader struct {
	TopicID [16]byte
	Broker  int32 // negative during an election
	Epoch   int32
}

// Succeeds reports whether l was elected after another leader of the same partition.
func (l Leader) Succeeds(other Leader) bool {
	return l.TopicID == other.TopicID && l.Epoch > other.Epoch
}

// Leaders is the leaders of a topic's partitions, by partition.
type Leaders []Leader

// LeadersIn reads the leaders of a topic from a broker's metadata.
func LeadersIn(resp *kmsg.MetadataResponse, topic string) (Leaders, error) {
	for _, answer := range resp.Topics {
		if answer.Topic == nil || *answer.Topic != topic {
			continue
		}
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return nil, err
		}
		var leaders Leaders
		for _, p := range answer.Partitions { // in no order, and perhaps with gaps while they are being added
			for len(leaders) <= int(p.Partition) {
				leaders = append(leaders, Leader{TopicID: answer.TopicID, Broker: -1, Epoch: -1})
			}
			leaders[p.Partition].Broker = p.Leader
			leaders[p.Partition].Epoch = p.LeaderEpoch
		}
		if len(leaders) == 0 {
			return nil, kerr.LeaderNotAvailable
		}
		return leaders, nil
	}
	return nil, kerr.UnknownTopicOrPartition
}

// Of returns a partition's leader, or an error if it has none now.
func (l Leaders) Of(partition int32) (Leader, error) {
	if partition < 0 || int(partition) >= len(l) || l[partition].Broker < 0 {
		return Leader{}, kerr.LeaderNotAvailable
	}
	return l[partition], nil
}

func findLeaders(ctx context.Context, client *kgo.Client, topic string, maxAge time.Duration) (Leaders, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	var resp *kmsg.MetadataResponse
	var err error
	if maxAge == fresh {
		resp, err = req.RequestWith(ctx, client) // which renews the client's copy too
	} else {
		resp, err = client.RequestCachedMetadata(ctx, req, maxAge)
	}
	if err != nil {
		return nil, err
	}
	return LeadersIn(resp, topic)
}

func findLeader(ctx context.Context, client *kgo.Client, topic string, partition int32, maxAge time.Duration) (Leader, error) {
	leaders, err := findLeaders(ctx, client, topic, maxAge)
	if err != nil {
		return Leader{}, err
	}
	return leaders.Of(partition)
}

// retry calls try until it succeeds, fails for good or has had maxTries. Later tries are told to use fresh metadata.
func retry(ctx context.Context, maxAge time.Duration, retriable func(error) bool, try func(maxAge time.Duration) error) error {
	for tries := 1; ; tries++ {
		err := try(maxAge)
		if err == nil || tries == maxTries || !retriable(err) {
			return err
		}
		maxAge = fresh
		if !idle.Sleep(ctx, time.Duration(tries)*100*time.Millisecond) {
			return ctx.Err()
		}
	}
}
