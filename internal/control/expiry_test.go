package control

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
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

// expiryRig is a queue's topics, and a view of its orders.
type expiryRig struct {
	*kafkatest.Cluster
	t        *testing.T
	names    topology.Set
	seeds    []kgo.Opt
	writer   *Writer
	view     View
	followed *tail.Tail
	looks    progressLooks
}

func newExpiryRig(t *testing.T, cluster *kafkatest.Cluster) *expiryRig {
	r := &expiryRig{Cluster: cluster, t: t, names: topology.For(kafkatest.Name(), ""), looks: make(progressLooks)}
	for _, topic := range r.names.Topics() {
		kafkatest.Must(t, admin.CreateTopic(t.Context(), r.Client, topic.Name, topic.Partitions(1), topic.Settings))
	}
	r.seeds = r.Connection()
	var err error
	r.writer, err = NewWriter(r.seeds, r.names.Control)
	kafkatest.Must(t, err)
	t.Cleanup(r.writer.Close)
	follower, err := tail.NewFollower(r.seeds)
	kafkatest.Must(t, err)
	t.Cleanup(follower.Close)
	r.followed = follower.Follow(r.names.Control, Orders, &r.view)
	return r
}

func (r *expiryRig) cancel(ids ...string) {
	for _, id := range ids {
		ends, err := kafkalog.ReadEnds(r.t.Context(), r.Client, r.names.Queue)
		kafkatest.Must(r.t, err)
		kafkatest.Must(r.t, r.writer.Write(r.t.Context(), Orders, Cancel(Match{ID: id}, []kafkalog.Ends{ends}, "", time.Now())))
	}
}

func (r *expiryRig) wantMarks(ids ...string) {
	r.t.Helper()
	kafkatest.Must(r.t, r.followed.Sync(r.t.Context(), r.Client))
	for _, id := range ids {
		if marked, _ := r.view.Has(Match{ID: id}); !marked {
			r.t.Fatalf("the mark of %q is gone", id)
		}
	}
	if marks := r.view.Counts().Marks; marks != len(ids) {
		r.t.Fatalf("there are %d marks, want %v", marks, ids)
	}
}

// pass takes a group past the records before an offset.
func (r *expiryRig) pass(topic string, offset int64) {
	offsets := kadm.Offsets{}
	offsets.AddOffset(topic, 0, offset, -1)
	kafkatest.Eventually(r.t, "the group has moved", func() bool {
		altered, err := r.Admin.AlterShareGroupOffsets(r.t.Context(), topic, offsets)
		return err == nil && altered.Error() == nil
	})
}

// run is an expiry in a worker of its own.
type run struct {
	*expiryRig
	ended chan error
	stop  context.CancelFunc
}

func (r *expiryRig) start(grace time.Duration) run {
	kafkatest.Must(r.t, r.followed.Sync(r.t.Context(), r.Client))
	ctx, stop := context.WithCancel(r.t.Context())
	client := r.NewClient(kgo.WithHooks(r.looks))
	wait := &BacklogWait{
		Client: client, Writer: r.writer, Names: r.names, View: &r.view, Purpose: ForMarks, Grace: grace, Poll: 10 * time.Millisecond,
	}
	ended := make(chan error, 1)
	go func() { ended <- ExpireMarks(ctx, wait) }()
	return run{expiryRig: r, ended: ended, stop: stop}
}

func (r run) stillWaits() run {
	r.t.Helper()
	for range 10 {
		select {
		case <-r.looks:
		case err := <-r.ended:
			r.t.Fatalf("the expiry has ended: %v", err)
		}
	}
	return r
}

func (r run) finish() {
	r.t.Helper()
	kafkatest.Must(r.t, kafkatest.Receive(r.t, "the expiry", r.ended))
}

func (r run) interrupt() {
	r.stop()
	if err := <-r.ended; !errors.Is(err, context.Canceled) {
		r.t.Errorf("the expiry has ended with %v", err)
	}
}

func (r *expiryRig) jobWithID(id string) *wire.Copy {
	return &wire.Copy{Job: wire.Job{
		Source: wire.Position{Topic: r.names.Queue}, Headers: []kgo.RecordHeader{{Key: wire.HeaderID, Value: []byte(id)}},
	}}
}

func TestAMarkStaysUntilNoJobThatItCoversCanTurnUp(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r, ctx := newExpiryRig(t, cluster), t.Context()
		r.Produce(&kgo.Record{Topic: r.names.Queue, Value: []byte("queued")}, &kgo.Record{Topic: r.names.Retry, Value: []byte("retried")})
		timers, err := waitlog.NewWriter(r.seeds, r.names.Timers)
		kafkatest.Must(t, err)
		defer timers.Close()
		lease := wait.Timer{Key: "lease", Due: time.Now().Add(time.Hour), Lease: true, Record: r.jobWithID("leased").Record("")}
		kafkatest.Must(t, timers.Write(ctx, lease))
		gates, err := partlog.NewWriter(r.seeds, r.names.Gates)
		kafkatest.Must(t, err)
		defer gates.Close()
		entered := make(chan error)
		entry, err := wait.Entry{Rule: rule.Order(), Job: r.jobWithID("at a gate")}.Encode(1)
		kafkatest.Must(t, err)
		entry.Done = func(err error) { entered <- err }
		gates.Start(ctx, entry)
		kafkatest.Must(t, <-entered)
		r.cancel("queued", "leased", "at a gate", "again")
		r.wantMarks("queued", "leased", "at a gate", "again")

		expiry := r.start(0).stillWaits()
		r.cancel("again", "late")
		r.pass(r.names.Queue, 1)
		expiry.stillWaits()
		r.pass(r.names.Retry, 1)
		expiry.finish()
		r.wantMarks("leased", "at a gate", "again", "late")

		kafkatest.Must(t, timers.Write(ctx, wait.Deletion("lease")))
		r.start(0).finish()
		r.wantMarks("at a gate")
	})
}

func TestAnExpiryGoesOnWithTheGraceOfTheOneBefore(t *testing.T) {
	const grace = 2 * time.Second
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := newExpiryRig(t, cluster)
		r.cancel("old")
		r.Produce(&kgo.Record{Topic: r.names.Queue})
		first := r.start(grace)
		kafkatest.Eventually(t, "the expiry has begun", func() bool { return r.view.Progress().End > 1 })
		first.interrupt()
		r.cancel("young")
		r.wantMarks("old", "young")

		r.pass(r.names.Queue, 1)
		r.start(grace).finish()
		r.wantMarks("young")
	})
}

// Each backlog has grown by the time that its group has passed what it was, and no worker sees two of them pass.
func TestAnExpiryGoesOnWithTheBacklogsOfTheOneBefore(t *testing.T) {
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) {
		r := newExpiryRig(t, cluster)
		r.Produce(&kgo.Record{Topic: r.names.Queue}, &kgo.Record{Topic: r.names.Retry})
		r.cancel("ended", "sent on")
		r.start(0).stillWaits().interrupt()
		r.Produce(&kgo.Record{Topic: r.names.Queue})
		r.pass(r.names.Queue, 1)
		r.start(0).stillWaits().interrupt()
		r.Produce(&kgo.Record{Topic: r.names.Retry})
		r.pass(r.names.Retry, 1)
		r.start(0).stillWaits().interrupt()
		r.wantMarks("ended", "sent on")

		r.Produce(r.jobWithID("sent on").Record(r.names.Retry))
		r.pass(r.names.Retry, 2)
		r.start(0).finish()
		r.wantMarks("sent on")
	})
}
