package kafkalog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

// ErrThrottled is the answer of a broker that leaves a partition out of its response.
var ErrThrottled = fmt.Errorf("%w Raise this client's consumer_byte_rate or request_percentage", kerr.ThrottlingQuotaExceeded)

// Request is one fetch from one broker. Every plain fetch is made through it.
type Request struct {
	Parts    []Part // at least one; the broker fills its response in this order
	MaxBytes int32
	MaxWait  time.Duration // for the first record

	// Committed stops at the first open transaction, and has the broker name the aborted ones.
	Committed bool
}

// Part is what a [Request] wants of one partition. The leaders of all parts are one broker.
type Part struct {
	From     wire.Position
	Leader   Leader
	MaxBytes int32

	// AfterEpoch, if set, is the leader's epoch in which the record before From was written. If the
	// log has since lost that record, the answer is a [*TruncatedError].
	AfterEpoch *int32
}

// TruncatedError means that a new leader lacks the end of what was read, as after an unclean election.
type TruncatedError struct {
	End int64 // from which the log has other records than it had
}

func (e *TruncatedError) Error() string {
	return fmt.Sprintf("the log was cut off at offset %d", e.End)
}

// Answer is what a [Request] got for one [Part]. If it has an error, it has nothing else.
type Answer struct {
	Batches *Batches
	End     int64 // the offset after the last confirmed record
	Stable  int64 // the first offset of the oldest open transaction, or else End
	Err     error
}

// Send returns an answer for each part, in their order.
func (r Request) Send(ctx context.Context, client *kgo.Client) []Answer {
	resp, err := r.encode().RequestWith(ctx, client.Broker(int(r.Parts[0].Leader.Broker)))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	answers := make([]Answer, len(r.Parts))
	for i, part := range r.Parts {
		if err != nil {
			answers[i].Err = err
		} else {
			answers[i] = part.answerIn(resp, client)
		}
	}
	return answers
}

func (r Request) encode() *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.SessionEpoch = -1 // no session
	req.MinBytes = 1
	req.MaxBytes = r.MaxBytes
	req.MaxWaitMillis = int32((r.MaxWait + time.Millisecond - 1).Milliseconds())
	if r.Committed {
		req.IsolationLevel = 1
	}
	for _, part := range r.Parts {
		i := slices.IndexFunc(req.Topics, func(topic kmsg.FetchRequestTopic) bool { return topic.TopicID == part.Leader.TopicID })
		if i < 0 {
			i = len(req.Topics)
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: part.From.Topic, TopicID: part.Leader.TopicID})
		}
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition = part.From.Partition
		wanted.FetchOffset = part.From.Offset
		wanted.CurrentLeaderEpoch = part.Leader.Epoch
		wanted.PartitionMaxBytes = part.MaxBytes
		if part.AfterEpoch != nil {
			wanted.LastFetchedEpoch = *part.AfterEpoch
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, wanted)
	}
	return req
}

func (p Part) answerIn(resp *kmsg.FetchResponse, client *kgo.Client) Answer {
	for _, topic := range resp.Topics {
		if topic.TopicID != p.Leader.TopicID && topic.Topic != p.From.Topic { // a response has the one or the other
			continue
		}
		for _, fetched := range topic.Partitions {
			if fetched.Partition != p.From.Partition {
				continue
			}
			if err := kerr.ErrorForCode(fetched.ErrorCode); err != nil {
				return Answer{Err: err}
			}
			if end := fetched.DivergingEpoch.EndOffset; p.AfterEpoch != nil && end >= 0 {
				return Answer{Err: &TruncatedError{End: end}}
			}
			batches := &Batches{next: p.From, stored: fetched.RecordBatches, aborted: fetched.AbortedTransactions}
			if len(fetched.RecordBatches) > 0 { // kgo finds an option by reflection, and most of a follower's partitions have nothing new
				batches.decompressor = Decompressor(client)
			}
			return Answer{Batches: batches, End: fetched.HighWatermark, Stable: fetched.LastStableOffset}
		}
	}
	return Answer{Err: ErrThrottled}
}
