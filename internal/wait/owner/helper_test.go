package owner

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
)

func TestMain(m *testing.M) {
	if settings := os.Getenv(ownerVariable); settings != "" {
		runOwnerProcess(settings)
	}
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

var must = kafkatest.Must

// rig is a timer topic, its target and a writer.
type rig struct {
	*kafkatest.Cluster
	t             testing.TB
	kafka         []kgo.Opt
	topic, target string
	writer        writer
	arrivals      *kgo.Client
}

// newRig creates the timer topic with its own settings and then the given ones.
func newRig(t testing.TB, c *kafkatest.Cluster, partitions int32, overrides ...string) *rig {
	var settings []string
	for name, value := range partlog.TopicSettings() {
		settings = append(settings, name+"="+value)
	}
	r := &rig{Cluster: c, t: t, kafka: c.Connection()}
	r.topic = c.Topic(partitions, append(settings, overrides...)...)
	r.target = c.Topic(partitions, "max.message.bytes="+strconv.Itoa(partlog.MaxBatchBytes))
	r.arrivals = c.NewClient(kgo.ConsumeTopics(r.target), kgo.FetchMaxWait(time.Minute))
	var err error
	r.writer, err = newWriter(r.kafka, r.topic)
	must(t, err)
	t.Cleanup(r.writer.Close)
	return r
}

// inFakeTime runs a test on an embedded cluster with a clock that jumps whenever all wait.
func inFakeTime(t *testing.T, partitions int32, test func(*testing.T, *rig)) {
	kafkatest.InFakeTime(t, func(t *testing.T, c *kafkatest.Cluster) { test(t, newRig(t, c, partitions)) })
}

func (r *rig) config() Config {
	return Config{Kafka: r.kafka, Topic: r.topic, Group: r.topic, Target: r.target, Logger: slog.New(slog.NewTextHandler(r.t.Output(), nil))}
}

// running is an owner that the test's end stops, if nothing does so before.
type running struct {
	*Owner
	stop func()
}

func (r *rig) newOwner(changes []func(*Config)) *Owner {
	cfg := r.config()
	for _, change := range changes {
		change(&cfg)
	}
	owner, err := New(cfg)
	must(r.t, err)
	return owner
}

// ownWithFullCache starts an owner that must read each timer again to fire it.
func (r *rig) ownWithFullCache(changes ...func(*Config)) running {
	owner := r.newOwner(changes)
	owner.cache.limit = 0
	return r.run(owner)
}

func (r *rig) own(changes ...func(*Config)) running { return r.run(r.newOwner(changes)) }

func (r *rig) run(owner *Owner) running {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- owner.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			r.t.Errorf("Run: %v", err)
		}
		if !owner.sendRoom.TryAcquire(owner.sendBytes) {
			r.t.Error("the owner has stopped, and still counts bytes as being fired")
		}
	})
	r.t.Cleanup(stop)
	return running{owner, stop}
}

func (r *rig) awaitPartitions(owner running, n int) {
	r.t.Helper()
	kafkatest.Eventually(r.t, "the owner has its partitions", func() bool { return len(owner.log.States()) == n })
}

// named returns a timer whose key and whose record's key are the name.
func named(name string, due time.Time) wait.Timer {
	return wait.Timer{Key: name, Due: due, Record: &kgo.Record{Key: []byte(name), Value: []byte("value")}}
}

// random returns a timer with a value that does not compress.
func random(size int, due time.Time) wait.Timer {
	t := named(wait.NewKey(), due)
	t.Record.Value = make([]byte, size)
	rand.Read(t.Record.Value)
	return t
}

// compressible returns a timer with a value that takes next to no room in its topic.
func compressible(size int, due time.Time) wait.Timer {
	t := named(wait.NewKey(), due)
	t.Record.Value = make([]byte, size)
	return t
}

func kibibyte(due time.Time) wait.Timer { return random(1024, due) }

func (r *rig) set(timers ...wait.Timer) {
	r.t.Helper()
	r.setEach(len(timers), func(i int) wait.Timer { return timers[i] })
}

