package kafkalog

import (
	"reflect"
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

// Decompress returns bytes that are good until the next call, if it reports that they are borrowed. It does only
// what kgo's own decompressor would do with a small batch of the default codec, and leaves the rest to the client's.
func (s *Scratch) Decompress(client kgo.Decompressor, src []byte, codec kgo.CompressionCodecType) (data []byte, isBorrowed bool, err error) {
	if builtIn, ok := client.(builtInDecompressor); ok && codec == kgo.CodecSnappy && builtIn.fitsScratch(src) {
		if data, err := s2.Decode(s.buffer[:cap(s.buffer)], src); err == nil { // Java's framing fails here
			s.buffer = data
			return data, true, nil
		}
	}
	data, err = client.Decompress(src, codec)
	return data, false, err
}

// Decompressor returns the client's, which keeps to its MaxDecompressBatchBytes.
func Decompressor(client *kgo.Client) kgo.Decompressor {
	chosen := client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	if reflect.TypeOf(chosen) != builtInType {
		return chosen
	}
	return builtInDecompressor{Decompressor: chosen, maxBytes: client.OptValue(kgo.MaxDecompressBatchBytes).(int)}
}

// builtInDecompressor is kgo's own, and so one that a [Scratch] can stand in for. A user's may do anything, such as decrypt.
type builtInDecompressor struct {
	kgo.Decompressor
	maxBytes int
}

var builtInType = reflect.TypeOf(kgo.DefaultDecompressor())

func (d builtInDecompressor) fitsScratch(snappy []byte) bool {
	size, err := s2.DecodedLen(snappy)
	return err == nil && size <= min(scratchBytes, d.maxBytes)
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
