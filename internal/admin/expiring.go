package admin

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
)

const (
	// AssumedRetention is taken for a topic whose settings cannot be read. It is shorter than is
	// usual, since a needless copy does less harm than a lost job.
	AssumedRetention = 24 * time.Hour

	// maxExpiryMargin keeps a group that has days to catch up from copying jobs that it would have run in time.
	maxExpiryMargin = 12 * time.Hour
)

// ExpiryMargin returns how long before retention may remove a job it counts as expiring.
func ExpiryMargin(retention time.Duration) time.Duration { return min(retention/4, maxExpiryMargin) }

// ReadExpiring returns, for each partition in which a group may have jobs that retention
// will soon remove, the offset before which they lie.
func ReadExpiring(ctx context.Context, client *kgo.Client, of topology.ShareGroup, retention time.Duration) (map[int32]int64, error) {
	young, err := kafkalog.FirstSince(ctx, client, of.Topic, time.Now().Add(ExpiryMargin(retention)-retention))
	if err != nil || !slices.ContainsFunc(young, func(offset int64) bool { return offset > 0 }) {
		return nil, err
	}
	progress, err := ReadProgress(ctx, client, of.Name, of.Topic)
	expiring := map[int32]int64{}
	for _, p := range progress {
		if int(p.Partition) < len(young) && p.Unfinished().Start < young[p.Partition] {
			expiring[p.Partition] = young[p.Partition]
		}
	}
	return expiring, err
}
