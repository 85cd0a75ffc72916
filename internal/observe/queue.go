// Package observe is the connection of one who looks at a queue from outside its workers: the client, the
// groups' progress, the orders, and the indexes of the waits. Packages jobview, letters and inspect build on it.
//
// All of it is safe for concurrent use. Its only goroutines are those of its follower.
package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/kafkaopts"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
)

const (
	// retryTimeout is for each of up to three addresses, since kgo waits ten seconds for one that is silent.
	retryTimeout = 8 * time.Second

	// WriteTimeout bounds each write of a change.
	WriteTimeout = 30 * time.Second
)

// Config has the fields of an inspect.Config, which converts to it.
type Config struct {
	Brokers                               []string
	KafkaOptions                          []kgo.Opt
	Queue, Group, DeadLetterTopic         string
	DisableTimers, StartAtLatest, Ordered bool
	Seal                                  seal.Keys
	StatusesOnly                          bool
}

// Queue is one queue as one group works it. Its fields do not change.
type Queue struct {
	Config     Config
	Names      topology.Set
	Connection []kgo.Opt // for a further client
	Client     *kgo.Client
	Follower   *tail.Follower
	Orders     *Orders
	Waits      *Waits
	Keys       *sealing.Keyring

	backlogs admin.BacklogReader
}

// Open returns a queue that must be closed. It does not connect yet.
func Open(cfg Config) (*Queue, error) {
	if len(cfg.Brokers) == 0 {
		return nil, errors.New("no brokers are given")
	}
	brokers, err := kafkaopts.ParseBrokers(cfg.Brokers...)
	if err != nil {
		return nil, fmt.Errorf("bad Brokers: %w", err)
	}
	q := &Queue{Config: cfg, Names: topology.For(strings.TrimSpace(cfg.Queue), strings.TrimSpace(cfg.Group))}
	if err := wire.CheckTopicName(q.Names.Queue); err != nil {
		return nil, fmt.Errorf("queue: %w", err)
	}
	q.Config.DeadLetterTopic = strings.TrimSpace(cfg.DeadLetterTopic)
	q.Names.DeadLetters = cmp.Or(q.Config.DeadLetterTopic, q.Names.DeadLetters)
	q.Keys = sealing.NewKeyring(cfg.Seal)
	q.Names.DisableTimers = cfg.DisableTimers
	q.Names.StartAtLatest = cfg.StartAtLatest
	if cfg.Ordered && cfg.DisableTimers {
		return nil, errors.New("an ordered queue needs timers")
	}
	if cfg.StatusesOnly && cfg.DisableTimers {
		return nil, errors.New("workers without timers write no statuses")
	}
	if slices.Contains([]string{q.Names.Queue, q.Names.Retry, q.Names.Timers}, q.Names.DeadLetters) {
		return nil, fmt.Errorf("the dead-letter topic cannot be %q, which holds live jobs", q.Names.DeadLetters)
	}
	for _, topic := range q.Names.Topics() {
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
	q.Connection = kafka.Shared
	q.Client, err = kafka.NewMainClient(
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchMaxBytes(wire.MaxRecordBytes), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), // a partition may have a single worker
		kgo.AllowIdempotentProduceCancellation(), kgo.UnknownTopicRetries(20),
	)
	if err != nil {
		return nil, err
	}
	q.Orders, q.Waits = &Orders{queue: q}, newWaits(q)
	q.Waits.timers.Orders = &q.Orders.view
	if q.Orders.writer, err = control.NewWriter(q.Connection, q.Names.Control); err != nil {
		q.Client.Close()
		return nil, err
	}
	if q.Follower, err = tail.NewFollower(q.Connection); err != nil {
		q.Orders.writer.Close()
		q.Client.Close()
		return nil, err
	}
	return q, nil
}

// Close releases the connections, and stops following the topics.
func (q *Queue) Close() {
	q.Follower.Close()
	q.Waits.close()
	q.Orders.writer.Close()
	q.Client.Close() // last, since users' hooks take it for the inspector's end
}

// Exists tells a missing topic from one that cannot be read.
func (q *Queue) Exists(ctx context.Context, topic string) (bool, error) {
	_, err := admin.CheckTopic(ctx, q.Client, topic, kmsg.ACLOperationRead)
	if admin.Missing(err) {
		return false, nil
	}
	return err == nil, err
}

// CheckTopic waits a moment for a topic that the user named, which may be new. The others are often missing for good.
func (q *Queue) CheckTopic(ctx context.Context, topic string, needed ...kmsg.ACLOperation) (partitions int, err error) {
	if topic == q.Names.Queue || topic == q.Config.DeadLetterTopic {
		return admin.RequireTopic(ctx, q.Client, topic, needed...)
	}
	return admin.CheckTopic(ctx, q.Client, topic, needed...)
}

// ParseJob reads a record of the queue's topic or the retry topic, whose id may be "". Bad
// headers are a worker's business, and leave the rest readable.
func (q *Queue) ParseJob(record *kgo.Record, topicID string) (job wire.Copy) {
	if record.Topic == q.Names.Retry {
		job, _ = wire.ParseCopyIn(record, topicID)
	} else {
		job.Job, _ = wire.Kinds(nil).ParseJob(record, topicID)
		job.Birth = wire.BirthAt(record, topicID)
	}
	return job
}

// Requeue writes a job to the retry topic.
func (q *Queue) Requeue(ctx context.Context, job wire.Copy) error {
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	if err := produce.NewSender(q.Client).Send(ctx, job.Record(q.Names.Retry)).FirstErr(); err != nil {
		return fmt.Errorf("write to topic %q: %w", q.Names.Retry, err)
	}
	return nil
}
