package inspect

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

var idSeed = maphash.MakeSeed()

// backlog is the records of one topic that its group may have yet to settle.
type backlog struct {
	topic, topicID string
	progress       []admin.Progress
}

// readBacklog returns an empty one for a retry topic that the first worker has yet to create.
func (in *Inspector) readBacklog(ctx context.Context, of topology.ShareGroup) (b backlog, err error) {
	b.topic = of.Topic
	if b.progress, err = in.progress(ctx, of.Name, of.Topic); admin.Missing(err) && of.Topic == in.names.Retry {
		return b, nil
	}
	if err != nil {
		return b, err
	}
	if id := b.progress[0].TopicID; id != [16]byte{} { // which, unlike the client's metadata, is never old
		b.topicID = wire.FormatTopicID(id)
		return b, nil
	}
	b.topicID, err = kafkalog.TopicID(ctx, in.client, wire.Position{Topic: of.Topic})
	return b, err
}

// mayHaveEnded is false past the window, where nothing has been delivered. The start that
// Kafka reports is a write behind, so what is settled is counted in.
func mayHaveEnded(p admin.Progress, offset int64) bool {
	return p.SettledAhead() > 0 && offset < p.Frontier()+maxWindow
}

// maxWindow is the most that a broker can allow for share.partition.max.record.locks.
const maxWindow = 10_000

// backlogIndex finds ids in one topic's backlog, and reads each record once.
type backlogIndex struct {
	turn       *semaphore.Weighted
	topicID    string
	partitions map[int32]*indexedPartition
}

type indexedPartition struct {
	next    int64
	offsets map[uint64]int64 // of the last record with each hash of an id
}

// queuedSighting is a job in a backlog.
type queuedSighting struct {
	*sighting
	writtenAt time.Time
}

// findQueued returns the last record of the last job with an id, or nil.
func (in *Inspector) findQueued(ctx context.Context, id string) (*queuedSighting, error) {
	groups := in.names.ShareGroups()
	found := make([][]*queuedSighting, len(groups))
	var reads errgroup.Group
	for i, group := range groups {
		reads.Go(func() (err error) {
			found[i], err = in.findQueuedIn(ctx, group, id)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	var last *queuedSighting
	for _, s := range slices.Concat(found...) {
		if last == nil || cmp.Or(status.CompareBirths(s.job.Born(), last.job.Born()), s.writtenAt.Compare(last.writtenAt)) >= 0 {
			last = s
		}
	}
	return last, nil
}

func (in *Inspector) findQueuedIn(ctx context.Context, group topology.ShareGroup, id string) (found []*queuedSighting, err error) {
	b, err := in.readBacklog(ctx, group)
	if err != nil {
		return nil, err
	}
	index := in.backlogIndexes[group.Topic]
	if err := index.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer index.turn.Release(1)
	if index.topicID != b.topicID {
		index.topicID, index.partitions = b.topicID, map[int32]*indexedPartition{}
	}
	for _, p := range b.progress {
		if index.partitions[p.Partition] == nil {
			index.partitions[p.Partition] = new(indexedPartition)
		}
		indexed, span := index.partitions[p.Partition], p.Unfinished()
		if err := in.catchUp(ctx, &b, indexed, span); err != nil {
			return nil, err
		}
		offset, ok := indexed.offsets[maphash.String(idSeed, id)]
		if !ok || offset < span.Start {
			continue
		}
		record, err := kafkalog.At(ctx, in.client, wire.Position{Topic: b.topic, Partition: p.Partition, Offset: offset})
		if errors.Is(err, kafkalog.ErrGone) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if job := sightingOfLink(new(in.parseLive(record, b.topicID)), id, JobQueued); job != nil {
			s := &queuedSighting{job, record.Timestamp}
			s.MayHaveEnded = mayHaveEnded(p, offset)
			found = append(found, s)
		}
	}
	return found, nil
}

func (in *Inspector) catchUp(ctx context.Context, b *backlog, p *indexedPartition, span kafkalog.Span) error {
	if p.offsets == nil || p.next <= span.Start {
		p.next, p.offsets = span.Start, map[uint64]int64{}
	} else if int64(len(p.offsets)) > 2*(p.next-span.Start) {
		maps.DeleteFunc(p.offsets, func(_ uint64, offset int64) bool { return offset < span.Start })
	}
	span.Start = p.next
	for record, err := range kafkalog.Read(ctx, in.client, b.topic, span) {
		if kafkalog.TooLarge(err) { // a worker makes a dead letter of it
			return nil
		}
		if err != nil {
			return err
		}
		job := in.parseLive(record, b.topicID)
		p.offsets[maphash.String(idSeed, job.ID)], p.next = record.Offset, record.Offset+1
		for link := range job.LaterLinks() {
			p.offsets[maphash.String(idSeed, link.ID)] = record.Offset
		}
	}
	return nil
}
