package partlog

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

// kgo can take a later write between failing an earlier one and saying so.
func TestARetryDoesNotUndoALaterWriteOfItsKey(t *testing.T) {
	w := newWriter(nil, "topic", writerBytes)
	w.running = true // the test takes the place of the writer's goroutine
	w.queues.setPartitions(1)
	var writes []*pending
	for i, key := range []string{"replaced", "kept", "replaced"} {
		w.queues.add(&pending{Write: Write{Key: []byte(key)}, ctx: t.Context(), sequence: uint64(i)})
		p, _ := w.take()
		writes = append(writes, p)
	}
	partition := w.queues.of(0)
	w.answered(writes[0], partition, kerr.MessageTooLarge)
	w.answered(writes[1], partition, kerr.MessageTooLarge)
	w.answered(writes[2], partition, nil)
	if next, _ := w.take(); next != writes[1] || partition.waiting.Len() > 0 || !writes[0].ended || writes[0].err != nil {
		t.Errorf("the next write is %+v, and the replaced one is %+v", next, writes[0])
	}
}
