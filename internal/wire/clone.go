package wire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Clone returns a copy of a record's key, value and headers, in two allocations.
func Clone(key, value []byte, headers []kgo.RecordHeader) ([]byte, []byte, []kgo.RecordHeader) {
	all := make([]byte, 0, Size(key, value, headers))
	add := func(data []byte) []byte {
		if data == nil { // Kafka keeps that apart from empty
			return nil
		}
		all = append(all[len(all):], data...)
		return slices.Clip(all)
	}
	cloned := slices.Grow([]kgo.RecordHeader(nil), len(headers))
	for _, h := range headers {
		all = append(all[len(all):], h.Key...)
		name := kbin.UnsafeString(all)
		cloned = append(cloned, kgo.RecordHeader{Key: name, Value: add(h.Value)})
	}
	return add(key), add(value), slices.Clip(cloned)
}
