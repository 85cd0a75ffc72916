package status_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/topology"
)

// Only the times are scaled down. Every other setting is what a status topic is created with.
func TestResultsGoAfterAboutTheRetentionUnderSteadyWrites(t *testing.T) {
	const retention, segment = 12 * time.Second, 500 * time.Millisecond
	private := kafkatest.StartPrivate(t, 1,
		"log.retention.check.interval.ms=200", "log.cleaner.backoff.ms=200", "log.initial.task.delay.ms=200")
	kafka := kafkatest.Connect(t, private.Brokers)
	scaled := topology.For("mail", "").StatusTopic().Settings
	scaled["retention.ms"] = strconv.FormatInt(retention.Milliseconds(), 10)
	scaled["segment.ms"] = strconv.FormatInt(segment.Milliseconds(), 10)
	var settings []string
	for name, value := range scaled {
		settings = append(settings, name+"="+value)
	}
	topic := kafka.Topic(1, settings...)

	var writtenAt []time.Time // by offset
	var oldest time.Duration
	for start := int64(0); start == 0 || writtenAt[start].Sub(writtenAt[0]) < retention/3; time.Sleep(50 * time.Millisecond) {
		result := (&status.Record{ID: fmt.Sprint("job-", len(writtenAt)), State: status.Succeeded}).Stored()
		result.Topic, result.Timestamp = topic, time.Now().Truncate(time.Millisecond)
		kafka.Produce(result)
		writtenAt = append(writtenAt, result.Timestamp)

		var err error
		start, err = kafkalog.Start(t.Context(), kafka.Client, topic, 0)
		kafkatest.Must(t, err)
		if start > 0 && time.Since(writtenAt[start-1]) < retention {
			t.Fatalf("a result is gone after %v", time.Since(writtenAt[start-1]))
		}
		if oldest = max(oldest, time.Since(writtenAt[start])); oldest > 4*retention {
			break
		}
	}
	t.Logf("with a retention of %v, a result was kept for %v", retention, oldest)
	if oldest > retention*3/2 {
		t.Error("that is over one and a half times as long")
	}
}
