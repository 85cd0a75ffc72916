package share

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
)

const (
	// A partition is assigned only once it is initialised, and only a heartbeat
	// brings the news, so a new member does not wait the usual five seconds.
	eagerHeartbeat = 50 * time.Millisecond

	heartbeatTimeout = 8 * time.Second

	// assignmentPatience is how long a member may go without partitions before that is a problem.
	assignmentPatience = 20 * time.Second
)

// membership is the state of the heartbeat loop.
type membership struct {
	*Consumer
	epoch    int32 // 0 until a join is answered, and after it is fenced
	hasSent  bool  // a heartbeat has been sent, so the group may have the member whatever the epoch is
	assigned []partitionID
	last     []partitionID // the latest assignment that was not empty
	emptyFor time.Duration

	coordinator *kgo.Broker // nil until it is looked up, and after any error
}

func (m *membership) run(ctx, wire context.Context) error {
	for ctx.Err() == nil {
		pause := time.Hour
		if absent := m.absent.Load(); absent && m.epoch == 0 {
			m.assign(nil) // nobody joins with no subscription
			m.groupTrouble.set(nil)
		} else {
			var err error
			if pause, err = m.heartbeat(wire, absent); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-m.presenceChanged:
		case <-time.After(pause):
		}
	}
	return nil
}

// heartbeat returns the pause before the next. Its error is one that a first join cannot overcome.
func (m *membership) heartbeat(ctx context.Context, absent bool) (time.Duration, error) {
	// With the subscription comes the whole assignment, so a lost response loses nothing.
	// An absent member subscribes to nothing: some brokers take the locks of one that leaves.
	topics := []string{m.cfg.Topic}
	if absent {
		topics = topics[:0]
		m.assign(nil)
	}
	resp, err := m.send(ctx, m.epoch, topics)
	switch {
	case err == nil:
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.FencedMemberEpoch), m.epoch > 0 && errors.Is(err, kerr.GroupIDNotFound):
		m.epoch = 0
		return eagerHeartbeat, nil
	case !m.everJoined.Load() && (admin.Denied(err) || errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnsupportedVersion)):
		return 0, m.explain(err)
	default:
		// Fetches go on meanwhile: the broker does not check membership for them.
		m.groupTrouble.set(m.explain(err))
		return 5 * eagerHeartbeat, nil
	}

	m.epoch = resp.MemberEpoch
	m.everJoined.Store(true)
	if resp.Assignment != nil && !absent {
		var assigned []partitionID
		for _, topic := range resp.Assignment.TopicPartitions {
			for _, partition := range topic.Partitions {
				assigned = append(assigned, partitionID{topic.TopicID, partition})
			}
		}
		m.assign(assigned)
	}
	interval := max(time.Duration(resp.HeartbeatIntervalMillis)*time.Millisecond, eagerHeartbeat)
	if len(m.assigned) > 0 || absent {
		m.emptyFor = 0
		m.groupTrouble.set(nil)
		return min(idle.Pause(interval), interval), nil
	}
	if m.emptyFor > assignmentPatience {
		m.groupTrouble.set(fmt.Errorf("group %q is assigned no partition of %q; see that the topic exists and, with fewer than three brokers, lower "+
			"share.coordinator.state.topic.replication.factor and share.coordinator.state.topic.min.isr", m.cfg.Group, m.cfg.Topic))
	}
	pause := min(max(m.emptyFor/10, eagerHeartbeat), interval)
	m.emptyFor += pause
	return pause, nil
}

func (m *membership) send(ctx context.Context, epoch int32, topics []string) (*kmsg.ShareGroupHeartbeatResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	req := kmsg.NewPtrShareGroupHeartbeatRequest()
	req.GroupID, req.MemberID, req.MemberEpoch, req.SubscribedTopicNames = m.cfg.Group, m.member, epoch, topics
	if m.coordinator == nil {
		if err := m.findCoordinator(ctx); err != nil {
			return nil, err
		}
	}
	m.hasSent = true
	resp, err := req.RequestWith(ctx, m.coordinator)
	if err == nil {
		err = admin.ResponseError(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		m.coordinator = nil
	}
	return resp, err
}

// findCoordinator does what kgo would do only once: it keeps sending heartbeats
// to a coordinator that has moved.
func (m *membership) findCoordinator(ctx context.Context) error {
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorKey = m.cfg.Group
	resp, err := req.RequestWith(ctx, m.cfg.Control)
	if err == nil {
		err = admin.ResponseError(resp.ErrorCode, resp.ErrorMessage)
	}
	if err == nil {
		m.coordinator = m.cfg.Control.Broker(int(resp.NodeID))
	}
	return err
}

// leave tries twice, because the first try may only show that the coordinator has moved.
// Failing that, the member times out.
func (m *membership) leave(ctx context.Context) {
	if !m.hasSent {
		return
	}
	if _, err := m.send(ctx, -1, nil); err != nil {
		_, _ = m.send(ctx, -1, nil)
	}
}

// assign takes the coordinator's word. A member that is absent, or back from an absence,
// goes on with its last partitions until it has new ones. So it can fetch as soon as it has a demand.
func (m *membership) assign(assigned []partitionID) {
	if m.assigned = assigned; len(assigned) > 0 {
		m.last = assigned
	} else if m.emptyFor < assignmentPatience {
		assigned = m.last
	}
	m.assignment.Store(&assigned)
	m.reassigned.Send()
}
