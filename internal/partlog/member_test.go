package partlog

import (
	"cmp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// slowMember leads the group, and holds up each rebalance until it is told to go on.
type slowMember struct {
	*fixture
	id         string
	generation int32
}

func (m *slowMember) join() {
	balancer := kgo.CooperativeStickyBalancer()
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.ProtocolType = m.cfg.Group, "consumer"
	req.SessionTimeoutMillis, req.RebalanceTimeoutMillis = 120_000, 120_000
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: balancer.ProtocolName(), Metadata: balancer.JoinGroupMetadata([]string{m.cfg.Topic}, nil, -1)}}
	kafkatest.Eventually(m.t, "the slow member has joined", func() bool {
		req.MemberID = m.id
		resp, err := req.RequestWith(m.t.Context(), m.Client)
		must(m.t, err)
		m.id, m.generation = resp.MemberID, resp.Generation
		return resp.ErrorCode == 0
	})
}

func (m *slowMember) sync() {
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.Generation = m.cfg.Group, m.id, m.generation
	req.ProtocolType, req.Protocol = new("consumer"), new(kgo.CooperativeStickyBalancer().ProtocolName())
	resp, err := req.RequestWith(m.t.Context(), m.Client)
	must(m.t, err)
	must(m.t, kerr.ErrorForCode(resp.ErrorCode))
}

func (f *fixture) members() int {
	groups, err := f.Admin.DescribeGroups(f.t.Context(), f.cfg.Group)
	must(f.t, cmp.Or(err, groups.Error()))
	return len(groups[f.cfg.Group].Members)
}

func TestStoppedOwnerIsNoMember(t *testing.T) {
	t.Parallel()
	f := newFixture(t, kafkatest.Start(t))
	slow := &slowMember{fixture: f}
	slow.join()
	slow.sync()
	joining := func() {
		kafkatest.Eventually(t, "the owner is joining", func() bool { return f.members() == 2 })
	}
	stopAfter := func(moment string, await func()) {
		_, stop := f.start()
		await()
		stop()
		if n := f.members(); n != 1 {
			t.Fatalf("stopped %s, and %d members are left", moment, n)
		}
	}
	stopAfter("in its join", joining)
	stopAfter("in its sync", func() {
		joining()
		slow.join()
	})
	for delay := 100 * time.Microsecond; delay < 100*time.Millisecond; delay *= 2 {
		stopAfter(delay.String()+" after its start", func() { time.Sleep(delay) })
	}
}

func TestPartitionHasANewOwnerWithinASecond(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		owner, stop := f.start()
		for i := range 10 {
			time.Sleep(5 * time.Second)
			next, stopNext := f.start()
			time.Sleep(time.Duration(i) * 170 * time.Millisecond) // during the rebalance, and after it
			if len(owner.States()) != 1 {
				t.Fatal("the old owner does not have the partition")
			}
			stop()
			time.Sleep(time.Second)
			if len(next.States()) != 1 {
				t.Fatalf("the partition has no owner a second after stop %d", i)
			}
			owner, stop = next, stopNext
		}
	})
}
