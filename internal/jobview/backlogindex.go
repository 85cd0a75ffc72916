package jobview

import (
	"context"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

var idSeed = maphash.MakeSeed()

// mostOfOneID bounds the records with one id that are read from a partition.
const mostOfOneID = 16

// backlogIndex finds ids, and jobs that are not simply queued, in one topic's backlog. It reads each record once.
type backlogIndex struct {
	turn       *semaphore.Weighted
	topicID    string
	partitions map[int32]*indexedPartition
}

type indexedPartition struct {
	next int64 // the first offset that is unread, or was in an open transaction

	// offsets has, for each outcome, the offset of the last record with each hash of an id.
	offsets [kafkalog.TxOpen + 1]map[uint64]int64

	// earlier has, by the offset of a committed record, that of the one before it with its id.
	earlier map[int64]int64

	// unusual has the offsets before next of the jobs that were not due, or had a verdict. It is replaced or appended to, never changed.
	unusual []int64
}

// with calls use for one caller at a time, once a partition's index is up to date.
func (x *backlogIndex) with(ctx context.Context, b *backlog, p admin.Progress, use func(*indexedPartition) error) error {
	if err := x.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer x.turn.Release(1)
	if x.topicID != b.topicID || x.partitions == nil {
		x.topicID, x.partitions = b.topicID, map[int32]*indexedPartition{}
	}
	if x.partitions[p.Partition] == nil {
		x.partitions[p.Partition] = new(indexedPartition)
	}
	indexed := x.partitions[p.Partition]
	if err := indexed.catchUp(ctx, b, p.Unfinished()); err != nil {
		return err
	}
	return use(indexed)
}

// skipsOf returns what the skipped duplicates of a job are indexed under, so that no number of them hides the job.
func skipsOf(id string) string { return "\x00skip " + id }

// find visits the last few records with each id in each partition, and some others.
func (x *backlogIndex) find(ctx context.Context, b *backlog, ids []string, visit func(*Job)) error {
	ids = slices.Clip(ids)
	for _, id := range ids {
		ids = append(ids, skipsOf(id))
	}
	for _, p := range b.progress {
		outcomes := map[int64]kafkalog.Outcome{} // by offset
		err := x.with(ctx, b, p, func(indexed *indexedPartition) error {
			for _, id := range ids {
				offset, outcome, err := indexed.lastOffset(ctx, b.queue.Client, p, id)
				if err != nil {
					return err
				}
				for n, has := 0, true; has && n < mostOfOneID && offset >= p.Unfinished().Start; n++ {
					outcomes[offset] = outcome
					offset, has = indexed.earlier[offset]
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		for record, err := range kafkalog.Pick(ctx, b.queue.Client, b.topic, p.Partition, slices.Sorted(maps.Keys(outcomes))) {
			if err != nil {
				return err
			}
			visit(b.jobOf(kafkalog.Entry{Record: record, Outcome: outcomes[record.Offset]}, p))
		}
	}
	return nil
}

// unusualJobs is [admin.ReadJobs] without most of the jobs that are simply queued.
func (x *backlogIndex) unusualJobs(ctx context.Context, b *backlog, p admin.Progress, span kafkalog.Span) iter.Seq2[kafkalog.Entry, error] {
	return func(yield func(kafkalog.Entry, error) bool) {
		var offsets []int64
		rest := span
		err := x.with(ctx, b, p, func(indexed *indexedPartition) error {
			offsets, rest.Start = fromOffset(indexed.unusual, span.Start), max(span.Start, indexed.next)
			return nil
		})
		if err != nil {
			yield(kafkalog.Entry{}, err)
			return
		}
		for record, err := range kafkalog.Pick(ctx, b.queue.Client, b.topic, p.Partition, offsets) {
			if !yield(kafkalog.Entry{Record: record}, err) || err != nil {
				return
			}
		}
		admin.ReadJobs(ctx, b.queue.Client, b.topic, p, rest)(yield)
	}
}

func fromOffset(offsets []int64, first int64) []int64 {
	i, _ := slices.BinarySearch(offsets, first)
	return offsets[i:]
}

// lastOffset returns the last record with an id that the group may run, or -1.
// Its outcome is as in [admin.ReadJobs].
func (x *indexedPartition) lastOffset(ctx context.Context, client *kgo.Client, p admin.Progress, id string) (int64, kafkalog.Outcome, error) {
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
	switch runsAll, err := admin.ReadsUncommitted(ctx, client, p); {
	case err != nil, runsAll:
		return max(aborted, open), kafkalog.TxCommitted, err
	case open > committed:
		return open, kafkalog.TxOpen, nil
	}
	return committed, kafkalog.TxCommitted, nil
}

func (x *indexedPartition) catchUp(ctx context.Context, b *backlog, span kafkalog.Span) error {
	for outcome, offsets := range x.offsets {
		if offsets == nil || x.next <= span.Start || kafkalog.Outcome(outcome) == kafkalog.TxOpen {
			x.offsets[outcome] = map[uint64]int64{}
		} else if int64(len(offsets)) > 2*(x.next-span.Start) {
			maps.DeleteFunc(offsets, func(_ uint64, offset int64) bool { return offset < span.Start })
		}
	}
	if x.earlier == nil || x.next <= span.Start {
		x.earlier = map[int64]int64{}
	} else if int64(len(x.earlier)) > 2*(x.next-span.Start) {
		maps.DeleteFunc(x.earlier, func(_, earlier int64) bool { return earlier < span.Start })
	}
	x.next, x.unusual = max(x.next, span.Start), fromOffset(x.unusual, span.Start)
	now, first := time.Now(), span.Start
	span.Start = x.next
	for entry, err := range kafkalog.ReadOutcomes(ctx, b.queue.Client, b.topic, span) {
		if kafkalog.TooLarge(err) { // a worker makes a dead letter of it
			return nil
		}
		if err != nil {
			return err
		}
		job, offsets := b.queue.ParseJob(entry.Record, b.topicID), x.offsets[entry.Outcome]
		id := maphash.String(idSeed, job.ID)
		if job.SameJob {
			id = maphash.String(idSeed, skipsOf(job.ID))
		}
		if earlier, has := offsets[id]; has && earlier >= first && earlier < entry.Offset && entry.Outcome == kafkalog.TxCommitted {
			x.earlier[entry.Offset] = earlier
		}
		offsets[id] = entry.Offset
		for link := range job.LaterLinks() {
			offsets[maphash.String(idSeed, link.ID)] = entry.Offset
		}
		if len(x.offsets[kafkalog.TxOpen]) > 0 {
			continue
		}
		x.next = entry.Offset + 1
		if entry.Outcome == kafkalog.TxCommitted && (job.Verdict != "" || job.Due.After(now)) {
			x.unusual = append(x.unusual, entry.Offset)
		}
	}
	return nil
}
