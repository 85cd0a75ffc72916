package share

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type acquiredRange = kmsg.ShareFetchResponseTopicPartitionAcquiredRecord

// Where the fields of a record batch begin.
const (
	lengthAt          = 8
	lengthEnd         = 12
	magicAt           = 16
	checksumEnd       = 21
	lastOffsetDeltaAt = 23
	offsetsEnd        = 27
)

// locksPerSlab is few, because one slow job's lock keeps its slab alive.
const locksPerSlab = 32

// rawBatch is one producer batch in a response.
type rawBatch struct {
	first, last int64
	data        []byte
}

// rawBatches returns the whole batches in data, which may end in part of one.
func rawBatches(data []byte) []rawBatch {
	var batches []rawBatch
	for len(data) >= offsetsEnd {
		size := lengthEnd + int(int32(binary.BigEndian.Uint32(data[lengthAt:])))
		if size < offsetsEnd || size > len(data) {
			break
		}
		b := rawBatch{last: int64(binary.BigEndian.Uint64(data)), data: data[:size]}
		if data[magicAt] >= 2 {
			b.first = b.last
			b.last += int64(int32(binary.BigEndian.Uint32(data[lastOffsetDeltaAt:])))
		} else if len(batches) > 0 { // a set from before Kafka 0.11 tells only its last offset
			b.first = batches[len(batches)-1].last + 1
		}
		batches, data = append(batches, b), data[size:]
	}
	return batches
}

// splitter turns one partition's part of a response into locks and unopened batches.
type splitter struct {
	table        *lockTable
	decompressor kgo.Decompressor
	late         func(deliveries int) bool

	slab    []Lock
	locks   []*Lock
	batches []Batch
}

// split makes a lock for every acquired offset, in order. Offsets outside every batch
// get one that is already settled, or they would block the window.
func (s *splitter) split(data []byte, acquired []acquiredRange) {
	slices.SortFunc(acquired, func(a, b acquiredRange) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	raws := rawBatches(data)
	for _, want := range acquired {
		next, begin := want.FirstOffset, len(s.locks)
		for next <= want.LastOffset {
			for len(raws) > 0 && raws[0].last < next {
				raws = raws[1:]
			}
			last := want.LastOffset
			switch {
			case len(raws) == 0: // the bytes end early, which does not prove that no record is there
				s.addSettled(next, last, Release)
			case raws[0].first > next:
				last = min(last, raws[0].first-1)
				s.addSettled(next, last, Gap)
			default:
				last = min(last, raws[0].last)
				s.addRecords(raws[0], next, last, max(want.DeliveryCount, 1))
			}
			next = last + 1
		}
		for i, l := range s.locks[begin:] {
			l.inRange = i > 0
		}
	}
}

// addRecords adds the offsets from first to last, which all lie in raw.
func (s *splitter) addRecords(raw rawBatch, first, last int64, deliveries int16) {
	b := s.batchFor(raw, s.late(int(deliveries)))
	b.locks, s.locks = slices.Grow(b.locks, int(last-first)+1), slices.Grow(s.locks, int(last-first)+1)
	for offset := first; offset <= last; offset++ {
		l := s.add(offset, offset, int(last-offset)+1)
		l.deliveries = deliveries
		b.locks = append(b.locks, l)
	}
}

// batchFor returns the late or the other batch of raw, which are the last two at most.
func (s *splitter) batchFor(raw rawBatch, late bool) *Batch {
	for i := max(len(s.batches)-2, 0); i < len(s.batches); i++ {
		if b := &s.batches[i]; b.last == raw.last && b.Late == late {
			return b
		}
	}
	b := Batch{Late: late, last: raw.last, data: raw.data, decompressor: s.decompressor}
	if late { // opened out of turn, so it must not share the response's memory
		b.data, b.Bytes = bytes.Clone(raw.data), len(raw.data)
	}
	s.batches = append(s.batches, b)
	return &s.batches[len(s.batches)-1]
}

func (s *splitter) addSettled(first, last int64, ack Ack) {
	s.add(first, last, 1).chosen.Store(int32(ack) + 1)
}

// add allocates locks together, for up to coming at a time.
func (s *splitter) add(first, last int64, coming int) *Lock {
	if len(s.slab) == 0 {
		s.slab = make([]Lock, min(coming, locksPerSlab))
	}
	l := &s.slab[0]
	l.table, l.first, l.last = s.table, first, last
	s.slab, s.locks = s.slab[1:], append(s.locks, l)
	return l
}
