// Package shareqtest runs real workers against an embedded broker, for tests of
// programs that use shareq.
//
//	broker := shareqtest.Start(t)
//	SendEmail.Enqueue(t.Context(), broker.Queue("mail"), Email{To: "a@example.com"})
//	cfg := broker.Config("mail")
//	broker.Work(cfg, mux)
//	if err := broker.Drain(t.Context(), cfg); err != nil { ... }
//	letters := broker.DeadLetters(cfg)
//
// The broker has a network of its own in memory, so it also works inside
// [testing/synctest], where a wait of days takes a moment.
//
// To test a handler against crashes, call [Broker.Kill] or [Broker.CrashAt].
//
// To test a producer, run no worker and ask [Enqueued].
//
// A handler alone needs none of this: call it with a [shareq.Job] literal, and ask
// [shareq.OutcomeOf] what its error means.
package shareqtest

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/seal"
	"github.com/shareq-go/shareq/worker"
)

const partitions = 2

// Broker is an embedded Kafka that lasts until its test ends. Its methods end the
// test on an error, so call them from the test's goroutine.
type Broker struct {
	t       testing.TB
	cluster *kfake.Cluster
	network kfake.VirtualNetwork
	client  *kgo.Client
	keys    seal.Dir // "" until it is asked for

	traffic    traffic
	order      *sendOrder
	crashes    crashes
	lastErrors sync.Map // jobKey to text

	failed context.Context // ends with the error of the first worker that fails
	fail   context.CancelCauseFunc
}

// Start starts a broker with no topics.
func Start(t testing.TB) *Broker {
	t.Helper()
	b := &Broker{t: t, traffic: traffic{finished: map[groupRecord]bool{}}, order: newSendOrder()}
	b.crashes.living, b.crashes.past = map[*process]bool{}, map[crash]bool{}
	b.failed, b.fail = context.WithCancelCause(context.Background())
	var err error
	b.cluster, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.Ports(9092), kfake.ListenFn(b.network.Listen),
		// In a test binary kfake asks for ten a second, which makes a fake hour slow.
		kfake.BrokerConfigs(map[string]string{"group.share.heartbeat.interval.ms": "5000"}))
	b.must(err)
	t.Cleanup(b.cluster.Close)
	b.cluster.Control(b.traffic.observe)
	b.client, err = kgo.NewClient(append(b.clientOptions(),
		kgo.SeedBrokers(b.cluster.ListenAddrs()...), kgo.MetadataMinAge(10*time.Millisecond), kgo.WithHooks(b.order))...)
	b.must(err)
	t.Cleanup(b.client.Close)
	return b
}

// Client returns a client of the broker, for the code under test. Do not close it.
func (b *Broker) Client() *kgo.Client { return b.client }

// Queue returns a queue, whose topic it creates if need be.
func (b *Broker) Queue(name string, opts ...shareq.QueueOption) *shareq.Queue {
	b.t.Helper()
	queue, err := shareq.NewQueue(b.client, name, opts...)
	b.must(err)
	b.createTopic(queue.Name())
	return queue
}

// Config returns a configuration for a worker of the queue, which logs to the test
// and has the dead-letter topic QUEUE.dlq. Change it as the test needs.
func (b *Broker) Config(queue string) worker.Config {
	b.t.Helper()
	queue = b.Queue(queue).Name()
	b.createTopic(queue + ".dlq")
	return worker.Config{
		Brokers: b.cluster.ListenAddrs(), KafkaOptions: b.clientOptions(),
		Queue: queue, DeadLetterTopic: queue + ".dlq",
		ShutdownTimeout: time.Second,
		Logger:          slog.New(slog.NewTextHandler(b.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
}

// DeadLetters returns what the configuration's dead-letter topic holds now, opened with its keys.
func (b *Broker) DeadLetters(cfg worker.Config) []shareq.DeadLetter {
	b.t.Helper()
	var letters []shareq.DeadLetter
	for letter, err := range shareq.ReadDeadLetters(b.t.Context(), b.client, cfg.DeadLetterTopic) {
		b.must(err)
		b.openLetter(cfg.Seal, &letter)
		letters = append(letters, letter)
	}
	return letters
}

// Inspector returns an inspector of the configuration's Queue, or else the first of its Queues,
// with which a test can await, cancel and pause jobs. It sets the queue up, and is
// closed when the test ends.
func (b *Broker) Inspector(cfg worker.Config) *inspect.Inspector {
	b.t.Helper()
	first := worker.Queue{Name: cfg.Queue}
	if len(cfg.Queues) > 0 {
		first = cfg.Queues[0]
	}
	in, err := inspect.New(inspect.Config{
		Brokers: cfg.Brokers, KafkaOptions: cfg.KafkaOptions, Queue: cmp.Or(cfg.Queue, first.Name), Ordered: first.Ordered && cfg.Queue == "", Group: cfg.Group,
		DeadLetterTopic: cfg.DeadLetterTopic, DisableTimers: cfg.DisableTimers, StartAtLatest: cfg.StartAtLatest, Seal: cfg.Seal,
	})
	b.must(err)
	b.t.Cleanup(in.Close)
	_, err = in.Setup(b.t.Context(), inspect.SetupOptions{Partitions: partitions})
	b.must(err)
	return in
}

// clientOptions turns off the metrics that a client sends twice a minute, which makes days of fake time slow.
func (b *Broker) clientOptions() []kgo.Opt {
	return []kgo.Opt{kgo.Dialer(b.network.DialContext), kgo.DisableClientMetrics()}
}

func (b *Broker) createTopic(name string) {
	b.t.Helper()
	b.must(admin.CreateTopic(b.t.Context(), b.client, name, partitions, nil))
}

func (b *Broker) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal("shareqtest:", err)
	}
}
