package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/topology"
)

// FindQueues returns the sets whose topics exist, and those that workers without timers work, in no order.
func FindQueues(ctx context.Context, client *kgo.Client) ([]topology.Set, error) {
	if err := CheckCluster(ctx, client); err != nil {
		return nil, err
	}
	topics, err := ListTopics(ctx, client)
	if err != nil {
		return nil, err
	}
	exists := func(topic string) bool {
		_, ok := topics[topic]
		return ok
	}
	var found []topology.Set
	for topic := range topics {
		prefix, ok := strings.CutSuffix(topic, ".timers")
		own := topology.For(prefix, "")
		if !ok || !exists(own.Retry) {
			continue
		}
		candidates := slices.DeleteFunc(append([]topology.Set{own}, own.Namesakes()...), func(s topology.Set) bool { return !exists(s.Queue) })
		if len(candidates) > 0 {
			worked := slices.IndexFunc(candidates, func(s topology.Set) bool { return len(candidates) == 1 || isWorked(ctx, client, s) })
			found = append(found, candidates[max(0, worked)])
		}
	}
	for _, set := range findWorked(ctx, client) {
		if !exists(set.Timers) {
			set.DisableTimers = true
			found = append(found, set)
		}
	}
	return found, ctx.Err()
}

// findWorked passes over errors, since the groups only add to what the topics show.
func findWorked(ctx context.Context, client *kgo.Client) (sets []topology.Set) {
	adm := kadm.NewClient(client)
	listed, _ := adm.ListGroupsByType(ctx, []string{"share"}, "Stable")
	names := slices.DeleteFunc(listed.Groups(), func(group string) bool { return !topology.MayBeQueue(group) })
	if len(names) == 0 {
		return nil
	}
	var described kadm.DescribedShareGroups
	_ = AwaitCoordinator(ctx, func() (err error) {
		described, err = adm.DescribeShareGroups(ctx, names...)
		return err
	})
	for name, group := range described {
		for _, member := range group.Members {
			for _, topic := range member.SubscribedTopicNames {
				if set := topology.For(topic, name); topology.MemberWorks(member.MemberID, topic) && !slices.Contains(sets, set) {
					sets = append(sets, set)
				}
			}
		}
	}
	return sets
}
