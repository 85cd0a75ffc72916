package shareq_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
)

func TestNewQueueRefusesWhatCouldLoseAJob(t *testing.T) {
	for want, opts := range map[string][]kgo.Opt{
		"does not wait for all replicas": {kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()},
		"kgo.AllISRAcks()":               {kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()},
		"DefaultProduceTopicAlways":      {kgo.DefaultProduceTopic("other"), kgo.DefaultProduceTopicAlways()},
		"MaxDecompressBatchBytes":        {kgo.StreamingCompression()},
	} {
		client, err := kgo.NewClient(opts...)
		kafkatest.Must(t, err)
		_, err = shareq.NewQueue(client, "orders")
		checkError(t, err, want)
		client.Close()
	}
	bounded, err := kgo.NewClient(kgo.StreamingCompression(), kgo.MaxDecompressBatchBytes(64<<20))
	kafkatest.Must(t, err)
	defer bounded.Close()
	queueOn(t, bounded, "orders")
	_, err = shareq.NewQueue(nil, "orders")
	checkError(t, err, "client is nil")
	_, err = shareq.NewQueue(nil, "new orders")
	checkError(t, err, `"new orders" is not a topic name`)
}

func TestAMissingTopicNamesTheRemedy(t *testing.T) {
	topic := kafkatest.Name()
	queue := queueOn(t, kafkatest.Start(t).NewClient(kgo.UnknownTopicRetries(1)), topic)
	_, err := shipOrder.Enqueue(t.Context(), queue, order{})
	checkError(t, err, "shareq setup "+topic)
	if !errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, shareq.ErrEnqueueUnconfirmed) {
		t.Errorf("got %v", err)
	}
}

// freezer holds back what a broker says, as if it had stopped with its connections open.
type freezer struct {
	net.Conn
	frozen *sync.RWMutex
}

func (f freezer) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	f.frozen.RLock()
	defer f.frozen.RUnlock()
	return n, err
}

func TestEnqueueToAFrozenBrokerEndsAtItsDeadline(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var network kfake.VirtualNetwork
		fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.Ports(9092), kfake.ListenFn(network.Listen), kfake.SeedTopics(1, "orders"))
		kafkatest.Must(t, err)
		defer fake.Close()
		client, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...), kgo.Dialer(network.DialContext))
		kafkatest.Must(t, err)
		defer client.Close()
		queue := queueOn(t, client, "orders")
		_, err = shipOrder.Enqueue(t.Context(), queue, order{})
		kafkatest.Must(t, err)

		fake.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
			fake.KeepControl()
			return nil, nil, true // never answered
		})
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		start := time.Now()
		id, err := shipOrder.Enqueue(ctx, queue, order{})
		checkEqual(t, 2*time.Second, time.Since(start))
		if id == "" || !errors.Is(err, shareq.ErrEnqueueUnconfirmed) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %q, %v", id, err)
		}
	})
}

// freezableQueue returns a queue whose broker says nothing while frozen is locked.
func freezableQueue(t *testing.T, c *kafkatest.Cluster) (queue *shareq.Queue, client *kgo.Client, frozen *sync.RWMutex) {
	frozen = new(sync.RWMutex)
	client = c.NewClient(kgo.Dialer(func(ctx context.Context, network, host string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, host)
		return freezer{conn, frozen}, err
	}))
	return queueOn(t, client, c.Topic(1)), client, frozen
}

func enqueueInBackground(ctx context.Context, queue *shareq.Queue, id string) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := shipOrder.Enqueue(ctx, queue, order{}, shareq.ID(id))
		result <- err
	}()
	return result
}

// answerHolder keeps the answers to produce requests from a client until it is closed.
// Freezing every connection could stop the request too: kgo sends none to a broker
// while it opens another connection there.
type answerHolder chan struct{}

func (h answerHolder) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		<-h
	}
}

func TestAnUnconfirmedJobMayHaveArrived(t *testing.T) {
	c := kafkatest.Start(t)
	answers := make(answerHolder)
	defer close(answers)
	queue := queueOn(t, c.NewClient(kgo.WithHooks(answers)), c.Topic(1))
	ctx, cancel := context.WithCancel(t.Context())
	result := enqueueInBackground(ctx, queue, "unanswered")
	kafkatest.Eventually(t, "the job has arrived", func() bool { return len(c.Records(queue.Name())) == 1 })
	cancel()
	if err := kafkatest.Receive(t, "the enqueue to return", result); !errors.Is(err, shareq.ErrEnqueueUnconfirmed) {
		t.Errorf("got %v", err)
	}
}

func TestOneCallersCancellationDoesNotFailAnother(t *testing.T) {
	c := kafkatest.Start(t)
	queue, client, frozen := freezableQueue(t, c)
	buffered := func(n int64) {
		kafkatest.Eventually(t, "the job is buffered", func() bool { return client.BufferedProduceRecords() == n })
	}
	frozen.Lock()
	ctx, cancel := context.WithCancel(t.Context())
	impatient := enqueueInBackground(ctx, queue, "impatient")
	buffered(1)
	patient := enqueueInBackground(t.Context(), queue, "patient")
	buffered(2)
	cancel()
	if err := kafkatest.Receive(t, "the cancelled enqueue", impatient); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	frozen.Unlock()
	kafkatest.Must(t, kafkatest.Receive(t, "the other enqueue", patient))
	copies := map[string]int{}
	for _, record := range c.Records(queue.Name()) {
		copies[string(record.Key)]++
	}
	checkEqual(t, 1, copies["patient"])
}

func TestEnqueueWithAClosedClientFails(t *testing.T) {
	c := kafkatest.Start(t)
	client := c.NewClient()
	queue := queueOn(t, client, c.Topic(1))
	client.Close()
	if err := kafkatest.Receive(t, "the enqueue to return", enqueueInBackground(t.Context(), queue, "a")); !errors.Is(err, kgo.ErrClientClosed) {
		t.Errorf("got %v", err)
	}
}
