package tail

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
)

const (
	// maxWait is how long a fetch waits for a record. A tail is current for several of these.
	maxWait        = 2 * time.Second
	requestTimeout = maxWait + 3*time.Second

	fetchBytes = 512 << 10
)

var errThrottled = errors.New("a quota empties the fetches; raise this client's consumer_byte_rate or request_percentage")

// broker is the tails whose partitions one broker leads. It is under the follower's lock.
type broker struct {
	tails     []*Tail
	interrupt context.CancelFunc // the fetch that is waiting
}

// assign needs mu.
func (f *Follower) assign(t *Tail, leader int32) {
	b := f.brokers[leader]
	if b == nil {
		b = &broker{interrupt: func() {}}
		f.brokers[leader] = b
		f.running.Go(func() {
			for f.fetch(leader, b) {
			}
		})
	}
	b.tails = append(b.tails, t)
	b.interrupt()
}

// fetch makes one request, and reports whether the broker is still needed.
func (f *Follower) fetch(leader int32, b *broker) bool {
	ctx, cancel := context.WithTimeout(f.ctx, requestTimeout)
	defer cancel()
	f.mu.Lock()
	b.tails = slices.DeleteFunc(b.tails, func(t *Tail) bool { return t.closed.Load() })
	if len(b.tails) == 0 || ctx.Err() != nil {
		delete(f.brokers, leader)
		f.mu.Unlock()
		return false
	}
	b.interrupt = cancel
	b.tails = append(b.tails[1:], b.tails[0]) // a broker fills its response in order
	tails := slices.Clone(b.tails)
	f.mu.Unlock()

	sentAt := time.Now()
	resp, requestErr := request(tails).RequestWith(ctx, f.client.Broker(int(leader)))
	if requestErr != nil && errors.Is(ctx.Err(), context.Canceled) {
		return true
	}
	for _, t := range tails {
		err := requestErr
		if err == nil {
			err = t.take(resp, sentAt)
		}
		if err != nil {
			t.fail(err)
			f.mu.Lock()
			b.tails = slices.DeleteFunc(b.tails, func(other *Tail) bool { return other == t })
			f.unroute(t)
			f.mu.Unlock()
		}
	}
	return true
}

func request(tails []*Tail) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxBytes, req.SessionEpoch = 1, fetchBytes, -1
	req.MaxWaitMillis = int32(idle.Pause(maxWait).Milliseconds())
	for _, t := range tails {
		topicID, offset, behind := t.next()
		if behind {
			req.MaxWaitMillis = 0
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = t.partition, offset, fetchBytes
		i := slices.IndexFunc(req.Topics, func(topic kmsg.FetchRequestTopic) bool { return topic.TopicID == topicID })
		if i < 0 {
			i, req.Topics = len(req.Topics), append(req.Topics, kmsg.FetchRequestTopic{Topic: t.topic, TopicID: topicID})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, p)
	}
	return req
}

func answerFor(resp *kmsg.FetchResponse, topicID [16]byte, partition int32) (*kmsg.FetchResponseTopicPartition, error) {
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, err
	}
	for _, topic := range resp.Topics {
		for i, p := range topic.Partitions {
			if topic.TopicID == topicID && p.Partition == partition {
				return &topic.Partitions[i], kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return nil, errThrottled
}
