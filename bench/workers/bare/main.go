// Command bare is the limit that the broker sets: it fetches and accepts, with no
// pool. It looks into a batch only if the jobs' waits are measured.
package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/probe"
)

type loop struct {
	*probe.Probe
	client    *kgo.Client
	member    string
	confirmed atomic.Int64
}

func main() {
	p, ctx := probe.New(), context.Background()
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(p.Address, ",")...))
	probe.Check(err)
	var id [16]byte
	rand.Read(id[:])
	l := &loop{Probe: p, client: client, member: base64.RawURLEncoding.EncodeToString(id[:])}
	go func() { l.fetch(ctx, l.join(ctx)) }()
	p.Serve(l.confirmed.Load)
}

// join returns the first assignment. No heartbeat follows, because fetches need none.
func (l *loop) join(ctx context.Context) kmsg.ShareFetchRequestTopic {
	req := kmsg.NewPtrShareGroupHeartbeatRequest()
	req.GroupID, req.MemberID, req.SubscribedTopicNames = l.Group, l.member, []string{l.Topic}
	for ; ; time.Sleep(50 * time.Millisecond) {
		resp, err := req.RequestWith(ctx, l.client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if kerr.IsRetriable(err) { // a new broker has no coordinator yet
			continue
		}
		probe.Check(err)
		req.MemberEpoch = resp.MemberEpoch
		if resp.Assignment == nil || len(resp.Assignment.TopicPartitions) == 0 {
			continue
		}
		assigned := resp.Assignment.TopicPartitions[0]
		topic := kmsg.ShareFetchRequestTopic{TopicID: assigned.TopicID}
		for _, partition := range slices.Sorted(slices.Values(assigned.Partitions)) {
			topic.Partitions = append(topic.Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: partition})
		}
		return topic
	}
}

// fetch accepts each response's records in the next request.
func (l *loop) fetch(ctx context.Context, topic kmsg.ShareFetchRequestTopic) {
	req := kmsg.NewPtrShareFetchRequest()
	req.GroupID, req.MemberID, req.Topics = &l.Group, &l.member, []kmsg.ShareFetchRequestTopic{topic}
	req.MinBytes, req.MaxBytes, req.MaxRecords, req.BatchSize = 1, 50<<20, int32(l.PollRecords), int32(l.PollRecords)
	req.MaxWaitMillis = 5 // the last acknowledgement is confirmed only when its poll ends
	if l.Timed {
		req.MaxWaitMillis = 500
	}
	broker, accept, decompressor := l.client.SeedBrokers()[0], []int8{int8(kgo.AckAccept)}, kgo.DefaultDecompressor()
	for carried := int64(0); ; req.ShareSessionEpoch++ {
		resp, err := req.RequestWith(ctx, broker)
		probe.Check(err)
		probe.Check(kerr.ErrorForCode(resp.ErrorCode))
		for i := range topic.Partitions {
			topic.Partitions[i].AcknowledgementBatches = nil
		}
		var acquired int64
		for _, answers := range resp.Topics {
			for _, answer := range answers.Partitions {
				probe.Check(kerr.ErrorForCode(answer.AcknowledgeErrorCode))
				if err := kerr.ErrorForCode(answer.ErrorCode); !kerr.IsRetriable(err) {
					probe.Check(err)
				}
				acks := &topic.Partitions[answer.Partition].AcknowledgementBatches
				for _, r := range answer.AcquiredRecords {
					*acks = append(*acks, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{FirstOffset: r.FirstOffset, LastOffset: r.LastOffset, AcknowledgeTypes: accept})
					acquired += r.LastOffset - r.FirstOffset + 1
				}
				if len(*acks) > 0 {
					l.work(answer.Records, (*acks)[0].FirstOffset, decompressor)
				}
			}
		}
		l.confirmed.Add(carried)
		carried = acquired
	}
}

func (l *loop) work(batches []byte, from int64, decompressor kgo.Decompressor) {
	if !l.Timed {
		l.Work(job.Args{})
		return
	}
	decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from}, &kmsg.FetchResponseTopicPartition{RecordBatches: batches}, decompressor, nil)
	probe.Check(decoded.Err)
	for _, record := range decoded.Records {
		var args job.Args
		probe.Check(json.Unmarshal(record.Value, &args))
		l.Work(args)
	}
}
