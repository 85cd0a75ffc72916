package tail

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	streamWait = 5 * time.Second
	// streamPatience is how long an error that an election can cause is kept from a stream's caller.
	streamPatience = 2 * time.Second
)

// Stream follows the committed records of some partitions of a topic, as fast as its caller takes them.
// It hands them over still compressed, where kgo's consumer would decompress a whole response at once.
// It is not safe for concurrent use.
type Stream struct {
	follower *Follower
	topicID  string
	cursors  map[int32]*cursor

	fetched  chan *kafkalog.Batches
	taken    chan struct{} // lets the broker go on whose batches the caller had last
	hasTaken bool
	problems chan error
}

// cursor is where a stream stands in one partition. Its broker's goroutine waits while the stream's caller changes it.
type cursor struct {
	stream       *Stream
	offset       int64
	afterEpoch   *int32
	failingSince time.Time
	recreated    bool
}

// NewStream returns a stream that begins at an offset of each partition, and holds about maxBytes at a time. It must be closed.
func NewStream(kafka []kgo.Opt, topic, topicID string, from map[int32]int64, maxBytes int) (*Stream, error) {
	f, err := withOwnClient(kafka, Config{MaxWait: streamWait, MaxBytes: maxBytes, Committed: true, ElectionPoll: streamWait})
	if err != nil {
		return nil, err
	}
	s := &Stream{
		follower: f, topicID: topicID, cursors: map[int32]*cursor{},
		fetched: make(chan *kafkalog.Batches), taken: make(chan struct{}), problems: make(chan error, 1),
	}
	for partition, offset := range from {
		s.cursors[partition] = &cursor{stream: s, offset: offset}
		f.subscribe(&subscription{topic: topic, partition: partition, reader: s.cursors[partition]})
	}
	return s, nil
}

// Close ends the fetches that are under way.
func (s *Stream) Close() { s.follower.Close() }

// Next returns the batches of some partition, from where it stands. They begin elsewhere if retention has
// removed that offset, or the log was cut off before it. After an error that is not [kafkalog.ErrRecreated], the
// stream can go on.
func (s *Stream) Next(ctx context.Context) (*kafkalog.Batches, error) {
	if s.hasTaken {
		s.hasTaken = false
		s.taken <- struct{}{}
	}
	select {
	case batches := <-s.fetched:
		s.hasTaken = true
		return batches, nil
	case err := <-s.problems:
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Advance says where the partition of the last batches goes on. last is the last record that was read before that, or nil.
func (s *Stream) Advance(partition int32, next int64, last *kgo.Record) {
	c := s.cursors[partition]
	c.offset, c.afterEpoch = next, epochBefore(next, last)
}

// epochBefore returns nil unless last is the record just before an offset. What lies between may be of a later epoch.
func epochBefore(offset int64, last *kgo.Record) *int32 {
	if last == nil || last.LeaderEpoch < 0 || last.Offset+1 != offset {
		return nil
	}
	return new(last.LeaderEpoch)
}

func (c *cursor) routed(leader kafkalog.Leader) {
	c.recreated = wire.FormatTopicID(leader.TopicID) != c.stream.topicID
}

func (c *cursor) next(part *kafkalog.Part) (behind bool) {
	part.From.Offset, part.AfterEpoch = c.offset, c.afterEpoch
	return c.recreated
}

func (c *cursor) take(ctx context.Context, asked kafkalog.Part, answer kafkalog.Answer, _ time.Time) error {
	batches, err := answer.Batches, answer.Err
	truncated, wasCutOff := errors.AsType[*kafkalog.TruncatedError](err)
	switch {
	case c.recreated:
		return kafkalog.ErrRecreated
	case wasCutOff:
		batches = c.resumeAt(asked.From, min(truncated.End, c.offset))
	case errors.Is(err, kerr.OffsetOutOfRange):
		offset, err := c.stream.nearestOffset(ctx, asked)
		if err != nil {
			return err
		}
		batches = c.resumeAt(asked.From, offset)
	case err != nil:
		return err
	case !batches.More():
		c.failingSince = time.Time{}
		return nil
	}
	c.failingSince = time.Time{}
	select {
	case c.stream.fetched <- batches:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-c.stream.taken:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (c *cursor) resumeAt(from wire.Position, offset int64) *kafkalog.Batches {
	c.offset, c.afterEpoch, from.Offset = offset, nil, offset
	return kafkalog.NoBatches(from)
}

// nearestOffset returns where to go on from an offset that the log does not have. If that lies past
// the end, the records that were written since the last election are new, and those before it are not.
func (s *Stream) nearestOffset(ctx context.Context, part kafkalog.Part) (int64, error) {
	client, from := s.follower.cfg.Client, part.From
	start, err := kafkalog.Start(ctx, client, from.Topic, from.Partition)
	if err != nil || from.Offset < start {
		return start, err
	}
	end, err := kafkalog.End(ctx, client, from.Topic, from.Partition)
	if err != nil || from.Offset <= end {
		return 0, cmp.Or(err, error(kerr.OffsetNotAvailable))
	}
	part.AfterEpoch = new(max(part.Leader.Epoch-1, 0))
	answer := kafkalog.Request{Parts: []kafkalog.Part{part}, MaxBytes: 1}.Send(ctx, client)[0]
	if truncated, ok := errors.AsType[*kafkalog.TruncatedError](answer.Err); ok {
		return max(min(truncated.End, end), start), nil
	}
	return start, nil // to repeat records is better than to miss some
}

func (c *cursor) failed(err error) (longestPause time.Duration) {
	if c.failingSince.IsZero() {
		c.failingSince = time.Now()
	}
	if time.Since(c.failingSince) >= streamPatience || !kafkalog.Retriable(err) {
		select {
		case c.stream.problems <- err:
		default:
		}
	}
	return lastRetry
}
