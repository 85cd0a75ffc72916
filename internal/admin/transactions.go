package admin

import (
	"context"
	"iter"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
)

// ReadsUncommitted reports whether a group is handed the jobs of open and aborted transactions.
// If its settings cannot be read, it is taken to have those that set-up gives it.
func ReadsUncommitted(ctx context.Context, client *kgo.Client, p Progress) (bool, error) {
	if p.Ordered {
		return false, nil
	}
	settings, err := GroupSettings(ctx, client, p.Group)
	if Denied(err) {
		return false, nil
	}
	isolation := settings[topology.Isolation]
	if err != nil || !strings.EqualFold(isolation.Value, "read_uncommitted") {
		return false, err
	}
	return isolation.Chosen || !isNewGroup(ctx, client, p.Group), nil // the first worker replaces Kafka's default
}

// ReadJobs yields the records in a span of a backlog that its group may run. Each is
// TxCommitted, which includes all that the group runs regardless, or else TxOpen.
func ReadJobs(ctx context.Context, client *kgo.Client, topic string, p Progress, span kafkalog.Span) iter.Seq2[kafkalog.Entry, error] {
	return func(yield func(kafkalog.Entry, error) bool) {
		readsUncommitted := sync.OnceValues(func() (bool, error) { return ReadsUncommitted(ctx, client, p) })
		for entry, err := range kafkalog.ReadOutcomes(ctx, client, topic, span) {
			var runs bool
			if err == nil && entry.Outcome != kafkalog.TxCommitted {
				runs, err = readsUncommitted()
			}
			if err != nil {
				yield(kafkalog.Entry{}, err)
				return
			}
			if runs {
				entry.Outcome = kafkalog.TxCommitted
			}
			if entry.Outcome != kafkalog.TxAborted && !yield(entry, nil) {
				return
			}
		}
	}
}

// maxCounted is the longest backlog that [CountJobs] looks into.
const maxCounted = 10_000

// CountJobs is [Progress.Backlog], less the markers and aborted records that Kafka counts in, as
// far as a few fetches find them. It is never too low, since it does not know which are settled.
func CountJobs(ctx context.Context, client *kgo.Client, topic string, p Progress) (int64, error) {
	span := p.Unfinished()
	offsets := span.End - span.Start
	if offsets > maxCounted {
		return p.Backlog(), nil
	}
	tally, err := kafkalog.ReadTally(ctx, client, topic, span)
	var runsAborted bool
	if tally.Aborted > 0 {
		runsAborted, err = ReadsUncommitted(ctx, client, p)
	}
	if runsAborted {
		tally.Aborted = 0
	}
	return min(p.Backlog(), offsets-tally.Markers-tally.Aborted), err
}
