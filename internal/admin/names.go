package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/topology"
)

// CheckNames reports another queue and group whose retry and timers topics have the same
// names, so that each would run the other's jobs. It sees only what this login may describe.
func CheckNames(ctx context.Context, client *kgo.Client, own topology.Set) error {
	if err := checkRetryName(ctx, client, own); err != nil {
		return err
	}
	for _, other := range own.Namesakes() {
		if topicExists(ctx, client, other.Queue) && (isWorked(ctx, client, other) || wasSetUpBy(ctx, client, other, own)) {
			return Remedy(nil,
				fmt.Sprintf("queue %q with group %q also has the topics %q and %q, so each would run the other's jobs", other.Queue, other.Group, own.Retry, own.Timers),
				fmt.Sprintf("choose another Group; or, if that queue is no longer worked, delete those topics and group %q", other.Group))
		}
	}
	return nil
}

// checkRetryName reports a queue that is another's retry topic, whichever came first.
func checkRetryName(ctx context.Context, client *kgo.Client, own topology.Set) error {
	if prefix, ok := strings.CutSuffix(own.Queue, ".retry"); ok && own.Group == own.Queue && topicExists(ctx, client, topology.For(prefix, "").Timers) {
		return Remedy(nil, fmt.Sprintf("%q is the retry topic and group of another queue, whose retries these workers would take", own.Queue), "choose another queue")
	}
	if !own.DisableTimers && !topicExists(ctx, client, own.Timers) && topicExists(ctx, client, own.Retry) && topicExists(ctx, client, topology.For(own.Retry, "").Timers) {
		return Remedy(nil, fmt.Sprintf("the retry topic would be %q, which is a queue", own.Retry), "choose another Group")
	}
	return nil
}

func topicExists(ctx context.Context, client *kgo.Client, topic string) bool {
	_, err := CheckTopic(ctx, client, topic)
	return err == nil
}

// wasSetUpBy reports whether the shared topics were made for the other set. Until that is worked,
// its only trace is that its group was given its settings, and then the retry group.
func wasSetUpBy(ctx context.Context, client *kgo.Client, other, own topology.Set) bool {
	isSetUp := func(group string) (bool, error) {
		settings, err := GroupSettings(ctx, client, group)
		return settings[topology.OffsetReset].Chosen, err
	}
	// Read in this order, a set-up of the own set that is under way is not taken for the other's.
	shared, _ := isSetUp(own.Retry)
	theirs, _ := isSetUp(other.Group)
	ours, err := isSetUp(own.Group)
	return shared && theirs && !ours && err == nil && topicExists(ctx, client, own.Timers)
}

func isWorked(ctx context.Context, client *kgo.Client, set topology.Set) bool {
	members, _ := DescribeGroup(ctx, client, set.Group) // none, if this login may not know
	if slices.ContainsFunc(members, func(m Member) bool { return slices.Contains(m.SubscribedTopicNames, set.Queue) }) {
		return true
	}
	joined, _ := hasJoined(ctx, client, set.Group, set.Queue)
	return joined
}
