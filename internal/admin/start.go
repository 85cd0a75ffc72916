package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/topology"
)

// skipsHistory reports whether a group that has no start in its topic is to begin at the end.
func skipsHistory(ctx context.Context, client *kgo.Client, of topology.ShareGroup, reset Setting) (bool, error) {
	switch {
	case !reset.Chosen:
		return of.StartAtLatest, nil
	case of.StartAtLatest && strings.EqualFold(reset.Value, "earliest"):
		// Set-up chooses that for every group, and so does a worker of the group's other queue.
		joined, err := hasJoined(ctx, client, of.Name, of.Topic)
		return !joined, err
	}
	return strings.EqualFold(reset.Value, "latest"), nil
}

// hasJoined reports whether a group has ever had a member or a start in a topic. Unlike its
// start, the broker knows that before the first acknowledgement.
func hasJoined(ctx context.Context, client *kgo.Client, group, topic string) (bool, error) {
	topics, err := joinedTopics(ctx, client, group)
	return slices.Contains(topics, topic), err
}

func joinedTopics(ctx context.Context, client *kgo.Client, group string) (names []string, err error) {
	topics, err := InitialisedTopics(ctx, client, group)
	for _, topic := range topics {
		names = append(names, topic.Topic)
	}
	return names, err
}

// InitialisedTopics returns a group's topics, each with the partitions that its coordinator has finished initialising.
func InitialisedTopics(ctx context.Context, client *kgo.Client, group string) (topics []kmsg.DescribeShareGroupOffsetsResponseGroupTopic, err error) {
	req := kmsg.NewPtrDescribeShareGroupOffsetsRequest()
	req.Groups = []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}} // no topics means all of the group's
	err = AwaitCoordinator(ctx, func() error {
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, answer := range resp.Groups {
			err = ResponseError(answer.ErrorCode, answer.ErrorMessage)
			topics = answer.Topics
		}
		return err
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, MissingACL(fmt.Errorf("describe the offsets of group %q: %w", group, err), "Read", "group", group)
	}
	return topics, nil
}

// isNewGroup reports whether the broker says that a group does not exist.
func isNewGroup(ctx context.Context, client *kgo.Client, group string) bool {
	_, err := DescribeGroup(ctx, client, group)
	return errors.Is(err, kerr.GroupIDNotFound)
}

// ReadUnstarted returns the partitions in which the broker has no start for a group, as it has
// none until the first acknowledgement. Unsettled is where the group's jobs begin.
//
// In the group's own topic that is 0. Another's may have lost its history before the group
// existed, so there it is the log's start, which the broker is told to keep if the group is new.
func ReadUnstarted(ctx context.Context, client *kgo.Client, of topology.ShareGroup) ([]Progress, error) {
	isOwn := of.Name == of.Topic && !of.StartAtLatest
	progress, err := ReadProgress(ctx, client, of.Name, of.Topic)
	if err != nil {
		return nil, err
	}
	isCut := slices.ContainsFunc(progress, func(p Progress) bool { return !p.Started() && p.Start > 0 })
	switch {
	case isOwn && !isCut:
	case isNewGroup(ctx, client, of.Name):
		keepLogStarts(ctx, client, of, progress)
	case isOwn: // the broker also says "no start" when it fails to read one
		idle.Sleep(ctx, rideOutTime)
		progress, err = ReadProgress(ctx, client, of.Name, of.Topic)
	}
	unstarted := slices.DeleteFunc(progress, Progress.Started)
	for i := range unstarted {
		unstarted[i].Unsettled = unstarted[i].Start
		if isOwn {
			unstarted[i].Unsettled = 0
		}
	}
	return unstarted, err
}

// keepLogStarts has the broker keep a new group's start, so that the next worker can tell what
// was deleted since. Nothing else depends on it, so it may fail, as when another worker was first.
func keepLogStarts(ctx context.Context, client *kgo.Client, of topology.ShareGroup, progress []Progress) {
	if settings, _ := GroupSettings(ctx, client, of.Name); !strings.EqualFold(settings[topology.OffsetReset].Value, "earliest") {
		return
	}
	starts := kadm.Offsets{}
	for _, p := range progress {
		starts.AddOffset(of.Topic, p.Partition, p.Start, -1)
	}
	_, _ = kadm.NewClient(client).AlterShareGroupOffsets(ctx, of.Name, starts)
}

// seed gives a start to each partition that has none. It needs only Read ACLs,
// but an empty group.
func seed(ctx context.Context, client *kgo.Client, group, topic string, atLatest bool) (warnings []string, err error) {
	// The broker also says "no start" when it fails to read one, so of a group that
	// exists that is believed only after it has said so for a while.
	believeAt, started := time.Now(), map[int32]bool{}
	if !isNewGroup(ctx, client, group) {
		believeAt = believeAt.Add(rideOutTime)
	}
	err = settle(ctx, func() error {
		progress, err := ReadProgress(ctx, client, group, topic)
		if err != nil {
			return err
		}
		for _, p := range progress {
			if p.Started() {
				started[p.Partition] = true
			}
		}
		isNew := len(started) == 0
		starts := kadm.Offsets{}
		for _, p := range progress {
			switch {
			case started[p.Partition]:
			case atLatest && isNew:
				starts.AddOffset(topic, p.Partition, p.End, -1)
			default:
				starts.AddOffset(topic, p.Partition, p.Start, -1)
			}
		}
		if len(starts) == 0 {
			return nil
		}
		if time.Now().Before(believeAt) {
			return errNotYet
		}
		altered, err := kadm.NewClient(client).AlterShareGroupOffsets(ctx, group, starts)
		switch err = cmp.Or(err, altered.Error()); {
		case errors.Is(err, kerr.NonEmptyGroup) && isNew:
			return errors.Join(errNotYet, err) // another worker may have seeded it and joined just now
		case errors.Is(err, kerr.NonEmptyGroup):
			warnings = []string{fmt.Sprintf("group %q has no start in %d partitions of %q, and cannot be given one while it has members; set %s=earliest on it",
				group, len(starts[topic]), topic, topology.OffsetReset)}
			return nil
		}
		return err
	})
	switch {
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return nil, MissingACL(err, "Read", "group", group)
	case errors.Is(err, kerr.NonEmptyGroup):
		return nil, Remedy(err, fmt.Sprintf("group %q cannot be given a start in %q while it has members", group, topic), "stop its other workers until this one has started, or choose another Group")
	case err != nil:
		return nil, Remedy(err, fmt.Sprintf("cannot fix where group %q starts, so it could skip jobs: %v", group, err), "set "+topology.OffsetReset+" on it")
	}
	return warnings, nil
}
