package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/kafkaopts"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wait/waitlog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// retryTimeout is for each of up to three addresses, since kgo waits ten seconds for one that is silent.
	retryTimeout = 8 * time.Second
	writeTimeout = 30 * time.Second
)

// Config names a queue. Give it the values that the queue's workers have.
type Config struct {
	Brokers      []string  // as host:port; a scheme such as SSL:// or SASL_SSL:// turns TLS on
	KafkaOptions []kgo.Opt // for TLS, SASL and hooks; as for a worker, those for producing and consuming are ignored

	Queue string
	Group string // defaults to Queue

	// DeadLetterTopic defaults to Queue.dlq, or to Group.Queue.dlq for another
	// group. It is an error if a topic that is named here does not exist.
	DeadLetterTopic string

	DisableTimers bool // the workers have no retry and timers topics
	StartAtLatest bool // Setup starts a new group after the jobs that are there
	Ordered       bool // Setup prepares the queue for workers that have it as ordered; all else finds that out
}

// Inspector reads and changes the state of one queue for one group. It is safe
// for concurrent use.
type Inspector struct {
	cfg        Config
	names      topology.Set
	connection []kgo.Opt
	client     *kgo.Client
	backlogs   admin.BacklogReader
	orders     *control.Writer
	followed   followed

	backlogIndexes map[string]*backlogIndex // by topic

	census     census
	censusTurn *semaphore.Weighted

	timers                     waitlog.Reader
	timerTurn, timerChangeTurn *semaphore.Weighted

	gates    waitlog.Reader
	gateTurn *semaphore.Weighted
}

// New returns an Inspector, without connecting yet.
func New(cfg Config) (*Inspector, error) {
	if len(cfg.Brokers) == 0 {
		return nil, errors.New("no brokers are given")
	}
	brokers, err := kafkaopts.ParseBrokers(cfg.Brokers...)
	if err != nil {
		return nil, fmt.Errorf("bad Brokers: %w", err)
	}
	in := &Inspector{cfg: cfg, names: topology.For(strings.TrimSpace(cfg.Queue), strings.TrimSpace(cfg.Group))}
	if err := wire.CheckTopicName(in.names.Queue); err != nil {
		return nil, fmt.Errorf("queue: %w", err)
	}
	in.cfg.DeadLetterTopic = strings.TrimSpace(cfg.DeadLetterTopic)
	in.names.DeadLetters = cmp.Or(in.cfg.DeadLetterTopic, in.names.DeadLetters)
	in.names.DisableTimers = cfg.DisableTimers
	in.names.StartAtLatest = cfg.StartAtLatest
	if cfg.Ordered && cfg.DisableTimers {
		return nil, errors.New("an ordered queue needs timers")
	}
	if slices.Contains([]string{in.names.Queue, in.names.Retry, in.names.Timers}, in.names.DeadLetters) {
		return nil, fmt.Errorf("the dead-letter topic cannot be %q, which holds live jobs", in.names.DeadLetters)
	}
	for _, topic := range in.names.Topics() {
		if err := wire.CheckTopicName(topic.Name); err != nil {
			return nil, err
		}
	}

	kafka, err := brokers.Adapt(append([]kgo.Opt{
		kgo.ClientID("shareq-inspect"), kgo.RetryTimeout(retryTimeout * time.Duration(min(len(brokers.Addresses), 3))),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.MaxDecompressBatchBytes(wire.MaxBatchBytes),
	}, cfg.KafkaOptions...)...)
	if err != nil {
		return nil, fmt.Errorf("KafkaOptions: %w", err)
	}
	in.connection = kafka.Shared
	in.client, err = kafka.NewMainClient(
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchMaxBytes(wire.MaxRecordBytes), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), // a partition may have a single worker
		kgo.AllowIdempotentProduceCancellation(), kgo.UnknownTopicRetries(20),
	)
	if err != nil {
		return nil, err
	}
	if in.orders, err = control.NewWriter(in.connection, in.names.Control); err != nil {
		in.client.Close()
		return nil, err
	}
	if in.followed.follower, err = tail.NewFollower(in.connection); err != nil {
		in.orders.Close()
		in.client.Close()
		return nil, err
	}
	in.followed.statuses, in.timerTurn = map[int32]*statusTail{}, semaphore.NewWeighted(1)
	in.timers = waitlog.Reader{Client: in.client, Topic: in.names.Timers, Holds: wait.Timers, Orders: &in.followed.view}
	in.gates = waitlog.Reader{Client: in.client, Topic: in.names.Gates, Holds: wait.Gates}
	in.gateTurn, in.censusTurn, in.timerChangeTurn = semaphore.NewWeighted(1), semaphore.NewWeighted(1), semaphore.NewWeighted(1)
	in.backlogIndexes = map[string]*backlogIndex{in.names.Queue: {turn: semaphore.NewWeighted(1)}, in.names.Retry: {turn: semaphore.NewWeighted(1)}}
	return in, nil
}

// Close releases the connections, and stops following the topics.
func (in *Inspector) Close() {
	in.followed.follower.Close()
	in.orders.Close()
	in.client.Close() // last, since users' hooks take it for the inspector's end
}

// DeadLetterTopic returns the configured topic's name, or the default one.
func (in *Inspector) DeadLetterTopic() string { return in.names.DeadLetters }

// namesAsRead returns the names, with whether the queue is or is to be ordered.
func (in *Inspector) namesAsRead(ctx context.Context) (names topology.Set, err error) {
	names = in.names
	if names.Ordered = in.cfg.Ordered; names.Ordered || names.DisableTimers {
		return names, nil
	}
	if names.Ordered, err = admin.IsOrdered(ctx, in.client, names); names.Ordered || err != nil {
		return names, err
	}
	// The group's offsets expire when no worker runs for a week, and the control topic then still tells.
	view, err := in.readOrdersIfAny(ctx)
	if admin.Denied(err) || (err == nil && !view.HasOrdered()) {
		return names, nil
	}
	if err != nil {
		return names, err
	}
	topicID, err := kafkalog.TopicID(ctx, in.client, wire.Position{Topic: names.Queue})
	names.Ordered = view.IsOrdered(topicID)
	return names, err
}

// readInTurn calls read for one caller at a time, and again after an error that passes.
func readInTurn(ctx context.Context, turn *semaphore.Weighted, read func() error) error {
	if err := turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turn.Release(1)
	return admin.RideOut(ctx, read)
}

// exists tells a missing topic from one that cannot be read.
func (in *Inspector) exists(ctx context.Context, topic string) (bool, error) {
	_, err := admin.CheckTopic(ctx, in.client, topic, kmsg.ACLOperationRead)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return false, nil
	}
	return err == nil, err
}
