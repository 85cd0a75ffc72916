package kafkalog_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

type fetchCounter struct{ atomic.Int64 }

func (c *fetchCounter) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Fetch.Int16() {
		c.Add(1)
	}
}

// A compacted log is like this one: its records are many offsets apart, and few bytes.
func TestPickTakesFewFetchesForRecordsThatLieCloseInBytes(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, kafka *kafkatest.Cluster) {
		const batches, batchRecords = 60, 700
		topic := kafka.Topic(1)
		var want, got []int64
		for batch := range int64(batches) {
			records := make([]*kgo.Record, batchRecords)
			for i := range records {
				records[i] = &kgo.Record{Topic: topic}
			}
			kafka.Produce(records...)
			want = append(want, batch*batchRecords)
		}
		var fetches fetchCounter
		for record, err := range kafkalog.Pick(t.Context(), kafka.NewClient(kgo.WithHooks(&fetches)), topic, 0, want) {
			kafkatest.Must(t, err)
			got = append(got, record.Offset)
		}
		if !slices.Equal(got, want) || fetches.Load() > batches/2 {
			t.Errorf("%d fetches gave %v", fetches.Load(), got)
		}
	})
}
