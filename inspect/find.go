package inspect

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/admin"
)

// FindQueues returns a Config for each queue and group in a cluster, by name, with no connection
// settings. It finds those that have been set up or worked, if this login may describe their
// topics. A queue without timers shows only while it has an idle worker.
//
// Kafka does not know which dead-letter topic workers were given, so DeadLetterTopic is never set.
func FindQueues(ctx context.Context, client *kgo.Client) ([]Config, error) {
	sets, err := admin.FindQueues(ctx, client)
	if err != nil {
		return nil, err
	}
	var found []Config
	for _, set := range sets {
		found = append(found, Config{Queue: set.Queue, Group: set.Group, DisableTimers: set.DisableTimers})
	}
	slices.SortFunc(found, func(a, b Config) int { return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Group, b.Group)) })
	return found, nil
}
