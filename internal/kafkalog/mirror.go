package kafkalog

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Mirror keeps a state for each partition of a compacted topic, for one who asks often. The
// zero value is ready. It is not safe for concurrent use.
type Mirror[S any] struct {
	topicID   string
	startedAt time.Time // of the last call that succeeded
	states    []*S
	next      []int64
}

// CatchUp applies what is new, and returns the states by partition. Each begins as what
// empty returns. After an error, the next call goes on from there.
func (m *Mirror[S]) CatchUp(
	ctx context.Context, client *kgo.Client, topic string,
	empty func(partition int32) *S, apply func(*S, *kgo.Record),
) ([]*S, error) {
	now := time.Now().Round(0)
	ends, err := ReadEnds(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	if ends.TopicID != m.topicID || now.Sub(m.startedAt) > MaxGap {
		*m = Mirror[S]{topicID: ends.TopicID, startedAt: now}
	}
	for number, end := range ends.Offsets {
		if number == len(m.states) {
			m.states, m.next = append(m.states, empty(int32(number))), append(m.next, 0)
		}
		if m.next[number] > end { // the log has lost its end
			m.states[number], m.next[number] = empty(int32(number)), 0
		}
		for record, err := range Read(ctx, client, topic, Span{Partition: int32(number), Start: m.next[number], End: end}) {
			if err != nil {
				return nil, err
			}
			apply(m.states[number], record)
			m.next[number] = record.Offset + 1
		}
		m.next[number] = end
	}
	m.startedAt = now
	return m.states, nil
}
