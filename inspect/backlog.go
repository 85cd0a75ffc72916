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

// stateInBacklog is the state of a job that its group may run.
func stateInBacklog(outcome kafkalog.Outcome) JobState {
	if outcome == kafkalog.TxOpen {
		return JobWaiting
	}
	return JobQueued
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
	next int64 // the first offset that is unread, or was in an open transaction

	// offsets has, for each outcome, the offset of the last record with each hash of an id.
	offsets [kafkalog.TxOpen + 1]map[uint64]int64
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
		if last == nil || cmp.Or(s.job.Born().Compare(last.job.Born()), s.writtenAt.Compare(last.writtenAt)) >= 0 {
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
		offset, outcome, err := in.lastOffset(ctx, p, indexed, id)
		if err != nil {
			return nil, err
		}
		if offset < span.Start {
			continue
		}
		record, err := kafkalog.At(ctx, in.client, wire.Position{Topic: b.topic, Partition: p.Partition, Offset: offset})
		if errors.Is(err, kafkalog.ErrGone) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if job := sightingOfLink(new(in.parseLive(record, b.topicID)), id, stateInBacklog(outcome)); job != nil {
			s := &queuedSighting{job, record.Timestamp}
			s.MayHaveEnded = outcome == kafkalog.TxCommitted && mayHaveEnded(p, offset)
			found = append(found, s)
		}
	}
	return found, nil
}

// lastOffset returns the last record with an id that the group may run, or -1.
// Its outcome is as in [admin.ReadJobs].
func (in *Inspector) lastOffset(ctx context.Context, p admin.Progress, x *indexedPartition, id string) (int64, kafkalog.Outcome, error) {
	last := func(outcome kafkalog.Outcome) int64 {
		if offset, ok := x.offsets[outcome][maphash.String(idSeed, id)]; ok {
			return offset
		}
		return -1
	}
	committed, aborted, open := last(kafkalog.TxCommitted), last(kafkalog.TxAborted), last(kafkalog.TxOpen)
	if committed >= max(aborted, open) {
		return committed, kafkalog.TxCommitted, nil
	}
	switch runsAll, err := admin.ReadsUncommitted(ctx, in.client, p); {
	case err != nil, runsAll:
		return max(aborted, open), kafkalog.TxCommitted, err
	case open > committed:
		return open, kafkalog.TxOpen, nil
	}
	return committed, kafkalog.TxCommitted, nil
}

func (in *Inspector) catchUp(ctx context.Context, b *backlog, p *indexedPartition, span kafkalog.Span) error {
	for outcome, offsets := range p.offsets {
		if offsets == nil || p.next <= span.Start || kafkalog.Outcome(outcome) == kafkalog.TxOpen {
			p.offsets[outcome] = map[uint64]int64{}
		} else if int64(len(offsets)) > 2*(p.next-span.Start) {
			maps.DeleteFunc(offsets, func(_ uint64, offset int64) bool { return offset < span.Start })
		}
	}
	p.next = max(p.next, span.Start)
	span.Start = p.next
	for entry, err := range kafkalog.ReadOutcomes(ctx, in.client, b.topic, span) {
		if kafkalog.TooLarge(err) { // a worker makes a dead letter of it
			return nil
		}
		if err != nil {
			return err
		}
		job, offsets := in.parseLive(entry.Record, b.topicID), p.offsets[entry.Outcome]
		offsets[maphash.String(idSeed, job.ID)] = entry.Offset
		for link := range job.LaterLinks() {
			offsets[maphash.String(idSeed, link.ID)] = entry.Offset
		}
		if len(p.offsets[kafkalog.TxOpen]) == 0 {
			p.next = entry.Offset + 1
		}
	}
	return nil
}
