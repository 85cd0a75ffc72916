package share

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

const controlBatch = 0x30

// encodeBatch returns a batch from first to last, of which compaction has left some offsets.
func encodeBatch(first, last int64, attributes int16, offsets ...int64) []byte {
	b := kmsg.RecordBatch{FirstOffset: first, Magic: 2, Attributes: attributes, LastOffsetDelta: int32(last - first), NumRecords: int32(len(offsets))}
	for _, offset := range offsets {
		r := kmsg.Record{OffsetDelta: int32(offset - first), Key: []byte{0, 0, 0, 1}}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	return seal(b)
}

func seal(b kmsg.RecordBatch) []byte {
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-lengthEnd))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

// openAll returns a lock for each acquired offset or run of them, and the records.
func openAll(data []byte, acquired ...acquiredRange) (*splitter, map[*Lock]Record) {
	s := &splitter{table: newTable(), decompressor: kgo.DefaultDecompressor(), late: func(deliveries int) bool { return deliveries >= 3 }}
	s.split(data, acquired)
	records := map[*Lock]Record{}
	for _, b := range s.batches {
		b.Open(nil, func(r Record) { records[r.Lock] = r })
	}
	return s, records
}

func decodeToText(data []byte, acquired ...acquiredRange) string {
	s, records := openAll(data, acquired...)
	var words []string
	for _, l := range s.locks {
		switch r, ok := records[l]; {
		case !ok:
			words = append(words, fmt.Sprintf("%s:%d-%d", l.ack(), l.first, l.last))
		case r.Read(new(kgo.Record)) != nil:
			words = append(words, fmt.Sprintf("unreadable:%d", l.first))
		default:
			words = append(words, fmt.Sprintf("%d×%d", l.first, l.Deliveries()))
		}
	}
	return strings.Join(words, " ")
}

func span(first, last int64, deliveries int16) acquiredRange {
	return acquiredRange{FirstOffset: first, LastOffset: last, DeliveryCount: deliveries}
}

func TestEveryAcquiredOffsetIsAccountedFor(t *testing.T) {
	whole, next := encodeBatch(0, 3, 0, 0, 1, 2, 3), encodeBatch(4, 5, 0, 4, 5)
	corrupt := slices.Clone(whole)
	corrupt[len(corrupt)-2]++
	for name, test := range map[string]struct {
		data     []byte
		acquired []acquiredRange
		want     string
	}{
		"part of the bytes": {slices.Concat(whole, next), []acquiredRange{span(3, 4, 1), span(1, 1, 2)}, "1×2 3×1 4×1"},
		"compaction":        {slices.Concat(encodeBatch(2, 6, 0, 3, 5), encodeBatch(900, 900, 0, 900)), []acquiredRange{span(0, 900, 1)}, "gap:0-1 gap:2-2 3×1 gap:4-4 5×1 gap:6-6 gap:7-899 900×1"},
		"an emptied batch":  {encodeBatch(0, 1, 0), []acquiredRange{span(0, 1, 1)}, "gap:0-0 gap:1-1"},
		"a marker":          {slices.Concat(encodeBatch(3, 3, controlBatch, 3), next), []acquiredRange{span(3, 5, 1)}, "gap:3-3 4×1 5×1"},
		"bytes cut short":   {slices.Concat(whole, next[:40]), []acquiredRange{span(3, 5, 1)}, "3×1 release:4-5"},
		"a corrupt batch":   {slices.Concat(corrupt, next), []acquiredRange{span(2, 4, 1)}, "unreadable:2 unreadable:3 4×1"},
	} {
		if got := decodeToText(test.data, test.acquired...); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// countingDecompressor counts its calls.
type countingDecompressor struct{ calls int }

func (d *countingDecompressor) Decompress(data []byte, _ kgo.CompressionCodecType) ([]byte, error) {
	d.calls++
	return slices.Clone(data), nil
}

func TestABatchFetchedInPiecesIsDecompressedOnceIfItFitsTheCache(t *testing.T) {
	data := encodeBatch(0, 2, int16(kgo.CodecGzip), 0, 1, 2)
	for limit, want := range map[int]int{1000: 1, 10: 3} {
		cache, decompressor, table, records := NewCache(func() int { return limit }), new(countingDecompressor), newTable(), 0
		for offset := range int64(3) {
			s := splitter{table: table, decompressor: decompressor, late: func(int) bool { return false }}
			s.split(data, []acquiredRange{span(offset, offset, 1)})
			s.batches[0].Open(cache, func(r Record) { records += int(r.first) + 1 })
			if cache.Bytes() > limit {
				t.Errorf("a cache of %d has %d bytes", limit, cache.Bytes())
			}
		}
		if decompressor.calls != want || records != 6 || cache.Bytes() != 0 {
			t.Errorf("a cache of %d: decompressed %d times, and %d bytes are left", limit, decompressor.calls, cache.Bytes())
		}
	}
}

func TestLateRecordsAreKeptApartAndNoRecordSharesTheResponse(t *testing.T) {
	data := encodeBatch(0, 4, 0, 0, 1, 2, 3, 4)
	s, records := openAll(data, span(0, 0, 3), span(1, 1, 1), span(2, 2, 4), span(3, 4, 2))
	if b := s.batches; len(b) != 2 || !b[0].Late || b[0].Len() != 2 || b[0].Bytes != len(data) || b[1].Late || b[1].Len() != 3 {
		t.Fatalf("the batches are %+v", b)
	}
	late := slices.Clone(data)
	clear(data)
	for _, r := range records {
		var read kgo.Record
		if err := r.Read(&read); err != nil || !bytes.Equal(read.Key, []byte{0, 0, 0, 1}) {
			t.Errorf("offset %d has the key %v: %v", r.first, read.Key, err)
		}
	}
	if !bytes.Equal(s.batches[0].data, late) {
		t.Error("the late batch keeps the response alive")
	}
}

func TestRecordsAreReadAsKgoReadsThem(t *testing.T) {
	field := rapid.OneOf(rapid.Just([]byte(nil)), rapid.SliceOfN(rapid.Byte(), 0, 200))
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int32Range(1, 20).Draw(t, "records")
		batch := kmsg.RecordBatch{FirstOffset: 7, Magic: 2, NumRecords: n, LastOffsetDelta: n - 1, FirstTimestamp: 1e12, MaxTimestamp: 2e12}
		batch.Attributes = rapid.SampledFrom([]int16{0, appendTimeBit}).Draw(t, "attributes")
		for i := range n {
			r := kmsg.Record{OffsetDelta: i, TimestampDelta64: rapid.Int64Range(-1e11, 1e11).Draw(t, "time"), Key: field.Draw(t, "key"), Value: field.Draw(t, "value")}
			for range rapid.IntRange(0, 3).Draw(t, "headers") {
				r.Headers = append(r.Headers, kmsg.Header{Key: rapid.String().Draw(t, "name"), Value: field.Draw(t, "header")})
			}
			r.Length = int32(len(r.AppendTo(nil)) - 1)
			batch.Records = r.AppendTo(batch.Records)
		}
		codec := rapid.SampledFrom([]kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()}).Draw(t, "codec")
		if compressor, _ := kgo.DefaultCompressor(codec); compressor != nil {
			compressed, used := compressor.Compress(new(bytes.Buffer), batch.Records)
			batch.Records, batch.Attributes = compressed, batch.Attributes|int16(used)
		}
		compareWithKgo(t, seal(batch), span(7, 6+int64(n), 1))
	})
}

