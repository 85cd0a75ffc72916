package control

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
)

// progressLooks counts an expiry's requests for its groups' progress.
type progressLooks chan struct{}

func (l progressLooks) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, _ kgo.BrokerE2E) {
	if kmsg.Key(key) == kmsg.DescribeShareGroupOffsets {
		select {
		case l <- struct{}{}:
		default:
		}
	}
}

func TestAMarkStaysUntilNoJobThatItCoversCanTurnUp(t *testing.T) {
	kafka, ctx := kafkatest.Start(t), t.Context()
	names := topology.For(kafkatest.Name(), "")
	for _, topic := range names.Topics() {
		kafkatest.Must(t, admin.CreateTopic(ctx, kafka.Client, topic.Name, topic.Partitions(1), topic.Settings))
	}
	seeds := []kgo.Opt{kgo.SeedBrokers(kafka.Brokers...)}
	writer, err := NewWriter(seeds, names.Control)
	kafkatest.Must(t, err)
	defer writer.Close()
	timers, err := timer.NewWriter(seeds, names.Timers)
	kafkatest.Must(t, err)
	defer timers.Close()
	follower, err := tail.NewFollower(seeds)
	kafkatest.Must(t, err)
	defer follower.Close()
	var view View
	followed := follower.Follow(names.Control, Orders, &view)

	cancel := func(id string) {
		ends, err := kafkalog.ReadEnds(ctx, kafka.Client, names.Queue)
		kafkatest.Must(t, err)
		kafkatest.Must(t, writer.Write(ctx, Orders, Cancel(Match{ID: id}, []kafkalog.Ends{ends}, time.Now())))
	}
	wantMarks := func(ids ...string) {
		t.Helper()
		kafkatest.Must(t, followed.Sync(ctx, kafka.Client))
		for _, id := range ids {
			if _, marked, _ := view.Has(Match{ID: id}); !marked {
				t.Fatalf("the mark of %q is gone", id)
			}
		}
		if marks := view.Counts().Marks; marks != len(ids) {
			t.Fatalf("there are %d marks, want %v", marks, ids)
		}
	}
	// pass takes a group past all that its topic has.
	pass := func(topic string) {
		offsets := kadm.Offsets{}
		offsets.AddOffset(topic, 0, int64(len(kafka.Records(topic))), -1)
		kafkatest.Eventually(t, "the group has moved", func() bool {
			altered, err := kafka.Admin.AlterShareGroupOffsets(ctx, topic, offsets)
			return err == nil && altered.Error() == nil
		})
	}
	looks := make(progressLooks)
	expiry := Expiry{Client: kafka.NewClient(kgo.WithHooks(looks)), Writer: writer, Names: names, View: &view, Poll: 10 * time.Millisecond}
	stillWaits := func(ended <-chan error) {
		t.Helper()
		for range 10 {
			select {
			case <-looks:
			case err := <-ended:
				t.Fatalf("the expiry has ended: %v", err)
			}
		}
	}

	kafka.Produce(&kgo.Record{Topic: names.Queue, Value: []byte("queued")}, &kgo.Record{Topic: names.Retry, Value: []byte("retried")})
	leased := wire.Copy{Job: wire.Job{Source: wire.Position{Topic: names.Queue}, Headers: []kgo.RecordHeader{{Key: wire.HeaderID, Value: []byte("leased")}}}}
	kafkatest.Must(t, timers.Set(ctx, timer.Timer{Key: "lease", Due: time.Now().Add(time.Hour), Lease: true, Record: leased.Record("")}))
	gates, err := gate.NewWriter(seeds, names.Gates)
	kafkatest.Must(t, err)
	defer gates.Close()
	waiting, entered := leased, make(chan error)
	waiting.Headers = []kgo.RecordHeader{{Key: wire.HeaderID, Value: []byte("at a gate")}}
	gates.Enter(ctx, gate.Entry{Rule: rule.Order(), Job: &waiting}, 1, func(err error) { entered <- err })
	kafkatest.Must(t, <-entered)
	for _, id := range []string{"queued", "leased", "at a gate", "again"} {
		cancel(id)
	}
	wantMarks("queued", "leased", "at a gate", "again")
	ended := make(chan error, 1)
	go func() { ended <- expiry.Run(ctx) }()
	stillWaits(ended)
	cancel("again")
	cancel("late")
	pass(names.Queue)
	stillWaits(ended)
	pass(names.Retry)
	kafkatest.Must(t, kafkatest.Receive(t, "the expiry", ended))
	wantMarks("leased", "at a gate", "again", "late")

	kafkatest.Must(t, timers.Delete(ctx, "lease"))
	kafkatest.Must(t, expiry.Run(ctx))
	wantMarks("at a gate")
}