func (r *rig) setEach(n int, timer func(i int) wait.Timer) {
	r.t.Helper()
	var group errgroup.Group
	group.SetLimit(2000)
	for i := range n {
		group.Go(func() error { return r.writer.write(r.t.Context(), timer(i)) })
	}
	must(r.t, group.Wait())
}

// receive returns the next n records of the target.
func (r *rig) receive(n int) []*kgo.Record { return r.receiveWithin(n, kafkatest.Patience) }

func (r *rig) receiveWithin(n int, patience time.Duration) []*kgo.Record {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	var records []*kgo.Record
	for len(records) < n {
		records = append(records, r.arrivals.PollRecords(ctx, n-len(records)).Records()...)
		if ctx.Err() != nil {
			r.t.Fatalf("%d of %d records arrived within %v", len(records), n, patience)
		}
	}
	return records
}

func (r *rig) count() wait.Counts {
	r.t.Helper()
	counts, err := waitlog.Count(r.t.Context(), r.Client, r.topic, wait.Timers)
	must(r.t, err)
	return counts
}

func (r *rig) awaitCount(want wait.Counts) {
	r.t.Helper()
	kafkatest.Eventually(r.t, "the topic has the expected timers", func() bool { return r.count() == want })
}

// fired returns the keys in the target, with how often each is there.
func (r *rig) fired() map[string]int {
	r.t.Helper()
	keys := map[string]int{}
	for _, record := range r.Records(r.target) {
		keys[string(record.Key)]++
	}
	return keys
}

// growTo adds partitions to the timer topic, and waits until they answer.
func (r *rig) growTo(partitions int) {
	r.t.Helper()
	results, err := r.Admin.UpdatePartitions(r.t.Context(), partitions, r.topic)
	must(r.t, cmp.Or(err, results.Error()))
	kafkatest.Eventually(r.t, "the new partitions have leaders", func() bool {
		spans, err := kafkalog.Spans(r.t.Context(), r.Client, r.topic)
		return err == nil && len(spans) == partitions
	})
}

// keyIn returns a new key that falls in a given partition.
func keyIn(partition int32, of int) string {
	for {
		if key := wait.NewKey(); partlog.PartitionOf([]byte(key), of) == partition {
			return key
		}
	}
}

// failWrites makes an embedded cluster refuse writes to a topic until the result is removed.
func (r *rig) failWrites(topic string, err *kerr.Error, partitions ...int32) *kfake.FaultHandle {
	return r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Partitions: partitions, Err: err, Count: -1})
}

func (r *rig) awaitProblem(owner running, text string) {
	r.t.Helper()
	kafkatest.Eventually(r.t, "the problem is "+text, func() bool { return strings.Contains(fmt.Sprint(owner.Problem()), text) })
}

// writer sets timers as a worker does.
type writer struct{ *partlog.Writer }

func newWriter(kafka []kgo.Opt, topic string) (writer, error) {
	log, err := partlog.NewWriter(kafka, topic)
	return writer{log}, err
}

func (w writer) start(ctx context.Context, record plan.Record, done func(error)) {
	write, err := record.Encode(0)
	if err != nil {
		w.Refuse(err, done)
		return
	}
	write.Done = done
	w.Start(ctx, write)
}

func (w writer) write(ctx context.Context, record plan.Record) error {
	result := make(chan error, 1)
	w.start(ctx, record, func(err error) { result <- err })
	return <-result
}

// tickValue is a schedule's last tick, and its next if one is given, as earlier releases stored them.
func tickValue(times ...time.Time) []byte {
	const headBytes, timeBytes = 5, 12
	return wait.TickState{Last: times[0], Next: times[len(times)-1]}.Encode()[:headBytes+len(times)*timeBytes]
}

func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func sameRecord(a, b *kgo.Record) bool {
	sameHeader := func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) }
	return sameBytes(a.Key, b.Key) && sameBytes(a.Value, b.Value) && slices.EqualFunc(a.Headers, b.Headers, sameHeader)
}
