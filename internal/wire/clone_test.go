package wire_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

func TestCloneKeepsNilApartFromEmpty(t *testing.T) {
	if key, value, headers := wire.Clone(nil, []byte{}, nil); key != nil || value == nil || headers != nil {
		t.Errorf("got %#v, %#v, %#v", key, value, headers)
	}
}

func TestACloneIsEqualAndSharesNoBytes(t *testing.T) {
	record := func() *kgo.Record {
		return &kgo.Record{Key: []byte("key"), Value: []byte("value"), Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("b")}, {Key: "c"}}}
	}
	original, want := record(), record()
	key, value, headers := wire.Clone(original.Key, original.Value, original.Headers)
	clear(original.Key)
	clear(original.Value)
	clear(original.Headers[0].Value)
	_, _ = append(key, "more"...), append(headers[0].Value, "more"...) // neither has room to grow into the next
	if diff := cmp.Diff([]any{want.Key, want.Value, want.Headers}, []any{key, value, headers}); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
