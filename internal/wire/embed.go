package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ErrTruncated means that a value ends in the middle of a field.
var ErrTruncated = errors.New("the value is cut short")

// AppendField appends a signed varint length, -1 for nil, and then the bytes.
func AppendField(data, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(data, -1)
	}
	return append(binary.AppendVarint(data, int64(len(field))), field...)
}

// AppendRecord embeds a record in another's value: its key and its value as fields, the
// number of its headers as a varint, and the name and value of each as fields.
func AppendRecord(data []byte, r *kgo.Record) []byte {
	data = AppendField(AppendField(data, r.Key), r.Value)
	data = binary.AppendVarint(data, int64(len(r.Headers)))
	for _, h := range r.Headers {
		data = append(binary.AppendVarint(data, int64(len(h.Key))), h.Key...)
		data = AppendField(data, h.Value)
	}
	return data
}

// EmbeddedSize is about the length of what AppendRecord appends.
func EmbeddedSize(r *kgo.Record) int { return Size(r.Key, r.Value, r.Headers) + 16 + 4*len(r.Headers) }

// Fields reads a value from its start. After an error, each method returns nothing.
type Fields struct {
	Rest []byte
	Err  error
}

// Int reads a signed varint.
func (f *Fields) Int() int64 {
	n, size := binary.Varint(f.Rest)
	if f.Err != nil || size <= 0 {
		f.Err = ErrTruncated
		return 0
	}
	f.Rest = f.Rest[size:]
	return n
}

func (f *Fields) length() int {
	n := f.Int()
	if f.Err != nil || n < -1 || n > int64(len(f.Rest)) {
		f.Err = ErrTruncated
		return -1
	}
	return int(n)
}

// Bytes reads a field, which shares its memory with the value.
func (f *Fields) Bytes() []byte {
	n := f.length()
	if n < 0 {
		return nil
	}
	field := f.Rest[:n:n]
	f.Rest = f.Rest[n:]
	return field
}

// Record reads an embedded record, which must be all that is left. It shares its memory with the value, its headers' names too.
func (f *Fields) Record() (*kgo.Record, error) {
	record := &kgo.Record{Key: f.Bytes(), Value: f.Bytes()}
	n := f.length()
	if n > 0 {
		record.Headers = make([]kgo.RecordHeader, 0, min(n, MaxHeaders)+1) // a gate's owner adds one
	}
	for ; n > 0 && f.Err == nil; n-- {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: kbin.UnsafeString(f.Bytes()), Value: f.Bytes()})
	}
	if f.Err != nil {
		return nil, f.Err
	}
	if len(f.Rest) > 0 {
		return nil, fmt.Errorf("the value has %d bytes too many", len(f.Rest))
	}
	return record, nil
}
