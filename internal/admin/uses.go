package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const groupsAtOnce = 16

// GroupUses has, for each group of a cluster, the topics in which it has a member or an offset.
type GroupUses map[string]map[string]bool

// ReadGroupUses fails unless it can see every group and every topic.
func ReadGroupUses(ctx context.Context, client *kgo.Client) (GroupUses, error) {
	if err := errors.Join(checkClusterDescribe(ctx, client), CheckSeesAllTopics(ctx, client)); err != nil {
		return nil, err
	}
	var listed kadm.ListedGroups
	err := AwaitCoordinator(ctx, func() (err error) {
		listed, err = kadm.NewClient(client).ListGroups(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the groups: %w", err)
	}
	var mu sync.Mutex
	uses := GroupUses{}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(groupsAtOnce)
	for name, group := range listed {
		reads.Go(func() error {
			topics := map[string]bool{}
			err := AwaitCoordinator(ctx, func() error { return addTopicsOf(ctx, client, group, topics) })
			if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
				return MissingACL(fmt.Errorf("describe group %q: %w", name, err), "Describe", "group", name)
			}
			mu.Lock()
			defer mu.Unlock()
			uses[name] = topics
			return nil
		})
	}
	return uses, reads.Wait()
}

// CheckSeesAllTopics asks about a topic that no ACL can name. A broker leaves the topics
// that a login may not describe out of every list, and out of a group's offsets.
func CheckSeesAllTopics(ctx context.Context, client *kgo.Client) error {
	switch _, err := describeTopic(ctx, client, rand.Text()); {
	case Denied(err):
		return Remedy(err, "this login cannot see the other topics", "grant Describe on all topics")
	case !errors.Is(err, kerr.UnknownTopicOrPartition):
		return err
	}
	return nil
}

// checkClusterDescribe is needed since a broker, without a word, lists only the groups that any other login may describe.
func checkClusterDescribe(ctx context.Context, client *kgo.Client) error {
	req := kmsg.NewPtrDescribeClusterRequest()
	req.IncludeClusterAuthorizedOperations = true
	resp, err := req.RequestWith(ctx, client)
	if err == nil {
		err = ResponseError(resp.ErrorCode, resp.ErrorMessage)
	}
	if err == nil && resp.ClusterAuthorizedOperations&(1<<kmsg.ACLOperationDescribe) == 0 {
		return Remedy(kerr.ClusterAuthorizationFailed, "this login cannot tell which groups use a topic", "grant Describe on the cluster and on all groups")
	}
	return err
}

func addTopicsOf(ctx context.Context, client *kgo.Client, group kadm.ListedGroup, topics map[string]bool) error {
	adm, name := kadm.NewClient(client), group.Group
	var subscribed []string
	var err error
	switch group.GroupType {
	case "share":
		return addShareTopics(ctx, client, name, topics)
	case "consumer":
		var described kadm.DescribedConsumerGroups
		described, err = adm.DescribeConsumerGroups(ctx, name)
		err = errors.Join(err, described.Error())
		for _, member := range described[name].Members {
			subscribed = append(append(subscribed, member.SubscribedTopics...), member.Assignment.Topics()...)
		}
	case "classic", "":
		var described kadm.DescribedGroups
		described, err = adm.DescribeGroups(ctx, name)
		err, subscribed = errors.Join(err, described.Error()), described.JoinTopics()
	}
	for _, topic := range subscribed {
		topics[topic] = true
	}
	offsets, offsetsErr := adm.FetchOffsets(ctx, name)
	for topic := range offsets {
		topics[topic] = true
	}
	return errors.Join(err, offsetsErr)
}

func addShareTopics(ctx context.Context, client *kgo.Client, group string, topics map[string]bool) error {
	members, err := DescribeGroup(ctx, client, group)
	for _, member := range members {
		for _, topic := range member.SubscribedTopicNames {
			topics[topic] = true
		}
	}
	joined, joinedErr := joinedTopics(ctx, client, group)
	for _, topic := range joined {
		topics[topic] = true
	}
	return errors.Join(err, joinedErr)
}
