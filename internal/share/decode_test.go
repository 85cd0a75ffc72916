package share

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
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
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-lengthEnd))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func decodeToText(cache *batchCache, data []byte, acquired ...acquiredRange) string {
	d := decoder{decompressor: kgo.DefaultDecompressor(), cache: cache}
	var words []string
	for _, r := range d.decode(data, acquired) {
		switch {
		case r.Record == nil:
			words = append(words, fmt.Sprintf("%s:%d-%d", r.ack(), r.first, r.last))
		case r.Err != nil:
			words = append(words, fmt.Sprintf("unreadable:%d", r.Offset))
		default:
			words = append(words, fmt.Sprintf("%d×%d", r.Offset, r.Deliveries))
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
		"an emptied batch":  {encodeBatch(0, 9, 0), []acquiredRange{span(0, 9, 1)}, "gap:0-9"},
		"a marker":          {slices.Concat(encodeBatch(3, 3, controlBatch, 3), next), []acquiredRange{span(3, 5, 1)}, "gap:3-3 4×1 5×1"},
		"bytes cut short":   {slices.Concat(whole, next[:40]), []acquiredRange{span(3, 5, 1)}, "3×1 release:4-5"},
		"a corrupt batch":   {slices.Concat(corrupt, next), []acquiredRange{span(2, 4, 1)}, "unreadable:2 unreadable:3 4×1"},
	} {
		if got := decodeToText(new(batchCache), test.data, test.acquired...); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestABatchFetchedInPiecesIsDecodedOnce(t *testing.T) {
	var cache batchCache
	data := encodeBatch(0, 2, 0, 0, 1, 2)
	decodeToText(&cache, data, span(0, 0, 1))
	data[len(data)-2]++ // which a second decoding would notice
	if got := decodeToText(&cache, data, span(1, 2, 1)); got != "1×1 2×1" || cache.records != nil {
		t.Errorf("got %q, and %d records are kept", got, len(cache.records))
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(slices.Concat(encodeBatch(0, 3, 0, 0, 2), encodeBatch(4, 4, controlBatch, 4)), uint8(1), uint8(5))
	f.Fuzz(func(t *testing.T, data []byte, first, more uint8) {
		d := decoder{decompressor: kgo.DefaultDecompressor(), cache: new(batchCache)}
		next, last := int64(first), int64(first)+int64(more)
		for _, r := range d.decode(data, []acquiredRange{span(next, last, 1)}) {
			if r.first != next || r.last < r.first {
				t.Fatalf("%d-%d comes where %d should", r.first, r.last, next)
			}
			next = r.last + 1
		}
		if next != last+1 {
			t.Fatalf("the entries end before %d, not at %d", next, last)
		}
	})
}
