package partlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

const (
	defaultSession = 10 * time.Second

	// A heartbeat is how long a member may take to hear of a rebalance. A partition that
	// moves has no owner for one of these, or for two if its new owner stops meanwhile.
	// Heartbeats are most of an idle process's work, so those of many owners are slower.
	minHeartbeat      = 350 * time.Millisecond
	heartbeatPerOwner = 35 * time.Millisecond
	maxHeartbeat      = time.Second

	// handoverGrace is for the last writes of a partition that the group moves. An owner that kept the
	// group waiting for rebalanceTimeout would be dropped from it, while its other partitions still ran.
	handoverGrace = 2 * time.Second

	// rebalanceTimeout has room for a heartbeat or handoverGrace. A broker holds the first
	// rebalance of an empty group for 3 s, and prolongs that for each further member
	// until this timeout is used up.
	rebalanceTimeout = 3 * time.Second

	leaveTimeout = 500 * time.Millisecond
	leaveCheck   = 20 * time.Millisecond
)

// memberOptions choose the classic protocol, in which the member sets the length of
// its session. kgo only manages the membership: it is given no offset to fetch from,
// because it decodes whole responses, and none is ever committed.
func (o *Owner) memberOptions(ctx context.Context) []kgo.Opt {
	release := func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
		o.release(func(number int32) bool { return slices.Contains(lost[o.cfg.Topic], number) })
	}
	return []kgo.Opt{
		kgo.ConsumerGroup(o.cfg.Group),
		kgo.ConsumeTopics(o.cfg.Topic),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(o.cfg.Session),
		kgo.HeartbeatInterval(min(max(time.Duration(o.cfg.Owners)*heartbeatPerOwner, minHeartbeat), maxHeartbeat)),
		kgo.RebalanceTimeout(rebalanceTimeout),
		kgo.DisableAutoCommit(),
		kgo.MetadataMinAge(metadataAge),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, added map[string][]int32) {
			o.acquire(ctx, added[o.cfg.Topic])
		}),
		kgo.OnPartitionsRevoked(release),
		kgo.OnPartitionsLost(release),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
	}
}

// InGroup reports whether the broker has given the owner a member id, which can be
// seconds before its first partitions. From then on the group does not become empty
// when the others leave, so the broker does not hold up its next rebalance.
func (o *Owner) InGroup() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.member == nil {
		return false
	}
	id, _ := o.member.GroupMetadata()
	return id != ""
}

// Commit stores offsets of another topic for the owner's group. It can fail during a rebalance.
func (o *Owner) Commit(ctx context.Context, topic string, offsets map[int32]int64) error {
	o.mu.Lock()
	member := o.member
	o.mu.Unlock()
	id, generation := member.GroupMetadata()
	return kafkalog.Commit(ctx, o.client, kafkalog.Member{Group: o.cfg.Group, ID: id, Generation: generation}, topic, offsets)
}

// reportGroupErrors returns when ctx ends, or, without AwaitACLs, if the first join is denied.
func (o *Owner) reportGroupErrors(ctx context.Context) error {
	for ctx.Err() == nil {
		for _, failure := range o.member.PollFetches(ctx).Errors() {
			if errors.Is(failure.Err, kerr.GroupAuthorizationFailed) && !o.joined.Load() {
				denied := &shareq.RemedyError{Problem: "an ACL is missing", Remedy: fmt.Sprintf("grant READ on group %q", o.cfg.Group), Err: kerr.GroupAuthorizationFailed}
				if !o.cfg.AwaitACLs {
					return denied
				}
				o.groupProblem.set(denied)
			} else if session, ok := errors.AsType[*kgo.ErrGroupSession](failure.Err); ok {
				o.groupProblem.set(fmt.Errorf("take part in group %q: %w", o.cfg.Group, session.Err))
			}
		}
	}
	return nil
}

// leave leaves the group; failing that, the session runs out. kgo first waits for a
// join or sync that is under way, which can take seconds. The broker would then give
// partitions to a member that is gone. So leave also removes the member by its id,
// upon which the broker answers kgo's request.
func (o *Owner) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	left := make(chan struct{})
	go func() {
		defer close(left)
		defer cancel()
		_ = o.member.LeaveGroupContext(ctx)
	}()
	var removed string
	for idle.Sleep(ctx, leaveCheck) {
		id, _ := o.member.GroupMetadata()
		if id == "" || id == removed {
			continue
		}
		req := kmsg.NewPtrLeaveGroupRequest()
		req.Group = o.cfg.Group
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: id}}
		if _, err := req.RequestWith(ctx, o.member); err == nil {
			removed = id
		}
	}
	<-left
}
