package kafkalog

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

// A stored batch begins with its first offset and the length of the rest.
const (
	lengthAt    = 8
	prefixBytes = lengthAt + 4
)

// Batches is what a fetch brought of one partition, as it is stored. It is decoded
// one batch at a time, because compression can make a response a thousand times larger.
type Batches struct {
	next         wire.Position
	stored       []byte
	aborted      []kmsg.FetchResponseTopicPartitionAbortedTransaction // those whose marker is yet to come
	decompressor kgo.Decompressor
}

// More reports whether a whole batch is left. A broker may cut the last one short.
func (b *Batches) More() bool { return b.firstBytes() > 0 }

// Offset returns the offset after all that has been decoded or skipped.
func (b *Batches) Offset() int64 { return b.next.Offset }

// SkipTo leaves out the records before an offset. A batch of only those is not decompressed.
func (b *Batches) SkipTo(offset int64) { b.next.Offset = max(b.next.Offset, offset) }

// Decode returns the records of the next batch, which may be none. They share
// memory with each other, and perhaps with the whole response.
func (b *Batches) Decode() ([]*kgo.Record, error) {
	size := b.firstBytes()
	batch := kmsg.FetchResponseTopicPartition{Partition: b.next.Partition, RecordBatches: b.stored[:size]}
	opts := kgo.ProcessFetchPartitionOpts{Topic: b.next.Topic, Partition: b.next.Partition, Offset: b.next.Offset}
	decoded, next := kgo.ProcessFetchPartition(opts, &batch, b.decompressor, nil)
	if decoded.Err != nil {
		b.stored = nil
		return nil, fmt.Errorf("read %s: %w", b.next, decoded.Err)
	}
	b.stored = b.stored[size:]
	b.next.Offset = next
	return decoded.Records, nil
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
