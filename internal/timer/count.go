package timer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// Count counts the live timers in one pass, with the index of one partition at a time.
// One in a newer format counts as waiting, and a malformed one as due.
func Count(ctx context.Context, client *kgo.Client, topic string) (Counts, error) {
	now := time.Now().UnixMicro()
	spans, err := kafkalog.Spans(ctx, client, topic)
	if err != nil {
		return Counts{}, err
	}
	var sum Counts
	for _, span := range spans {
		live, err := readIndex(ctx, client, topic, span)
		if err != nil {
			return Counts{}, err
		}
		sum.add(live.counts(now))
	}
	return sum, nil
}

// Counter is [Count] for one who asks often: it keeps the indexes, and reads only what is
// new. The zero value is ready. It is not safe for concurrent use.
type Counter struct {
	topicID    string
	startedAt  time.Time // of the last count
	partitions []countedPartition
}

type countedPartition struct {
	index
	next int64
}

// Count counts the live timers. After an error, the next call goes on from there.
func (c *Counter) Count(ctx context.Context, client *kgo.Client, topic string) (Counts, error) {
	now := time.Now().Round(0)
	ends, err := kafkalog.ReadEnds(ctx, client, topic)
	if err != nil {
		return Counts{}, err
	}
	if ends.TopicID != c.topicID || now.Sub(c.startedAt) > kafkalog.MaxGap {
		*c = Counter{topicID: ends.TopicID, startedAt: now}
	}
	var sum Counts
	for number, end := range ends.Offsets {
		if number == len(c.partitions) {
			c.partitions = append(c.partitions, countedPartition{})
		}
		p := &c.partitions[number]
		if p.next > end { // the log has lost its end
			*p = countedPartition{}
		}
		for raw, err := range kafkalog.Read(ctx, client, topic, kafkalog.Span{Partition: int32(number), Start: p.next, End: end}) {
			if err != nil {
				return Counts{}, err
			}
			p.apply(raw)
			p.next = raw.Offset + 1
		}
		p.next = end
		sum.add(p.counts(now.UnixMicro()))
	}
	c.startedAt = now
	return sum, nil
}
