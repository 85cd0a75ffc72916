package jobview

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// A round that leaves its page short is followed by one that reads roundGrowth times as many records.
const roundGrowth, maxRound = 8, 1 << 15

// Indexed is a section of a listing whose order is known from memory, so that a page reads only its own
// records, and those that a filter rules out on the way.
type Indexed struct {
	// Candidates visits, in any order, the keys of all records that may belong. A key's Name is the topic.
	Candidates func(visit func(Key)) error

	// Parse returns nil for a record that does not belong.
	Parse func(*kgo.Record, Key) (*Job, error)
}

func (s *search) readIndexed(ctx context.Context, x Indexed, first *First[*Job]) error {
	after, searched := first.After, int64(0)
	for size := first.Limit; ; size = min(size*roundGrowth, maxRound) {
		keys, left, err := x.firstCandidates(after, size)
		if err != nil {
			return err
		}
		s.progress(searched, searched+left)
		if err := x.readRound(ctx, s.queue.Client, keys, s.page.MaxValueBytes, first); err != nil {
			return err
		}
		if first.IsFull() || left == int64(len(keys)) {
			return nil
		}
		after, searched = &keys[len(keys)-1], searched+int64(len(keys))
	}
}

// firstCandidates returns up to size keys after one, in order, and how many there are in all.
func (x Indexed) firstCandidates(after *Key, size int) (keys []Key, count int64, err error) {
	trimmed := false
	trim := func() {
		slices.SortFunc(keys, Key.compare)
		keys, trimmed = keys[:min(len(keys), size)], true
	}
	err = x.Candidates(func(key Key) {
		if after != nil && key.compare(*after) <= 0 {
			return
		}
		if count++; trimmed && key.compare(keys[size-1]) > 0 {
			return
		}
		if keys = append(keys, key); len(keys) == 2*size {
			trim()
		}
	})
	trim()
	return keys, count, err
}

type topicPartition struct {
	topic     string
	partition int32
}

func (x Indexed) readRound(ctx context.Context, client *kgo.Client, keys []Key, maxValueBytes int, first *First[*Job]) error {
	byOffset := map[topicPartition]map[int64]Key{}
	for _, key := range keys {
		at := topicPartition{topic: key.Name, partition: key.Partition}
		if byOffset[at] == nil {
			byOffset[at] = map[int64]Key{}
		}
		byOffset[at][key.Offset] = key
	}
	for at, wanted := range byOffset {
		for record, err := range kafkalog.Pick(ctx, client, at.topic, at.partition, slices.Sorted(maps.Keys(wanted))) {
			if err != nil {
				return err
			}
			key := wanted[record.Offset]
			if !first.wants(key) {
				continue
			}
			job, err := x.Parse(record, key)
			if err != nil {
				return err
			}
			if job != nil {
				first.Add(key, func() *Job { return job.Detach(maxValueBytes) })
			}
		}
	}
	return nil
}
