package share

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// A member that does not leave is counted as a worker, and keeps its partitions, until its session times out.
func TestAConsumerLeavesItsGroup(t *testing.T) {
	t.Parallel()
	for name, hinder := range map[string]func(*reader){
		"although its last acknowledgement gets no answer": func(r *reader) {
			r.cluster.Fake.ControlKey(int16(kmsg.ShareAcknowledge), func(kmsg.Request) (kmsg.Response, error, bool) {
				r.cluster.Fake.KeepControl()
				return nil, nil, true
			})
		},
		"although its coordinator has moved": func(r *reader) {
			for first := r.cluster.Fake.CoordinatorFor(r.topic); r.cluster.Fake.CoordinatorFor(r.topic) == first; {
				r.cluster.Fake.RehashCoordinators()
			}
		},
		"although it was fenced while absent": func(r *reader) {
			fenced := make(chan struct{})
			r.cluster.Fake.ControlKey(int16(kmsg.ShareGroupHeartbeat), func(req kmsg.Request) (kmsg.Response, error, bool) {
				if len(req.(*kmsg.ShareGroupHeartbeatRequest).SubscribedTopicNames) > 0 {
					return nil, nil, false
				}
				close(fenced)
				resp := req.ResponseKind().(*kmsg.ShareGroupHeartbeatResponse)
				resp.ErrorCode = kerr.FencedMemberEpoch.Code
				return resp, nil, true
			})
			r.SetAbsent(true)
			kafkatest.Receive(r.t, "the heartbeat without a subscription", fenced)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startReader(t, kafkatest.StartFake(t), 1, 1)
			r.take(1)
			hinder(r)
			r.stop()
			kafkatest.Must(t, <-r.ended)
			req := kmsg.NewPtrShareGroupDescribeRequest()
			req.GroupIDs = []string{r.topic}
			resp, err := req.RequestWith(t.Context(), r.cluster.NewClient())
			kafkatest.Must(t, err)
			if group := resp.Groups[0]; group.ErrorCode != 0 || len(group.Members) > 0 {
				t.Errorf("the group has %d members, and the error code %d", len(group.Members), group.ErrorCode)
			}
		})
	}
}
