package share

import (
	"context"
	"errors"
	"flag"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	_ = flag.Set("rapid.seed", "1") // the command line, parsed later, can choose another
	goleak.VerifyTestMain(m)
}

// reader is a running consumer of a topic that has some records.
type reader struct {
	*Consumer
	cluster *kafkatest.Cluster
	t       *testing.T
	topic   string
	wanted  atomic.Int64
	yields  atomic.Bool
	yielded atomic.Int64 // times
	records chan *Lock
	ended   chan error
	stop    context.CancelFunc
}

func startReader(t *testing.T, cluster *kafkatest.Cluster, partitions int32, records int) *reader {
	r := &reader{cluster: cluster, t: t, topic: cluster.Topic(partitions), records: make(chan *Lock, 100+10*records), ended: make(chan error, 1)}
	cluster.Shorten(r.topic)
	_, _, err := admin.PrepareGroup(t.Context(), cluster.Client, topology.ShareGroup{Name: r.topic, Topic: r.topic})
	kafkatest.Must(t, err)
	for i := range records {
		cluster.Produce(&kgo.Record{Topic: r.topic, Key: []byte{byte(i)}})
	}
	r.run()
	return r
}

// another starts a second member of the reader's group.
func (r *reader) another() *reader {
	other := &reader{cluster: r.cluster, t: r.t, topic: r.topic, records: make(chan *Lock, cap(r.records)), ended: make(chan error, 1)}
	other.run()
	return other
}

var errLost = errors.New("the lock was lost")

func settle(t *testing.T, l *Lock, ack Ack) error {
	confirmed := make(chan bool, 1)
	l.SettleThen(ack, func(ok bool) { confirmed <- ok })
	if !kafkatest.Receive(t, "the lock to end", confirmed) {
		return errLost
	}
	return nil
}

func (r *reader) run() {
	t := r.t
	r.Consumer = NewConsumer(Config{
		Kafka: r.cluster.Connection(), Control: r.cluster.NewClient(), Progress: r.cluster.Client,
		Group: r.topic, Topic: r.topic, Window: 2000,
		Scheduler: NewScheduler(func() Demand { return Demand{Records: int(r.wanted.Load()), Bytes: 64 << 20} }, func(Outlook) {}),
		Yields: func() bool {
			if !r.yields.Load() {
				return false
			}
			r.yielded.Add(1)
			return true
		},
		Late:   func(int) bool { return false },
		Report: func(Tally) {},
		Deliver: func(batches []Batch) {
			for _, b := range batches {
				r.wanted.Add(-int64(b.Len()))
				b.Open(nil, func(record Record) { r.records <- record.Lock })
			}
		},
	})
	var ctx context.Context
	ctx, r.stop = context.WithCancel(t.Context())
	go func() {
		defer close(r.ended)
		r.ended <- r.Run(ctx)
	}()
	t.Cleanup(func() { kafkatest.Must(t, <-r.ended) })
}

func (r *reader) take(n int) []*Lock {
	r.t.Helper()
	r.wanted.Add(int64(n))
	r.cfg.Scheduler.Wake()
	var records []*Lock
	for range n {
		records = append(records, kafkatest.Receive(r.t, "a record", r.records))
	}
	return records
}

func (r *reader) backlog() (backlog int64) {
	r.t.Helper()
	progress, err := admin.ReadProgress(r.t.Context(), r.cluster.Client, r.topic, r.topic)
	kafkatest.Must(r.t, err)
	for _, p := range progress {
		backlog += p.Backlog()
	}
	return backlog
}

func TestAConsumerThatYieldsFetchesNothingAndStillSettles(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := startReader(t, cluster, 1, 2)
		first := r.take(1)[0]
		r.yields.Store(true)
		kafkatest.Eventually(t, "it has yielded", func() bool { return r.yielded.Load() > 0 })
		r.wanted.Add(1)
		r.cfg.Scheduler.Wake()
		kafkatest.Must(t, settle(t, first, Accept))
		asked := r.yielded.Load()
		kafkatest.Eventually(t, "it has yielded some more", func() bool { return r.yielded.Load() > asked+3 })
		if len(r.records) > 0 {
			t.Error("it has fetched a record")
		}
		r.yields.Store(false)
		kafkatest.Receive(t, "the second record", r.records)
	})
}

