package letters

import (
	"iter"
	"maps"
	"math/bits"
	"slices"
)

// offsetSet holds offsets of one topic, at a bit for each where they lie close together.
type offsetSet map[word]uint64

// word is 64 neighbouring offsets.
type word struct {
	partition int32
	index     int64
}

func (s offsetSet) add(partition int32, offset int64) {
	s[word{partition, offset / 64}] |= 1 << (offset % 64)
}

func (s offsetSet) remove(partition int32, offset int64) {
	s[word{partition, offset / 64}] &^= 1 << (offset % 64)
}

func (s offsetSet) has(partition int32, offset int64) bool {
	return s[word{partition, offset / 64}]&(1<<(offset%64)) != 0
}

// countWithout returns how many of the offsets are in neither of two other sets.
func (s offsetSet) countWithout(a, b offsetSet) (count int64) {
	for at, set := range s {
		count += int64(bits.OnesCount64(set &^ a[at] &^ b[at]))
	}
	return count
}

// runs is offsets by partition, each run from its first offset up to, not including, its second.
type runs map[int32][][2]int64

// add keeps runs long if a partition's offsets come in order.
func (r runs) add(partition int32, offset int64) {
	if list := r[partition]; len(list) > 0 && list[len(list)-1][1] == offset {
		list[len(list)-1][1]++
	} else {
		r[partition] = append(list, [2]int64{offset, offset + 1})
	}
}

// within yields the offsets that lie in each partition's bounds.
func (r runs) within(bounds func(partition int32) (start, end int64)) iter.Seq2[int32, int64] {
	return func(yield func(int32, int64) bool) {
		for _, partition := range slices.Sorted(maps.Keys(r)) {
			start, end := bounds(partition)
			for _, run := range r[partition] {
				for offset := max(run[0], start); offset < min(run[1], end); offset++ {
					if !yield(partition, offset) {
						return
					}
				}
			}
		}
	}
}
