package timer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
)

// Count counts the live timers in one pass, with the index of one partition at a time.
// One in a newer format counts as waiting, and a malformed one as due.
func Count(ctx context.Context, client *kgo.Client, topic string) (Counts, error) {
	now := time.Now().UnixMicro()
	spans, err := kafkalog.Spans(ctx, client, topic)
	if err != nil {
		return Counts{}, err
	}
	var sum Counts
	for _, span := range spans {
		live, err := readIndex(ctx, client, topic, span)
		if err != nil {
			return Counts{}, err
		}
		sum.add(live.counts(now))
	}
	return sum, nil
}
