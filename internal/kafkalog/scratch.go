package kafkalog

import (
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
