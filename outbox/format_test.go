package outbox

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func FuzzDecode(f *testing.F) {
	f.Add(encode(&kgo.Record{Key: []byte("key"), Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "name"}, {Value: []byte("value")}}}))
	f.Fuzz(func(t *testing.T, row []byte) {
		record, err := decode("mail", row)
		if err != nil {
			return
		}
		again, err := decode("mail", encode(record))
		if err != nil || !bytes.Equal(encode(again), encode(record)) {
			t.Errorf("%q reads as %+v, and that as %+v: %v", row, record, again, err)
		}
	})
}
