package inspect

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// A round that leaves its page short is followed by one that reads roundGrowth times as many records.
const roundGrowth, maxRound = 8, 1 << 15

// indexed is a listing whose order is known from memory, so that a page reads only its own
// records, and those that a filter rules out on the way.
type indexed[T any] struct {
	// candidates visits, in any order, the keys of all records that may belong. A key's Name is the topic.
	candidates func(visit func(sortKey)) error

	// parse reports whether a record belongs.
	parse func(*kgo.Record) (T, bool, error)
}

func (x indexed[T]) read(ctx context.Context, client *kgo.Client, page openPage) (items []T, next string, err error) {
	first := firstItems[T]{limit: page.limit}
	after, searched := page.from.After, int64(0)
	for size := page.limit + 1; ; size = min(size*roundGrowth, maxRound) {
		keys, left, err := x.firstCandidates(after, size)
		if err != nil {
			return nil, "", err
		}
		page.progress(searched, searched+left)
		if err := x.readRound(ctx, client, keys, &first); err != nil {
			return nil, "", err
		}
		if first.full() || left == int64(len(keys)) {
			items, next = first.page(page.from)
			return items, next, nil
		}
		after, searched = &keys[len(keys)-1], searched+int64(len(keys))
	}
}

// firstCandidates returns up to size keys after one, in order, and how many there are in all.
func (x indexed[T]) firstCandidates(after *sortKey, size int) (keys []sortKey, count int64, err error) {
	trimmed := false
	trim := func() {
		slices.SortFunc(keys, sortKey.compare)
		keys, trimmed = keys[:min(len(keys), size)], true
	}
	err = x.candidates(func(key sortKey) {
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

func (x indexed[T]) readRound(ctx context.Context, client *kgo.Client, keys []sortKey, first *firstItems[T]) error {
	micros := map[topicPartition]map[int64]int64{} // by offset
	for _, key := range keys {
		at := topicPartition{key.Name, key.Partition}
		if micros[at] == nil {
			micros[at] = map[int64]int64{}
		}
		micros[at][key.Offset] = key.Micros
	}
	for at, wanted := range micros {
		for record, err := range kafkalog.Pick(ctx, client, at.topic, at.partition, slices.Sorted(maps.Keys(wanted))) {
			if err != nil {
				return err
			}
			key := sortKey{wanted[record.Offset], at.topic, at.partition, record.Offset}
			if !first.wants(key) {
				continue
			}
			item, belongs, err := x.parse(record)
			if err != nil {
				return err
			}
			if belongs {
				first.add(key, func() T { return item })
			}
		}
	}
	return nil
}
