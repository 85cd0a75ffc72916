package share

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestHowManyFetchesAreWide(t *testing.T) {
	const fetches, each = 1000, 10 * time.Millisecond
	for name, test := range map[string]struct {
		ownWork, othersWork bool
		least, most         int
	}{
		"every member is busy": {true, true, 9, 10},
		"only this one is":     {true, false, 9, 10},
		"only another is":      {false, true, fetches - 12, fetches - 9},
		"none is":              {false, false, fetches - 2, fetches},
	} {
		var s scope
		wides, emptyPolls := 0, 0
		for i := range fetches {
			now := time.Second + time.Duration(i)*each
			wide := s.choose(now, 1, 1, emptyPolls)
			full := test.ownWork || (wide && test.othersWork)
			if s.fetched(now, wide, full); wide {
				wides++
			}
			if emptyPolls++; full {
				emptyPolls = 0
			}
		}
		if wides < test.least || wides > test.most {
			t.Errorf("%s: %d of %d fetches are wide", name, wides, fetches)
		}
	}
}

func TestFetchesWaitAgainOnceNoPartitionIsLeftToWidenTo(t *testing.T) {
	s := scope{wideFull: true}
	if s.choose(time.Minute, 2, 0, 0) || s.wideFull {
		t.Errorf("the scope is %+v", s)
	}
}

func TestAPartitionWithoutALeaderIsNoRefusal(t *testing.T) {
	var s scope
	for i := range 2 * refusalAfter {
		if s.failed(time.Duration(i)*time.Second, kerr.NotLeaderForPartition) {
			t.Fatal("it counts as one")
		}
	}
}

// twoMembers starts two members with one partition each, and returns the first, and the second's partition.
func twoMembers(t *testing.T, cluster *kafkatest.Cluster) (first *reader, seconds int32) {
	first = startReader(t, cluster, 2, 0)
	second := first.another()
	kafkatest.Eventually(t, "each member has a partition", func() bool {
		a, b := *first.assignment.Load(), *second.assignment.Load()
		return len(a) == 1 && len(b) == 1 && a[0] != b[0]
	})
	return first, (*second.assignment.Load())[0].partition
}

func (r *reader) produceTo(partition int32) {
	r.t.Helper()
	client := r.cluster.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	kafkatest.Must(r.t, client.ProduceSync(r.t.Context(), &kgo.Record{Topic: r.topic, Partition: partition}).FirstErr())
}

func TestAMemberTakesTheRecordOfAnothersPartition(t *testing.T) {
	t.Parallel()
	first, partition := twoMembers(t, kafkatest.Start(t))
	first.produceTo(partition)
	kafkatest.Must(t, settle(t, first.take(1)[0], Accept))
	if got := first.backlog(); got != 0 {
		t.Errorf("the backlog is %d", got)
	}
}

func TestAnothersPartitionIsFetchedOnlyOnceTheGroupHasInitialisedIt(t *testing.T) {
	kafkatest.InFakeTime(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		first := startReader(t, cluster, 2, 0)
		kafkatest.Eventually(t, "the first member has both partitions", func() bool { return len(*first.assignment.Load()) == 2 })
		cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ShareGroupDescribe}, Err: kerr.GroupAuthorizationFailed, Count: -1})
		var listed atomic.Pointer[partitionID]
		cluster.Fake.ControlKey(kmsg.DescribeShareGroupOffsets.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			cluster.Fake.KeepControl()
			resp := req.ResponseKind().(*kmsg.DescribeShareGroupOffsetsResponse)
			resp.Groups = []kmsg.DescribeShareGroupOffsetsResponseGroup{{GroupID: first.topic}}
			if id := listed.Load(); id != nil {
				resp.Groups[0].Topics = []kmsg.DescribeShareGroupOffsetsResponseGroupTopic{{
					TopicID: id.topic, Partitions: []kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{{Partition: id.partition}},
				}}
			}
			return resp, nil, true
		})
		second := first.another()
		kafkatest.Eventually(t, "each member has a partition", func() bool {
			return len(*first.assignment.Load()) == 1 && len(*second.assignment.Load()) == 1
		})
		firsts := (*first.assignment.Load())[0]
		first.produceTo(firsts.partition)
		second.wanted.Store(1)
		second.cfg.Scheduler.Wake()
		time.Sleep(time.Minute)
		if len(second.records) > 0 {
			t.Fatal("it has fetched from a partition that the group may initialise again")
		}
		listed.Store(&firsts)
		kafkatest.Must(t, settle(t, kafkatest.Receive(t, "the record", second.records), Accept))
	})
}

func TestAPartitionWithALockStaysInTheSession(t *testing.T) {
	own, held, other := partitionID{partition: 0}, partitionID{partition: 1}, partitionID{partition: 2}
	s := session{tables: map[partitionID]*lockTable{held: newTable(), other: newTable()}}
	acquire(s.tables[held], 7)
	chosen := s.partitionsOf(routes{own: true, held: false, other: false}, false)
	if _, ok := chosen[held]; !ok || !chosen[own] || len(chosen) != 2 {
		t.Errorf("a narrow fetch names %v", chosen)
	}
}

func TestABrokerThatRefusesOthersPartitionsStillServesOurOwn(t *testing.T) {
	for name, topLevel := range map[string]bool{"for the partition": false, "for the request": true} {
		t.Run(name, func(t *testing.T) {
			kafkatest.InFakeTime(t, func(t *testing.T, cluster *kafkatest.Cluster) {
				first, partition := twoMembers(t, cluster)
				refusal := kfake.Fault{Keys: []kmsg.Key{kmsg.ShareFetch}, Err: kerr.InvalidRequest, TopLevel: topLevel, Count: -1, When: func(req kmsg.Request) bool {
					fetch := req.(*kmsg.ShareFetchRequest)
					return *fetch.MemberID == first.member && len(fetch.Topics) > 0 &&
						slices.ContainsFunc(fetch.Topics[0].Partitions, func(p kmsg.ShareFetchRequestTopicPartition) bool { return p.Partition == partition })
				}}
				if !topLevel {
					refusal.Topic, refusal.Partitions = first.topic, []int32{partition}
				}
				first.cluster.Fake.Fault(refusal)
				first.wanted.Store(1)
				kafkatest.Eventually(t, "the refusal is reported", func() bool { return errors.Is(first.Refusal(), kerr.InvalidRequest) })
				first.produceTo(1 - partition)
				kafkatest.Must(t, settle(t, first.take(1)[0], Accept))
				kafkatest.Must(t, first.Problem())
			}, kfake.NumBrokers(1), kfake.Ports(9001))
		})
	}
}

func TestALockThatIsLeftToExpireOutlastsItsConsumer(t *testing.T) {
	t.Parallel()
	if !kafkatest.Real() {
		t.Skip("kfake takes the locks of a member that leaves")
	}
	first := startReader(t, kafkatest.Start(t), 1, 3)
	locks := first.take(2)
	locks[0].Settle(Renew)
	second := first.another()
	kafkatest.Must(t, settle(t, second.take(1)[0], Accept)) // with its last session, a broker forgets all of a group's locks
	first.stop()
	kafkatest.Must(t, <-first.ended)
	for _, want := range []*Lock{locks[1], locks[0]} { // the lowest free offset would come first
		if got := second.take(1)[0]; got.first != want.first {
			t.Fatalf("got offset %d, want %d", got.first, want.first)
		}
	}
}
