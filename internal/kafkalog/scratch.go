package kafkalog

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// scratchBytes has room for the batches of shareq's own topics.
const scratchBytes = 128 << 10

// Scratch is the memory for one decompressed batch at a time. Without it, a ninth of all that a worker allocates
// for a retried or gated job is such batches: see bench's workloads "retry" and "limit". The zero value is ready.
type Scratch struct{ buffer []byte }

// Decompress returns bytes that are good until the next call, if it reports that they are borrowed. It leaves
// all but small batches of kgo's default codec to the client's decompressor, which keeps to a limit.
func (s *Scratch) Decompress(client kgo.Decompressor, src []byte, codec kgo.CompressionCodecType) (data []byte, isBorrowed bool, err error) {
	if size, err := s2.DecodedLen(src); codec == kgo.CodecSnappy && err == nil && size <= scratchBytes {
		if data, err := s2.Decode(s.buffer[:cap(s.buffer)], src); err == nil { // Java's framing fails here
			s.buffer = data
			return data, true, nil
		}
	}
	data, err = client.Decompress(src, codec)
	return data, false, err
}

// lender has the memory in which [Batches.Visit] decodes. It is a kgo.Decompressor and a kgo.PoolRecords.
type lender struct {
	client  kgo.Decompressor
	scratch Scratch
	records []kgo.Record
}

var lenders = sync.Pool{New: func() any { return new(lender) }}

func (l *lender) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	data, _, err := l.scratch.Decompress(l.client, src, codec)
	return data, err
}

func (l *lender) GetRecords(count int) []kgo.Record {
	l.records = slices.Grow(l.records[:0], count)[:count]
	return l.records
}

func (*lender) PutRecords([]kgo.Record) {}

// Visit is [Batches.Decode] in memory that is used again, so visit may keep neither the records nor their bytes.
func (b *Batches) Visit(visit func([]*kgo.Record)) error {
	l := lenders.Get().(*lender)
	l.client = b.decompressor
	records, err := b.decodeWith(kgo.ProcessFetchPartitionOpts{Pools: []kgo.Pool{l}}, l)
	if err == nil {
		visit(records)
	}
	// Whoever does keep them then fails in every test, and not once in a while.
	clear(l.records)
	clear(l.scratch.buffer)
	l.client, l.records, l.scratch.buffer = nil, l.records[:0], l.scratch.buffer[:0]
	lenders.Put(l)
	return err
}
