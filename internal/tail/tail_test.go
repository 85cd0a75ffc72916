package tail_test

import (
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/tail"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

// text is a state that joins its records' values.
type text struct {
	mu     sync.Mutex
	values strings.Builder
}

func (s *text) Apply(r *kgo.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values.Write(r.Value)
}

func (s *text) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values.Reset()
}

func (s *text) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values.String()
}

func start(t *testing.T, opts ...kgo.Opt) (*kafkatest.Cluster, *tail.Follower) {
	t.Helper()
	t.Parallel()
	kafka := kafkatest.Start(t)
	return kafka, newFollower(t, kafka, opts...)
}

func newFollower(t *testing.T, kafka *kafkatest.Cluster, opts ...kgo.Opt) *tail.Follower {
	t.Helper()
	follower, err := tail.NewFollower(append(opts, kafka.Connection()...))
	kafkatest.Must(t, err)
	t.Cleanup(follower.Close)
	return follower
}

func write(t *testing.T, kafka *kafkatest.Cluster, topic, value string) {
	t.Helper()
	kafkatest.Must(t, kafka.NewClient().ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
}

func TestATailFollowsARecreatedTopicAndSaysSo(t *testing.T) {
	kafka, follower := start(t)
	topic, state := kafkatest.Name(), new(text)
	followed := follower.Follow(topic, 0, state)
	kafkatest.Eventually(t, "the topic is missing", func() bool { return errors.Is(followed.Problem(), kerr.UnknownTopicOrPartition) })
	if followed.Current(time.Now()) {
		t.Fatal("the state of a topic that was never read is current")
	}
	for _, value := range []string{"first", "second"} {
		kafka.CreateTopic(topic, 1)
		write(t, kafka, topic, value)
		kafkatest.Eventually(t, "the tail has "+value, func() bool { return followed.Sync(t.Context(), kafka.Client) == nil && state.String() == value })
		if followed.Lost() != (value == "second") || followed.Current(time.Now().Add(tail.StaleAfter)) {
			t.Fatalf("with the %s topic, Lost is %t; or the state is current for ever", value, followed.Lost())
		}
		kafka.DeleteTopic(topic)
	}
}

func TestATailBeginsWhereRetentionHasLeftOff(t *testing.T) {
	kafka, follower := start(t)
	topic, state, removed := kafka.Topic(1), new(text), kadm.Offsets{}
	write(t, kafka, topic, "gone")
	write(t, kafka, topic, "kept")
	removed.AddOffset(topic, 0, 1, -1)
	_, err := kafka.Admin.DeleteRecords(t.Context(), removed)
	kafkatest.Must(t, err)
	kafkatest.Must(t, follower.Follow(topic, 0, state).Sync(t.Context(), kafka.Client))
	if state.String() != "kept" {
		t.Errorf("the state has %q", state)
	}
}

type openConnections struct{ atomic.Int64 }

func (c *openConnections) OnBrokerConnect(kgo.BrokerMetadata, time.Duration, net.Conn, error) {
	c.Add(1)
}
func (c *openConnections) OnBrokerDisconnect(kgo.BrokerMetadata, net.Conn) { c.Add(-1) }

func TestManyTailsShareTheirConnections(t *testing.T) {
	var open openConnections
	kafka, follower := start(t, kgo.WithHooks(&open))
	for range 20 {
		topic, state := kafka.Topic(1), new(text)
		followed := follower.Follow(topic, 0, state)
		kafkatest.Must(t, followed.Sync(t.Context(), kafka.Client))
		changed := followed.Changed()
		write(t, kafka, topic, topic)
		if kafkatest.Receive(t, "the change", changed); state.String() != topic {
			t.Fatalf("the state of %s has %q", topic, state)
		}
	}
	if most := int64(2*len(kafka.Brokers) + 1); open.Load() > most {
		t.Errorf("%d connections are open, want at most %d", open.Load(), most)
	}
}

func TestATailLeavesAFormerLeader(t *testing.T) {
	kafkatest.WithEachFormerLeader(t, func(t *testing.T, kafka *kafkatest.Cluster, informed bool) {
		follower := newFollower(t, kafka)
		topic, state := kafka.Topic(1), new(text)
		followed := follower.Follow(topic, 0, state)
		kafkatest.Must(t, followed.Sync(t.Context(), kafka.Client))
		former := kafka.FreezeLeader(topic, informed)
		kafkatest.Receive(t, "a fetch", former.Asked)
		former.Replace()
		write(t, kafka, topic, "pause")
		kafkatest.Must(t, followed.Sync(t.Context(), kafka.Client))
		if state.String() != "pause" {
			t.Errorf("the state has %q", state)
		}
	})
}

func TestATailReadsALogAgainThatWasCutOffAndHasGrownSince(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.StartFake(t)
	follower, err := tail.NewFollower(kafka.Connection())
	kafkatest.Must(t, err)
	defer follower.Close()
	topic, state, rereads := kafka.Topic(1), new(text), make(chan error, 1)
	write(t, kafka, topic, "a")
	kafka.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		req := request.(*kmsg.FetchRequest)
		if req.Topics[0].Partitions[0].LastFetchedEpoch < 0 {
			return nil, nil, false
		}
		cutOff := kmsg.NewFetchResponseTopicPartition()
		cutOff.DivergingEpoch.Epoch, cutOff.DivergingEpoch.EndOffset = 0, 0
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.Topics = []kmsg.FetchResponseTopic{{TopicID: req.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{cutOff}}}
		return resp, nil, true
	})
	followed := follower.NewTail(topic, 0, state, tail.Options{OnReread: func(why error) { rereads <- why }})
	followed.Start(0, time.Time{})
	why := kafkatest.Receive(t, "a second reading", rereads)
	if _, wasCutOff := errors.AsType[*kafkalog.TruncatedError](why); !wasCutOff {
		t.Errorf("it reads again because %v", why)
	}
	write(t, kafka, topic, "b")
	kafkatest.Must(t, followed.Sync(t.Context(), kafka.Client))
	if got := state.String(); got != "ab" {
		t.Errorf("the state is %q", got)
	}
}
