package kafkalog

import (
	"bytes"
	"errors"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kgo"
)

type refusingDecompressor struct{}

var errRefused = errors.New("the user's decompressor was asked")

func (refusingDecompressor) Decompress([]byte, kgo.CompressionCodecType) ([]byte, error) {
	return nil, errRefused
}

func TestScratchKeepsToTheClientsDecompressorAndLimit(t *testing.T) {
	for name, c := range map[string]struct {
		option     kgo.Opt
		size       int
		isBorrowed bool
		err        error
	}{
		"a small batch":           {option: kgo.ClientID("plain"), size: scratchBytes, isBorrowed: true},
		"a large batch":           {option: kgo.ClientID("plain"), size: scratchBytes + 1},
		"one at a low limit":      {option: kgo.MaxDecompressBatchBytes(4096), size: 4096, isBorrowed: true},
		"one over a low limit":    {option: kgo.MaxDecompressBatchBytes(4096), size: 4097, err: kgo.ErrMaxDecompress},
		"the user's decompressor": {option: kgo.WithDecompressor(refusingDecompressor{}), size: 100, err: errRefused},
	} {
		t.Run(name, func(t *testing.T) {
			client, err := kgo.NewClient(c.option)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			batch := bytes.Repeat([]byte("x"), c.size)
			data, isBorrowed, err := new(Scratch).Decompress(Decompressor(client), s2.EncodeSnappy(nil, batch), kgo.CodecSnappy)
			if !errors.Is(err, c.err) || isBorrowed != c.isBorrowed || bytes.Equal(data, batch) != (c.err == nil) {
				t.Errorf("it gave %d of %d bytes, borrowed: %v, and the error %v", len(data), c.size, isBorrowed, err)
			}
		})
	}
}
