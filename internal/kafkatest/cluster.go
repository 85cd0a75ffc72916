// Package kafkatest gives the project's own tests a cluster: an embedded one, or
// the real one that SHAREQ_TEST_BROKERS names.
package kafkatest

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

const (
	// Lock is the lock duration of embedded clusters, and of groups given to Shorten.
	Lock = 4 * time.Second

	// Patience is how long a test waits for something that must happen.
	Patience = 90 * time.Second

	heartbeat = 200 * time.Millisecond
)

// Cluster is a running Kafka and a client of it.
type Cluster struct {
	Brokers []string
	Options []kgo.Opt // that a client needs to reach them
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	Client  *kgo.Client
	Admin   *kadm.Client
	Fake    *kfake.Cluster // nil on real Kafka

	t testing.TB
}

// Real reports whether the tests are to run on real Kafka.
func Real() bool { return os.Getenv("SHAREQ_TEST_BROKERS") != "" }

// Start returns the real cluster if one is named, or else a new embedded one.
func Start(t testing.TB) *Cluster {
	t.Helper()
	if !Real() {
		return StartFake(t)
	}
	return Connect(t, strings.Split(strings.ReplaceAll(os.Getenv("SHAREQ_TEST_BROKERS"), " ", ""), ","))
}

// Run calls a test with the real cluster if one is named, in parallel with other tests. Otherwise it calls it in fake
// time, with an embedded cluster whose network is in memory. The test can start no subtest, process or listener.
func Run(t *testing.T, test func(*testing.T, *Cluster)) {
	t.Helper()
	if Real() {
		t.Parallel()
		test(t, Start(t))
		return
	}
	InFakeTime(t, test)
}

// InFakeTime is [Run] for a test that needs fake time, and so has the embedded cluster in any run.
func InFakeTime(t *testing.T, test func(*testing.T, *Cluster), opts ...kfake.Opt) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		var network kfake.VirtualNetwork
		inMemory := []kfake.Opt{kfake.Ports(9001, 9002, 9003), kfake.ListenFn(network.Listen)}
		c := startFake(t, append(inMemory, opts...), kgo.Dialer(network.DialContext))
		c.Dial = network.DialContext
		test(t, c)
	})
}

// StartFake returns a new embedded cluster of three brokers, for a test that injects faults.
// It skips the test in a run on real Kafka, which would learn nothing from it.
func StartFake(t testing.TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	if Real() {
		t.Skip("it needs the embedded broker")
	}
	return startFake(t, opts)
}

// StartFakeToClose is [StartFake] for a test that closes the cluster and expects no answer afterwards.
// The system would give its usual ports to other tests' clusters.
func StartFakeToClose(t testing.TB) *Cluster {
	t.Helper()
	port := FreePorts(t, 3)
	return StartFake(t, kfake.Ports(port, port+1, port+2))
}

func startFake(t testing.TB, opts []kfake.Opt, clientOpts ...kgo.Opt) *Cluster {
	t.Helper()
	settings := kfake.BrokerConfigs(map[string]string{
		"group.share.record.lock.duration.ms": millis(Lock),
		"group.share.heartbeat.interval.ms":   millis(heartbeat),
		"share.record.lock.sweep.interval.ms": "100",
		"group.share.session.timeout.ms":      millis(Lock),
	})
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(3), settings}, opts...)...)
	Must(t, err)
	t.Cleanup(fake.Close)
	c := Connect(t, fake.ListenAddrs(), clientOpts...)
	c.Fake = fake
	return c
}

// Connect returns a cluster that is already running.
func Connect(t testing.TB, brokers []string, opts ...kgo.Opt) *Cluster {
	t.Helper()
	c := &Cluster{Brokers: brokers, Options: slices.Clip(opts), Dial: new(net.Dialer).DialContext, t: t}
	c.Client = c.NewClient()
	c.Admin = kadm.NewClient(c.Client)
	return c
}

// Connection returns the options with which a client reaches the cluster.
func (c *Cluster) Connection() []kgo.Opt {
	return slices.Concat(c.Options, []kgo.Opt{kgo.SeedBrokers(c.Brokers...)})
}

// NewClient returns another client, which is closed when the test ends.
func (c *Cluster) NewClient(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.MetadataMinAge(50 * time.Millisecond), kgo.UnknownTopicRetries(20), kgo.DisableClientMetrics(),
	}, c.Connection(), opts)...)
	Must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// Name returns a name that no other test uses.
func Name() string { return "t-" + strings.ToLower(rand.Text()[:12]) }

// Topic creates a topic with a new name. Settings are written as name=value.
func (c *Cluster) Topic(partitions int32, settings ...string) string {
	c.t.Helper()
	name := Name()
	c.CreateTopic(name, partitions, settings...)
	return name
}

// CreateTopic creates a topic and waits until each partition answers.
func (c *Cluster) CreateTopic(name string, partitions int32, settings ...string) {
	c.t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := c.Admin.CreateTopic(c.t.Context(), partitions, -1, configs, name)
	Must(c.t, err)
	Eventually(c.t, "topic "+name+" has leaders", func() bool {
		spans, err := kafkalog.Spans(c.t.Context(), c.Client, name)
		return err == nil && len(spans) == int(partitions)
	})
}

// DeleteTopic deletes a topic and waits until it is gone, or has been recreated.
func (c *Cluster) DeleteTopic(name string) {
	c.t.Helper()
	id := c.topicID(name)
	_, err := c.Admin.DeleteTopic(c.t.Context(), name)
	Must(c.t, err)
	Eventually(c.t, "topic "+name+" is gone", func() bool { return c.topicID(name) != id })
}

// topicID returns zero for a topic that does not exist.
func (c *Cluster) topicID(name string) [16]byte {
	c.t.Helper()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	resp, err := req.RequestWith(c.t.Context(), c.Client)
	Must(c.t, err)
	return resp.Topics[0].TopicID
}

// SetGroup changes a group's settings, written as name=value.
func (c *Cluster) SetGroup(group string, settings ...string) {
	c.t.Helper()
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = append(req.Resources, resource)
	resp, err := req.RequestWith(c.t.Context(), c.Client)
	Must(c.t, err)
	Must(c.t, kerr.ErrorForCode(resp.Resources[0].ErrorCode))
}

// Shorten gives share groups the short lock and heartbeat of an embedded cluster.
func (c *Cluster) Shorten(groups ...string) {
	c.t.Helper()
	for _, group := range groups {
		c.SetGroup(group, "share.record.lock.duration.ms="+millis(Lock), "share.heartbeat.interval.ms="+millis(heartbeat))
	}
}

// Produce writes records and waits for them.
func (c *Cluster) Produce(records ...*kgo.Record) {
	c.t.Helper()
	Must(c.t, c.Client.ProduceSync(c.t.Context(), records...).FirstErr())
}

// Records returns all that a topic holds.
func (c *Cluster) Records(topic string) []*kgo.Record {
	c.t.Helper()
	var records []*kgo.Record
	for record, err := range kafkalog.Topic(context.WithoutCancel(c.t.Context()), c.Client, topic) {
		Must(c.t, err)
		records = append(records, record)
	}
	return records
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
