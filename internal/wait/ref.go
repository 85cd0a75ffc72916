package wait

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// Ref is where a wait's record is in its partition, and about how large. Refs sort by offset, and none is 0.
type Ref uint64

const (
	sizeBits   = 16
	blockBytes = 512
)

// RefOf returns a record's ref.
func RefOf(raw *kgo.Record) Ref {
	blocks := wire.Size(raw.Key, raw.Value, raw.Headers)/blockBytes + 1
	return Ref(raw.Offset)<<sizeBits | Ref(min(blocks, 1<<sizeBits-1))
}

// Offset returns the record's offset.
func (r Ref) Offset() int64 { return int64(r >> sizeBits) }

// Bytes returns the record's size, rounded up.
func (r Ref) Bytes() int64 { return int64(r&(1<<sizeBits-1)) * blockBytes }

// Offsets returns those of some refs, in order.
func Offsets(refs []Ref) []int64 {
	offsets := make([]int64, len(refs))
	for i, ref := range refs {
		offsets[i] = ref.Offset()
	}
	slices.Sort(offsets)
	return offsets
}
