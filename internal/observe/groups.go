package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// NamesAsRead returns the names, with whether the queue is or is to be ordered.
func (q *Queue) NamesAsRead(ctx context.Context) (names topology.Set, err error) {
	names = q.Names
	if names.Ordered = q.Config.Ordered; names.Ordered || names.DisableTimers {
		return names, nil
	}
	if names.Ordered, err = admin.IsOrdered(ctx, q.Client, names); names.Ordered || err != nil {
		return names, err
	}
	// The group's offsets expire when no worker runs for a week, and the control topic then still tells.
	view, err := q.Orders.ReadIfAny(ctx)
	if admin.Denied(err) || (err == nil && !view.HasOrdered()) {
		return names, nil
	}
	if err != nil {
		return names, err
	}
	topicID, err := kafkalog.TopicID(ctx, q.Client, wire.Position{Topic: names.Queue})
	names.Ordered = view.IsOrdered(topicID)
	return names, err
}

// Progress returns how far a group has come in each partition of a topic.
func (q *Queue) Progress(ctx context.Context, group, topic string) ([]admin.Progress, error) {
	if _, err := q.CheckTopic(ctx, topic, kmsg.ACLOperationRead); err != nil {
		return nil, err
	}
	var progress []admin.Progress
	err := admin.RideOut(ctx, func() (err error) { // another broker may not know a new topic yet
		progress, err = q.backlogs.Read(ctx, q.Client, group, topic)
		return err
	})
	return progress, NameGroupACL(err, "Describe", group)
}

// Membership counts the workers of one topic in a share group.
type Membership struct {
	Workers    int
	Subscribed int // of those, the ones that are neither full nor draining
}

// Members counts the members of a group that work a topic.
func (q *Queue) Members(ctx context.Context, group, topic string) (Membership, error) {
	members, err := admin.DescribeGroup(ctx, q.Client, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return Membership{}, NameGroupACL(fmt.Errorf("describe group %q: %w", group, err), "Describe", group)
	}
	var count Membership
	for _, member := range members {
		switch {
		case slices.Contains(member.SubscribedTopicNames, topic):
			count.Workers++
			count.Subscribed++
		case topology.MemberWorks(member.MemberID, topic), group == q.Names.Retry: // only the queue's group may work other topics
			count.Workers++
		}
	}
	if count.Workers == 0 && topic == q.Names.Queue {
		if names, err := q.NamesAsRead(ctx); err != nil {
			return Membership{}, err
		} else if names.Ordered { // its jobs run through the retry group
			return q.Members(ctx, names.Retry, names.Retry)
		}
	}
	return count, nil
}

// NameGroupACL adds the remedy if err is a denial of a group.
func NameGroupACL(err error, operation, group string) error {
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		return admin.MissingACL(err, operation, "group", group)
	}
	return err
}

// MeasureBacklog returns -1 for both figures while the share coordinator does not say how far the group has come.
func (q *Queue) MeasureBacklog(ctx context.Context, group, topic string) (jobs int64, oldest time.Duration, err error) {
	progress, err := q.Progress(ctx, group, topic)
	if errors.Is(err, admin.ErrBacklogUnknown) && ctx.Err() == nil {
		return -1, -1, nil
	}
	if err != nil {
		return 0, 0, err
	}
	for _, p := range progress {
		count, err := admin.CountJobs(ctx, q.Client, topic, p)
		if err != nil {
			return 0, 0, err
		}
		jobs += count
	}
	oldest, err = admin.OldestAge(ctx, q.Client, topic, progress...)
	return jobs, oldest, err
}

// Workers counts the queue's workers.
func (q *Queue) Workers(ctx context.Context) (int, error) {
	members, err := q.Members(ctx, q.Names.Group, q.Names.Queue)
	return members.Workers, err
}
