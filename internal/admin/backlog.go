package admin

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

const (
	shareCoordinatorType = 2
	coordinatorTimeout   = 2 * time.Second

	// coordinatorTries is for a busy broker, and for a connection that another caller's ended context has closed.
	coordinatorTries, coordinatorPause = 3, 100 * time.Millisecond
)

// ErrBacklogUnknown means that the brokers cannot say how far a group has come.
var ErrBacklogUnknown = errors.New("the share coordinator does not say how far the group has come")

// BacklogReader reads progress for those who show a backlog. A broker answers "no start"
// both before a partition's first acknowledgement, when all its records are backlog,
// and when the share coordinator fails, when none may be.
//
// The zero value is ready, and safe for concurrent use.
type BacklogReader struct {
	starts    sync.Map // the seenStart of each groupPartition that has had one
	reads     atomic.Int64
	mayNotAsk atomic.Bool // the share coordinator answers only logins with ClusterAction
}

type groupPartition struct {
	group, topic string
	partition    int32
}

// seenStart is the first answer in which a partition had a start.
type seenStart struct {
	topicID   [16]byte
	afterRead int64 // the latest read that had begun by then, and so may truly have found none
}

// Read is [ReadProgress], or an error that matches [ErrBacklogUnknown]. It doubts "no start"
// by asking the share coordinator or, where it may not, by the starts that it has seen.
func (b *BacklogReader) Read(ctx context.Context, client *kgo.Client, group, topic string) ([]Progress, error) {
	read := b.reads.Add(1)
	progress, err := ReadProgress(ctx, client, group, topic)
	if err != nil {
		return nil, err
	}
	var doubtful []*Progress
	for i, p := range progress {
		if p.Started() {
			b.noteStart(groupPartition{group, topic, p.Partition}, p.TopicID)
		} else if p.Backlog() > 0 {
			doubtful = append(doubtful, &progress[i])
		}
	}
	if len(doubtful) == 0 || isNewGroup(ctx, client, group) {
		for _, p := range doubtful { // the group may have been deleted
			b.starts.Delete(groupPartition{group, topic, p.Partition})
		}
		return progress, nil
	}
	for _, p := range doubtful {
		if !b.confirm(ctx, client, groupPartition{group, topic, p.Partition}, p, read) {
			return nil, Remedy(ErrBacklogUnknown,
				fmt.Sprintf("the share coordinator does not say how far group %q has come in partition %d of topic %q", group, p.Partition, topic),
				"if that lasts, look at the brokers that lead __share_group_state")
		}
	}
	return progress, nil
}

// confirm reports whether a partition's progress, which it may correct, is to be believed.
func (b *BacklogReader) confirm(ctx context.Context, client *kgo.Client, at groupPartition, p *Progress, read int64) bool {
	if !b.mayNotAsk.Load() {
		err := askShareCoordinator(ctx, client, at.group, p)
		for try := 1; try < coordinatorTries && isOutage(err) && idle.Sleep(ctx, coordinatorPause); try++ {
			err = askShareCoordinator(ctx, client, at.group, p)
		}
		if err == nil || isOutage(err) {
			return err == nil
		}
		b.mayNotAsk.Store(true)
	}
	seen, ok := b.seen(at, p.TopicID)
	return !ok || read <= seen.afterRead
}

func (b *BacklogReader) noteStart(at groupPartition, topicID [16]byte) {
	if _, ok := b.seen(at, topicID); !ok {
		b.starts.Store(at, seenStart{topicID: topicID, afterRead: b.reads.Load()})
	}
}

func (b *BacklogReader) seen(at groupPartition, topicID [16]byte) (seenStart, bool) {
	value, _ := b.starts.Load(at)
	seen, ok := value.(seenStart)
	return seen, ok && seen.topicID == topicID
}

func isOutage(err error) bool {
	_, network := errors.AsType[net.Error](err) // a deadline too
	return network || kafkalog.Retriable(err) || errors.Is(err, kerr.UnknownServerError) || errors.Is(err, context.Canceled)
}

// askShareCoordinator makes the request that the broker made, whose errors it left out.
func askShareCoordinator(ctx context.Context, client *kgo.Client, group string, p *Progress) error {
	ctx, cancel := context.WithTimeout(ctx, coordinatorTimeout)
	defer cancel()
	find := kmsg.NewPtrFindCoordinatorRequest()
	find.CoordinatorType = shareCoordinatorType
	find.CoordinatorKey = fmt.Sprintf("%s:%s:%d", group, base64.RawURLEncoding.EncodeToString(p.TopicID[:]), p.Partition)
	found, err := find.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
		return err
	}
	req := kmsg.NewPtrReadShareGroupStateSummaryRequest()
	req.GroupID = group
	req.Topics = []kmsg.ReadShareGroupStateSummaryRequestTopic{{
		TopicID: p.TopicID, Partitions: []kmsg.ReadShareGroupStateSummaryRequestTopicPartition{{Partition: p.Partition, LeaderEpoch: -1}},
	}}
	resp, err := req.RequestWith(ctx, client.Broker(int(found.NodeID)))
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return kerr.UnknownServerError
	}
	state := resp.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(state.ErrorCode); err != nil {
		return err
	}
	p.Unsettled = state.StartOffset
	if p.Started() && state.DeliveryCompleteCount >= 0 {
		p.Lag = max(p.End-p.Unsettled-int64(state.DeliveryCompleteCount), 0)
	}
	return nil
}
