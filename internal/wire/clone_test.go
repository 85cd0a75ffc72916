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

func TestACloneIsEqualAndTakesTwoAllocations(t *testing.T) {
	want := kgo.Record{Key: []byte("key"), Value: make([]byte, 1000), Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("b")}, {Key: "c"}}}
	var got kgo.Record
	allocations := testing.AllocsPerRun(10, func() { got.Key, got.Value, got.Headers = wire.Clone(want.Key, want.Value, want.Headers) })
	if diff := cmp.Diff([]any{want.Key, want.Value, want.Headers}, []any{got.Key, got.Value, got.Headers}); diff != "" || allocations != 2 {
		t.Errorf("%v allocations; -want +got:\n%s", allocations, diff)
	}
}