func TestASetFromBeforeKafka011IsRead(t *testing.T) {
	raw := (&kmsg.MessageV1{Offset: 5, Magic: 1, Timestamp: 1e12, Key: []byte("key"), Value: []byte("value")}).AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-lengthEnd))
	binary.BigEndian.PutUint32(raw[lengthEnd:], crc32.ChecksumIEEE(raw[magicAt:]))
	compareWithKgo(t, raw, span(5, 5, 1))
}

func compareWithKgo(t rapid.TB, data []byte, acquired acquiredRange) {
	s, records := openAll(data, acquired)
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: data}, kgo.DefaultDecompressor(), nil)
	if len(records) != len(fetched.Records) || len(records) != len(s.locks) {
		t.Fatalf("%d records, and kgo has %d: %v", len(records), len(fetched.Records), fetched.Err)
	}
	for i, want := range fetched.Records {
		var got kgo.Record
		record := records[s.locks[i]]
		err := record.Read(&got)
		sameHeaders := slices.EqualFunc(got.Headers, want.Headers, func(a, b kgo.RecordHeader) bool { return reflect.DeepEqual(a, b) })
		if err != nil || !sameHeaders || got.Offset != want.Offset || !got.Timestamp.Equal(want.Timestamp) ||
			!reflect.DeepEqual([][]byte{got.Key, got.Value}, [][]byte{want.Key, want.Value}) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(slices.Concat(encodeBatch(0, 3, 0, 0, 2), encodeBatch(4, 4, controlBatch, 4)), uint8(1), uint8(5))
	f.Fuzz(func(t *testing.T, data []byte, first, more uint8) {
		if len(data) > checksumEnd && data[magicAt] == 2 && first%2 == 0 { // or hardly any input would get past the checksum
			data = slices.Clone(data)
			binary.BigEndian.PutUint32(data[magicAt+1:], crc32.Checksum(data[checksumEnd:], castagnoli))
		}
		next, last := int64(first), int64(first)+int64(more)
		s, records := openAll(data, span(next, last, 1))
		for _, l := range s.locks {
			r, delivered := records[l]
			if l.first != next || l.last < l.first || delivered != (l.ack() == Renew) {
				t.Fatalf("%d-%d comes where %d should; delivered: %t, with %v", l.first, l.last, next, delivered, l.ack())
			}
			if next = l.last + 1; delivered {
				_ = r.Read(new(kgo.Record)) // it must not panic
			}
		}
		if next != last+1 {
			t.Fatalf("the entries end before %d, not at %d", next, last)
		}
	})
}
