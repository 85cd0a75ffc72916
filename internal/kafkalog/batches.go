package kafkalog

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

// A stored batch begins with its first offset and the length of the rest.
const (
	lengthAt    = 8
	prefixBytes = lengthAt + 4
)

// The bits of a batch's attributes.
const (
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
)

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// Batches is what a fetch brought of one partition, as it is stored. It is decoded
// one batch at a time, because compression can make a response a thousand times larger.
type Batches struct {
	next         wire.Position
	stored       []byte
	aborted      []abortedTransaction // those whose marker is yet to come
	decompressor kgo.Decompressor
}

// NoBatches returns none, at a position.
func NoBatches(at wire.Position) *Batches { return &Batches{next: at} }

// More reports whether a whole batch is left. A broker may cut the last one short.
func (b *Batches) More() bool { return b.firstBytes() > 0 }

// Offset returns the offset after all that has been decoded or skipped.
func (b *Batches) Offset() int64 { return b.next.Offset }

// SkipTo leaves out the records before an offset. A batch of only those is not decompressed.
func (b *Batches) SkipTo(offset int64) { b.next.Offset = max(b.next.Offset, offset) }

// Decode returns the records of the next batch, which may be none. They share
// memory with each other, and perhaps with the whole response.
func (b *Batches) Decode() ([]*kgo.Record, error) { return b.decode(false) }

// DecodeCommitted is [Batches.Decode] for the answer to a request for committed records. It passes
// over the batch of an aborted transaction.
func (b *Batches) DecodeCommitted() ([]*kgo.Record, error) {
	if b.isAborted() {
		b.skip()
		return nil, nil
	}
	return b.Decode()
}

// Partition returns the partition that the batches are from.
func (b *Batches) Partition() int32 { return b.next.Partition }

func (b *Batches) decode(keepMarkers bool) ([]*kgo.Record, error) {
	return b.decodeWith(kgo.ProcessFetchPartitionOpts{KeepControlRecords: keepMarkers}, b.decompressor)
}

func (b *Batches) decodeWith(opts kgo.ProcessFetchPartitionOpts, decompressor kgo.Decompressor) ([]*kgo.Record, error) {
	size := b.firstBytes()
	batch := kmsg.FetchResponseTopicPartition{Partition: b.next.Partition, RecordBatches: b.stored[:size]}
	opts.Topic, opts.Partition, opts.Offset = b.next.Topic, b.next.Partition, b.next.Offset
	decoded, next := kgo.ProcessFetchPartition(opts, &batch, decompressor, nil)
	if decoded.Err != nil {
		b.stored = nil
		return nil, fmt.Errorf("read %s: %w", b.next, decoded.Err)
	}
	mendTimestamps(batch.RecordBatches, decoded.Records)
	b.advance(next)
	return decoded.Records, nil
}

// skip passes over the next batch.
func (b *Batches) skip() { b.advance(max(b.next.Offset, b.header().end)) }

func (b *Batches) advance(next int64) {
	if len(b.aborted) > 0 {
		if header := b.header(); header.control {
			b.aborted = slices.DeleteFunc(b.aborted, header.isIn)
		}
	}
	b.stored = b.stored[b.firstBytes():]
	b.next.Offset = next
}

// isAborted reports whether the next batch is of a transaction that the broker has named as aborted.
func (b *Batches) isAborted() bool {
	return len(b.aborted) > 0 && slices.ContainsFunc(b.aborted, b.header().isIn)
}

// header is what a batch says of itself without being decompressed.
type header struct {
	first, end             int64 // its offsets, of which end is not one
	producer               int64
	transactional, control bool
}

func (b *Batches) header() header {
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(b.stored[:b.firstBytes()]); err != nil || batch.Magic != 2 { // a format from before transactions
		last := int64(binary.BigEndian.Uint64(b.stored))
		return header{first: last, end: last + 1}
	}
	return header{
		first:         batch.FirstOffset,
		end:           batch.FirstOffset + int64(batch.LastOffsetDelta) + 1,
		producer:      batch.ProducerID,
		transactional: batch.Attributes&transactionalBit != 0,
		control:       batch.Attributes&controlBit != 0,
	}
}

// isIn holds for a transaction whose marker has not been passed.
func (h header) isIn(t abortedTransaction) bool {
	return h.transactional && h.producer == t.ProducerID && h.first >= t.FirstOffset
}

// firstBytes returns the length of the first batch, or 0 if it is not whole.
func (b *Batches) firstBytes() int {
	if len(b.stored) < prefixBytes {
		return 0
	}
	size := prefixBytes + int64(binary.BigEndian.Uint32(b.stored[lengthAt:]))
	if size > int64(len(b.stored)) {
		return 0
	}
	return int(size)
}
