package wire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Clone returns a copy of a record's key, value and headers.
func Clone(key, value []byte, headers []kgo.RecordHeader) ([]byte, []byte, []kgo.RecordHeader) {
	var b Buffer
	return b.Copy(key, value, headers)
}

// Buffer is the memory for one copy of a record's key, value and headers.
type Buffer struct {
	bytes   []byte
	headers []kgo.RecordHeader
}

// Copy is [Clone] into the buffer. It overwrites the last copy, even the names of its
// headers, so nothing may still refer to that.
func (b *Buffer) Copy(key, value []byte, headers []kgo.RecordHeader) ([]byte, []byte, []kgo.RecordHeader) {
	if size := Size(key, value, headers); b.bytes == nil || cap(b.bytes) < size {
		b.bytes = slices.Grow([]byte{}, size)
	}
	b.bytes = b.bytes[:0]
	b.headers = slices.Grow(b.headers[:0], len(headers))
	for _, h := range headers {
		start := len(b.bytes)
		b.bytes = append(b.bytes, h.Key...)
		name := kbin.UnsafeString(b.bytes[start:])
		b.headers = append(b.headers, kgo.RecordHeader{Key: name, Value: b.add(h.Value)})
	}
	return b.add(key), b.add(value), slices.Clip(b.headers)
}

// Size returns the bytes that the buffer keeps alive, about.
func (b *Buffer) Size() int {
	const headerBytes = 40
	return cap(b.bytes) + cap(b.headers)*headerBytes
}

// add keeps nil apart from empty, as Kafka does.
func (b *Buffer) add(data []byte) []byte {
	if data == nil {
		return nil
	}
	start := len(b.bytes)
	b.bytes = append(b.bytes, data...)
	return slices.Clip(b.bytes[start:])
}