func TestNothingIsSettledUnasked(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := startReader(t, cluster, 6, 30)
		kept := r.take(10)
		for _, record := range r.take(20) {
			kafkatest.Must(t, settle(t, record, Accept))
		}
		r.SetAbsent(true)
		time.Sleep(2 * kafkatest.Lock)
		if got := r.backlog(); got != 10 {
			t.Errorf("the backlog is %d, want 10", got)
		}
		for _, record := range kept[:5] {
			kafkatest.Must(t, settle(t, record, Reject))
		}
		kafkatest.Must(t, settle(t, kept[5], Release))
		r.SetAbsent(false)
		if again := r.take(1)[0]; again.Deliveries() != 2 || again.first != kept[5].first {
			t.Errorf("got delivery %d of offset %d", again.Deliveries(), again.first)
		}
		r.stop()
		kafkatest.Must(t, <-r.ended)
		if got := r.backlog(); got != 5 {
			t.Errorf("after closing the backlog is %d, want 5", got)
		}
	})
}

func TestTheBrokersRefusalOfOneOffsetSparesTheRest(t *testing.T) {
	t.Parallel()
	const bad = 5
	r := startReader(t, kafkatest.StartFake(t), 1, 16)
	records := r.take(16)
	r.cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ShareAcknowledge}, Topic: r.topic, Err: kerr.InvalidRecordState, Count: -1, When: func(req kmsg.Request) bool {
		for _, topic := range req.(*kmsg.ShareAcknowledgeRequest).Topics {
			for _, batch := range topic.Partitions[0].AcknowledgementBatches {
				if batch.FirstOffset <= bad && bad <= batch.LastOffset {
					return true
				}
			}
		}
		return false
	}})
	for _, record := range records {
		record.Settle(Accept)
	}
	for _, record := range records {
		if err := settle(t, record, Accept); errors.Is(err, errLost) != (record.first == bad) {
			t.Errorf("offset %d: %v", record.first, err)
		}
	}
	if got := r.backlog(); got != 1 {
		t.Errorf("the backlog is %d, want 1", got)
	}
}

func TestWhichErrorsCostTheLocks(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		err      *kerr.Error
		topLevel bool
		want     error
	}{
		{kerr.InvalidShareSessionEpoch, true, nil},
		{kerr.CoordinatorNotAvailable, false, nil},
		{kerr.ShareSessionNotFound, true, errLost},
		{kerr.NotLeaderForPartition, false, errLost},
	} {
		t.Run(test.err.Message, func(t *testing.T) {
			t.Parallel()
			r := startReader(t, kafkatest.StartFake(t), 1, 2)
			record := r.take(1)[0]
			injected := kfake.Fault{Keys: []kmsg.Key{kmsg.ShareAcknowledge}, Err: test.err, TopLevel: test.topLevel}
			if !test.topLevel {
				injected.Topic = r.topic
			}
			fault := r.cluster.Fake.Fault(injected)
			if err := settle(t, record, Accept); !errors.Is(err, test.want) || fault.Hits() != 1 {
				t.Errorf("got %v after %d faults, want %v", err, fault.Hits(), test.want)
			}
			kafkatest.Must(t, settle(t, r.take(1)[0], Accept))
		})
	}
}

func TestThrottledFetchesSlowDownAndAreAProblem(t *testing.T) {
	kafkatest.InFakeTime(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := startReader(t, cluster, 1, 1)
		asked := make(chan int32, 100)
		r.cluster.Fake.ControlKey(kmsg.ShareFetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			r.cluster.Fake.KeepControl()
			if req.(*kmsg.ShareFetchRequest).MaxBytes == 0 {
				t.Error("a fetch asks for no bytes, so it would never bring a record")
			}
			asked <- req.(*kmsg.ShareFetchRequest).MaxRecords
			resp := req.ResponseKind().(*kmsg.ShareFetchResponse)
			resp.ThrottleMillis = 1
			return resp, nil, true
		})
		r.wanted.Store(64)
		kafkatest.Eventually(t, "there is a problem", func() bool { return r.Problem() != nil })
		if first, second := <-asked, <-asked; first != 64 || second != 16 || len(asked) > 3 || !strings.Contains(r.Problem().Error(), "consumer_byte_rate") {
			t.Errorf("asked for %d, %d and %d times more; the problem is %v", first, second, len(asked), r.Problem())
		}
	})
}

func TestARefusedRenewalEndsTheConsumer(t *testing.T) {
	t.Parallel()
	r := startReader(t, kafkatest.Start(t), 1, 1)
	if settings, _ := admin.GroupSettings(t.Context(), r.cluster.Client, r.topic); settings[topology.Renewal].Value == "" {
		t.Skip("the broker cannot turn renewal off")
	}
	r.cluster.SetGroup(r.topic, topology.Renewal+"=false")
	r.take(1)
	if err := kafkatest.Receive(t, "the consumer to fail", r.ended); err == nil || !strings.Contains(err.Error(), topology.Renewal) {
		t.Errorf("Run = %v", err)
	}
}
