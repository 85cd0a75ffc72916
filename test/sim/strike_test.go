package sim

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/idle"
)

func (tr *trial) strike(f Fault) {
	n := tr.nodes[f.Worker]
	switch f.Kind {
	case Kill:
		n.keepDown(f.Length)
		n.current().kill()
	case Stop:
		n.keepDown(f.Length)
		n.current().stop()
	case Cut:
		n.current().link.cut(f.Length / 10)
	case Hang, Freeze: // goroutines cannot be frozen
		n.current().link.hang(f.Length)
	case Outage:
		for _, n := range tr.nodes {
			n.current().link.cut(f.Length)
		}
	case MoveLeaders:
		tr.cluster.ShufflePartitionLeaders()
	case SlowWrites:
		id := tr.cluster.TopicInfo(f.Topic).TopicID
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.slowUntil[id] = time.Now().Add(f.Length)
	case DenyWrites:
		until := time.Now().Add(f.Length)
		tr.cluster.Fault(kfake.Fault{
			Keys: []kmsg.Key{kmsg.Produce}, Topic: f.Topic, Err: kerr.TopicAuthorizationFailed, Count: -1,
			When: func(kmsg.Request) bool { return time.Now().Before(until) },
		})
	}
}

// slowDown is a control function of kfake that answers no request, but holds some back.
func (tr *trial) slowDown(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive,staticcheck // kfake sets the order
	var pause time.Duration
	tr.mu.Lock()
	for _, topic := range request.(*kmsg.ProduceRequest).Topics {
		pause = max(pause, time.Until(tr.slowUntil[topic.TopicID]))
	}
	tr.mu.Unlock()
	if pause > 0 {
		tr.cluster.SleepControl(func() { time.Sleep(pause) })
	}
	return nil, nil, false
}

// expireSessions removes the owners that have fallen silent, as Kafka does. kfake begins a member's session only when it
// has sent it the answer to its join, so one whose connection broke before that would keep its partitions for ever.
func (tr *trial) expireSessions(ctx context.Context) {
	const session = 15 * time.Second
	var heard sync.Map // the ids of the members that have sent a heartbeat since the last look
	tr.cluster.ControlKey(kmsg.Heartbeat.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		heard.Store(request.(*kmsg.HeartbeatRequest).MemberID, true)
		return nil, nil, false
	})
	for known := map[string]bool{}; idle.Sleep(ctx, session); heard.Clear() {
		for _, name := range []string{tr.names.Timers, tr.names.Gates} {
			for _, m := range cmp.Or(tr.cluster.GroupInfo(name), new(kfake.GroupInfo)).Members {
				if _, isAlive := heard.Load(m.MemberID); known[m.MemberID] && !isAlive {
					leave := kmsg.LeaveGroupRequest{Group: name, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.MemberID}}}
					_, _ = leave.RequestWith(ctx, tr.client) // or else the next look tries again
				}
				known[m.MemberID] = true
			}
		}
	}
}
