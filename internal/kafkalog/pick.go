package kafkalog

import (
	"context"
	"errors"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

// Pick fetches many batches at once if it wants denseCount records among the next denseSpan offsets. Compaction
// brings records together whose offsets stay far apart, so it also tries that once in probeEvery
// fetches, and goes on so while each brings denseCount.
const denseCount, denseSpan, probeEvery = 4, 2000, 16

// Pick yields the records at some offsets of a partition, which must rise, and leaves
// out those that are gone. It decodes only the batches that hold one. An error ends the sequence.
func Pick(ctx context.Context, client *kgo.Client, topic string, partition int32, offsets []int64) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		wanted, wantedBefore := offsets, len(offsets)
		for fetches := 1; len(wanted) > 0; fetches++ {
			maxBytes := int32(1)
			lastWasDense := wantedBefore-len(wanted) >= denseCount
			if len(wanted) >= denseCount && (wanted[denseCount-1]-wanted[0] < denseSpan || lastWasDense || fetches%probeEvery == 0) {
				maxBytes = scanBytes
			}
			wantedBefore = len(wanted)
			batches, err := Fetch(ctx, client, wire.Position{Topic: topic, Partition: partition, Offset: wanted[0]}, maxBytes)
			if errors.Is(err, kerr.OffsetOutOfRange) || (err == nil && !batches.More()) {
				wanted = wanted[1:]
				continue
			}
			for err == nil && len(wanted) > 0 && batches.More() {
				batches.SkipTo(wanted[0])
				var records []*kgo.Record
				records, err = batches.Decode()
				for _, record := range records {
					if wanted = dropBefore(wanted, record.Offset); len(wanted) > 0 && wanted[0] == record.Offset && !yield(record, nil) {
						return
					}
				}
				wanted = dropBefore(wanted, batches.Offset())
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func dropBefore(offsets []int64, first int64) []int64 {
	for len(offsets) > 0 && offsets[0] < first {
		offsets = offsets[1:]
	}
	return offsets
}
