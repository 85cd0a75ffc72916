package share

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

// The bits of a batch's attributes.
const (
	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errBadRecord = errors.New("a record is cut short")
)

// Batch is the locked records of one producer batch, not yet decompressed.
type Batch struct {
	// Late is what Config.Late said of the records' deliveries.
	Late bool

	// Expiring means that the batch was fetched for [Consumer.SetExpiring], and not on demand.
	Expiring bool

	// Slotless is as in the consumer's Config.
	Slotless bool

	// Bytes is the memory that opening the batch frees. Batches that are not late share
	// their response's, so the last of them counts it, and they are opened in order.
	Bytes int

	locks        []*Lock // by offset
	last         int64
	data         []byte
	decompressor kgo.Decompressor
}

// Len returns how many records the batch has at most.
func (b *Batch) Len() int { return len(b.locks) }

// Last returns the lock with the highest offset.
func (b *Batch) Last() *Lock { return b.locks[len(b.locks)-1] }

// StoredBytes returns the size of the producer batch as it was fetched.
func (b *Batch) StoredBytes() int { return len(b.data) }

// Transactional reports whether a transaction wrote the records. All of one batch have the same.
func (b *Batch) Transactional() bool {
	var batch kmsg.RecordBatch
	return b.data[magicAt] == 2 && batch.ReadFrom(b.data) == nil && batch.Attributes&(transactionalBit|controlBit) == transactionalBit
}

// Discard accepts the records unopened.
func (b *Batch) Discard() {
	for _, l := range b.locks {
		l.Settle(Accept)
	}
}

// Record is one locked record. Its bytes are its own, so it keeps no batch alive.
type Record struct {
	*Lock
	body   []byte // key, value and headers as the batch has them
	millis int64
	err    error
}

// Size returns the record's bytes.
func (r *Record) Size() int { return len(r.body) }

// CopyTo makes another record the same as this one, in the memory that the other has.
func (r *Record) CopyTo(other *Record) {
	other.Lock, other.body, other.millis, other.err = r.Lock, append(other.body[:0], r.body...), r.millis, r.err
}

// Read fills in a zero record, which then shares r's bytes. After an error it has only its position.
func (r *Record) Read(into *kgo.Record) error {
	into.Topic, into.Partition, into.Offset = r.table.topic, r.table.partition, r.first
	if r.err != nil {
		return r.err
	}
	body := kbin.Reader{Src: r.body}
	key, value := body.VarintBytes(), body.VarintBytes()
	var headers []kgo.RecordHeader
	if n := body.VarintArrayLen(); n > 0 {
		headers = make([]kgo.RecordHeader, n)
		for i := range headers {
			headers[i] = kgo.RecordHeader{Key: body.UnsafeVarintString(), Value: body.VarintBytes()}
		}
	}
	if !body.Ok() {
		return unreadable(errBadRecord)
	}
	into.Key, into.Value, into.Headers, into.Timestamp = key, value, headers, wire.Timestamp(r.millis)
	return nil
}

func unreadable(err error) error { return fmt.Errorf("the record's batch is unreadable: %w", err) }

// Open decompresses the batch and calls take with each record. An offset that has no
// record, because of compaction or a transaction's marker, is settled as a gap. The cache may be nil.
func (b *Batch) Open(cache *Cache, take func(Record)) {
	locks := b.locks
	err := b.scan(cache, func(offset, millis int64, body []byte) bool {
		for len(locks) > 0 && locks[0].first < offset {
			locks[0].Settle(Gap)
			locks = locks[1:]
		}
		if len(locks) > 0 && locks[0].first == offset {
			take(Record{Lock: locks[0], body: bytes.Clone(body), millis: millis})
			locks = locks[1:]
		}
		return len(locks) > 0
	})
	for _, l := range locks {
		if err == nil {
			l.Settle(Gap)
		} else {
			take(Record{Lock: l, err: unreadable(err)})
		}
	}
}

type recordVisitor func(offset, millis int64, body []byte) (more bool)

// scan visits the records in order. kgo's decoder would build every record of the batch,
// locked or not, and in memory that they all share.
func (b *Batch) scan(cache *Cache, visit recordVisitor) error {
	if b.data[magicAt] < 2 {
		return b.scanOldFormat(visit)
	}
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(b.data); err != nil {
		return err
	}
	if batch.Magic != 2 || uint32(batch.CRC) != crc32.Checksum(b.data[checksumEnd:], castagnoli) {
		return errors.New("its checksum or version is wrong")
	}
	if batch.Attributes&controlBit != 0 || batch.NumRecords == 0 {
		return nil
	}
	data := batch.Records
	if codec := kgo.CompressionCodecType(batch.Attributes & codecBits); codec != kgo.CodecNone {
		var err error
		if data, err = cache.decompress(b, data, codec); err != nil {
			return err
		}
	}
	records := kbin.Reader{Src: data}
	for range max(batch.NumRecords, 1) {
		record := kbin.Reader{Src: records.VarintBytes()}
		record.Int8() // attributes, which are unused
		millis, offset := batch.FirstTimestamp+record.Varlong(), batch.FirstOffset+int64(record.Varint())
		if !record.Ok() {
			return errBadRecord
		}
		if batch.Attributes&appendTimeBit != 0 {
			millis = batch.MaxTimestamp
		}
		if !visit(offset, millis, record.Src) {
			break
		}
	}
	return nil
}

// scanOldFormat reads a set from before Kafka 0.11, whose records have no headers.
func (b *Batch) scanOldFormat(visit recordVisitor) error {
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: b.data}, b.decompressor, nil)
	if fetched.Err != nil {
		return fetched.Err
	}
	for _, r := range fetched.Records {
		body := kbin.AppendVarint(kbin.AppendVarintBytes(kbin.AppendVarintBytes(nil, r.Key), r.Value), 0)
		if !visit(r.Offset, r.Timestamp.UnixMilli(), body) {
			return nil
		}
	}
	if next <= b.last { // kgo stops without an error at a record that it cannot read
		return errBadRecord
	}
	return nil
}
