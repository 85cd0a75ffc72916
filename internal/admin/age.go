package admin

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// Frontier is the offset at or before which a job is sure to be unfinished. The start
// that Kafka reports will not do: it is the one from before the last acknowledgement,
// and so is a finished job for as long as the partition is idle.
func (p Progress) Frontier() int64 { return p.Unsettled + p.SettledAhead() }

// FirstFrom returns the record at or after an offset, or nil if the partition has no backlog.
func FirstFrom(ctx context.Context, client *kgo.Client, topic string, p Progress, offset int64) (*kgo.Record, error) {
	if p.Backlog() == 0 {
		return nil, nil
	}
	for record, err := range kafkalog.Read(ctx, client, topic, kafkalog.Span{Partition: p.Partition, Start: max(p.Start, offset), End: p.End}) {
		if kafkalog.TooLarge(err) { // a worker makes a dead letter of it
			break
		}
		return record, err
	}
	return nil, nil
}

// OldestAge returns how long the oldest job of a backlog has been in its topic.
func OldestAge(ctx context.Context, client *kgo.Client, topic string, progress ...Progress) (oldest time.Duration, err error) {
	for _, p := range progress {
		span := p.Unfinished()
		span.Start = max(span.Start, p.Frontier())
		for job, err := range ReadJobs(ctx, client, topic, p, span) {
			if err == nil {
				oldest = max(oldest, time.Since(job.Timestamp))
			} else if !kafkalog.TooLarge(err) { // of which a worker makes a dead letter
				return 0, err
			}
			break
		}
	}
	return oldest, nil
}

// Retention returns after how long a topic removes its records; 0 if it does not, or that is not known.
func (s Settings) Retention() time.Duration {
	if s.KeepsAll() {
		return 0
	}
	return max(time.Duration(s.Int("retention.ms"))*time.Millisecond, 0)
}

// usualRetention is Kafka's default.
const usualRetention = 7 * 24 * time.Hour

// RetentionUsed returns the part of a topic's retention that a job of some age has used up.
func RetentionUsed(ctx context.Context, client *kgo.Client, topic string, age time.Duration) (float64, error) {
	settings, err := TopicSettings(ctx, client, topic)
	retention := settings.Retention()
	if Denied(err) {
		retention, err = usualRetention, nil
	}
	if retention == 0 {
		return 0, err
	}
	return float64(age) / float64(retention), nil
}
