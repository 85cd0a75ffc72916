package kafkaopts

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"
)

// leastCompressed is the size from which a batch is compressed. A broker unpacks each such batch to check it, and each of
// its readers does too. For the many small batches of jobs with steps, that took about a fifth of all CPU (the benchmark's steps).
const leastCompressed = 8 << 10

// largeOnly is the user's compressor, for the batches that gain from it.
type largeOnly struct{ kgo.Compressor }

func (c largeOnly) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if len(src) < leastCompressed {
		return nil, kgo.CodecNone // kgo then keeps src
	}
	return c.Compressor.Compress(dst, src, flags...)
}
