package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
)

const changeOrder = "or let its jobs finish, and then work it under another Group with StartAtLatest"

// readMoved returns how far the gates' owners have read the queue; nothing unless it is
// ordered. The login of a worker without timers need not be allowed to ask, and has no ordered queue.
func readMoved(ctx context.Context, client *kgo.Client, of topology.Set) (moved map[int32]int64, err error) {
	err = AwaitCoordinator(ctx, func() (err error) {
		moved, err = kafkalog.Committed(ctx, client, of.Gates, of.Queue)
		return err
	})
	if Denied(err) {
		return nil, nil
	}
	return moved, err
}

// IsOrdered reports whether a group's workers read a queue in order.
func IsOrdered(ctx context.Context, client *kgo.Client, of topology.Set) (bool, error) {
	moved, err := readMoved(ctx, client, of)
	return len(moved) > 0, err
}

// CheckOrder reports a set whose Ordered disagrees with how the queue has been read. Each way
// has its own progress, so the other would run every job again.
func CheckOrder(ctx context.Context, client *kgo.Client, of topology.Set) error {
	if !of.Ordered {
		if ordered, err := IsOrdered(ctx, client, of); err != nil || !ordered {
			return err
		}
		return WasOrdered(of)
	}
	progress, err := readShareProgress(ctx, client, of.Group, of.Queue)
	if err != nil {
		return MissingACL(err, "Read", "group", of.Group)
	}
	members, _ := DescribeGroup(ctx, client, of.Group) // none, if there is no such group
	works := func(m Member) bool { return topology.MemberWorks(m.MemberID, of.Queue) }
	if hasAdvanced(progress) || slices.ContainsFunc(members, works) {
		return Remedy(nil, fmt.Sprintf("group %q has read queue %q in no order", of.Group, of.Queue), "do not set Ordered for the queue; "+changeOrder)
	}
	return nil
}

// PrepareOrder fixes where an ordered queue is first read from, and reports whether it had to.
func PrepareOrder(ctx context.Context, client *kgo.Client, of topology.Set) (isNew bool, err error) {
	err = settle(ctx, func() error {
		if ordered, err := IsOrdered(ctx, client, of); err != nil || ordered {
			return err
		}
		spans, err := kafkalog.Spans(ctx, client, of.Queue)
		if err != nil {
			return err
		}
		starts := map[int32]int64{}
		for _, span := range spans {
			starts[span.Partition] = span.Start
			if of.StartAtLatest {
				starts[span.Partition] = span.End
			}
		}
		err = kafkalog.Commit(ctx, client, kafkalog.Member{Group: of.Gates, Generation: -1}, of.Queue, starts)
		if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress) {
			return errors.Join(errNotYet, err) // another worker has been first, and has joined
		}
		isNew = err == nil
		return err
	})
	return isNew, MissingACL(err, "Read", "group", of.Gates)
}

// WasOrdered is the error for a set without Ordered, whose queue has been read in order.
func WasOrdered(of topology.Set) error {
	return Remedy(nil, fmt.Sprintf("group %q has read queue %q in order", of.Group, of.Queue), "set Ordered for the queue; "+changeOrder)
}
