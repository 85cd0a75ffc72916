package kafkalog

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

// FirstSince returns, for each partition, the first offset whose timestamp is not before a time,
// or else the partition's end. Retention by time removes nothing from there on before it removes that record.
func FirstSince(ctx context.Context, client *kgo.Client, topic string, since time.Time) ([]int64, error) {
	var offsets []int64
	err := withLeaders(ctx, client, topic, clientAge, func(leaders Leaders) error {
		ends, err := listOffsets(ctx, client, topic, 0, leaders, logEnd) // first, so that no newer record lies before them
		if err != nil {
			return err
		}
		offsets, err = listOffsets(ctx, client, topic, 0, leaders, bound{timestamp: max(since.UnixMilli(), 0)})
		for i, offset := range offsets {
			if offset < 0 {
				offsets[i] = ends[i]
			}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the offsets of topic %q by time: %w", topic, err)
	}
	return offsets, nil
}

// mendTimestamps gives a batch's records the times that a worker's share fetch gives them. kgo counts in
// nanoseconds, which overflow for a timestamp that is not in milliseconds. The differences between them survive.
func mendTimestamps(stored []byte, records []*kgo.Record) {
	var batch kmsg.RecordBatch
	if batch.ReadFrom(stored) != nil || batch.Magic != 2 || batch.MaxTimestamp <= math.MaxInt64/int64(time.Millisecond) {
		return
	}
	overflowedMax := batch.MaxTimestamp * int64(time.Millisecond)
	for _, record := range records {
		beforeMax := time.Duration(overflowedMax - record.Timestamp.UnixNano())
		record.Timestamp = wire.Timestamp(batch.MaxTimestamp - beforeMax.Milliseconds())
	}
}
