package share

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type acquiredRange = kmsg.ShareFetchResponseTopicPartitionAcquiredRecord

// batch is one producer batch, decoded only when an acquired offset is in it.
type batch struct {
	first, last int64
	raw         []byte
	records     []*kgo.Record
	err         error
	decoded     bool
}

// Where the fields of a record batch begin.
const (
	lengthAt          = 8
	lengthEnd         = 12
	magicAt           = 16
	lastOffsetDeltaAt = 23
	identityBytes     = 27 // offset, length and checksum
)

// splitBatches returns the whole batches in data, which may end in part of one.
func splitBatches(data []byte) []batch {
	var batches []batch
	for len(data) >= identityBytes {
		size := lengthEnd + int(int32(binary.BigEndian.Uint32(data[lengthAt:])))
		if size < identityBytes || size > len(data) {
			break
		}
		b := batch{last: int64(binary.BigEndian.Uint64(data)), raw: data[:size]}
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

// batchCache keeps the batch that a fetch ended in the middle of, because the
// broker sends all of it again with each further piece.
type batchCache struct {
	identity [identityBytes]byte
	records  []*kgo.Record
}

// decoder turns one partition's part of a response into records.
type decoder struct {
	topic        string
	partition    int32
	decompressor kgo.Decompressor
	cache        *batchCache

	slab []Record
	out  []*Record
}

// decode returns an entry for every acquired offset, in order. Offsets with no
// record get one that is already settled, or they would block the window.
func (d *decoder) decode(data []byte, acquired []acquiredRange) []*Record {
	slices.SortFunc(acquired, func(a, b acquiredRange) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	batches := splitBatches(data)
	for _, want := range acquired {
		next, begin := want.FirstOffset, len(d.out)
		for next <= want.LastOffset {
			for len(batches) > 0 && batches[0].last < next {
				batches = batches[1:]
			}
			if len(batches) == 0 {
				// The bytes end early, which does not prove that no record is there.
				d.settled(next, want.LastOffset, Release)
				break
			}
			b := &batches[0]
			if b.first > next {
				last := min(b.first-1, want.LastOffset)
				d.settled(next, last, Gap)
				next = last + 1
				continue
			}
			last := min(b.last, want.LastOffset)
			d.take(b, next, last, int(want.DeliveryCount))
			next = last + 1
		}
		for i, r := range d.out[begin:] {
			r.inRange = i > 0
		}
	}
	return d.out
}

// take adds the offsets from first to last, which all lie in b.
func (d *decoder) take(b *batch, first, last int64, deliveries int) {
	d.open(b)
	*d.cache = batchCache{}
	if b.err != nil {
		for offset := first; offset <= last; offset++ {
			r := d.add(offset, offset, int(last-offset)+1)
			r.Record, r.Deliveries, r.Err = &kgo.Record{Topic: d.topic, Partition: d.partition, Offset: offset}, deliveries, b.err
		}
		return
	}
	if last < b.last {
		*d.cache = batchCache{[identityBytes]byte(b.raw), b.records}
	}
	from, _ := slices.BinarySearchFunc(b.records, first, func(r *kgo.Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
	next := first
	for i, record := range b.records[from:] {
		if record.Offset > last {
			break
		}
		if record.Offset < next {
			continue
		}
		d.settled(next, record.Offset-1, Gap)
		r := d.add(record.Offset, record.Offset, min(int(last-record.Offset)+1, len(b.records)-from-i))
		r.Record, r.Deliveries = record, deliveries
		next = record.Offset + 1
	}
	d.settled(next, last, Gap)
}

func (d *decoder) open(b *batch) {
	if b.decoded {
		return
	}
	b.decoded = true
	if d.cache.records != nil && d.cache.identity == [identityBytes]byte(b.raw) {
		b.records = d.cache.records
		return
	}
	opts := kgo.ProcessFetchPartitionOpts{Topic: d.topic, Partition: d.partition}
	fetched, next := kgo.ProcessFetchPartition(opts, &kmsg.FetchResponseTopicPartition{Partition: d.partition, RecordBatches: b.raw}, d.decompressor, nil)
	b.records = fetched.Records
	if fetched.Err != nil {
		b.err = fmt.Errorf("the record's batch is unreadable: %w", fetched.Err)
	} else if next <= b.last { // kgo stops without an error at a record that it cannot read
		b.err = fmt.Errorf("the record's batch is unreadable from offset %d on", next)
	}
}

func (d *decoder) settled(first, last int64, ack Ack) {
	if first <= last {
		d.add(first, last, 1).verdict.Store(int32(ack) + 1)
	}
}

// add allocates records together, for up to coming at a time.
func (d *decoder) add(first, last int64, coming int) *Record {
	if len(d.slab) == 0 {
		d.slab = make([]Record, coming)
	}
	r := &d.slab[0]
	r.first, r.last = first, last
	d.slab, d.out = d.slab[1:], append(d.out, r)
	return r
}
