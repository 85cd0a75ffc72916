package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/hibiken/asynq"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/bench/internal/asynqconfig"
	"github.com/shareq-go/shareq/bench/internal/dbosconfig"
	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/keys"
	"github.com/shareq-go/shareq/bench/internal/riverconfig"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	bulkJobs    = 5000 // in one call that enqueues many
	bulkCallers = 4
)

// queue is a new, empty queue with its system's producer.
type queue struct {
	address, topic string
	moreTopics     []string // that share a backlog with the first
	one            func(context.Context, job.Args) error
	many           func(context.Context, []job.Args) error
	close          func()
	shareq         *shareq.Queue // nil for another system
}

// terms is what a producer asks for each of its jobs.
type terms struct {
	sealed  bool
	tenants bool      // shareq's jobs are of a thousand
	unique  bool      // shareq's producer need not know: its worker does
	due     time.Time // zero for at once
}

func (b *bench) newQueue(ctx context.Context, e entrant, partitions int, terms terms) (queue, error) {
	switch e.system {
	case riverSystem:
		return b.riverQueue(ctx, terms)
	case asynqSystem:
		return b.asynqQueue(ctx, terms)
	case dbosSystem:
		return b.dbosQueue(ctx)
	case bareSystem:
		return b.bareQueue(ctx, partitions, e.keyed)
	default:
		return b.shareqQueue(ctx, partitions, terms)
	}
}

// newBacklogQueue is newQueue with the batch size of a backlog.
func (b *bench) newBacklogQueue(ctx context.Context, s system, partitions int, terms terms) (queue, error) {
	if !s.onKafka() {
		return b.newQueue(ctx, entrant{system: s}, partitions, terms)
	}
	return b.shareqQueue(ctx, partitions, terms, kgo.ProducerBatchMaxBytes(int32(b.batchBytes)))
}

// newName returns a name for a topic or group that no other run has.
func (b *bench) newName() string {
	b.names++
	return fmt.Sprint(b.prefix, b.names)
}

func (b *bench) newTopic(ctx context.Context, partitions int, opts ...kgo.Opt) (*kgo.Client, string, error) {
	topic := b.newName()
	if err := admin.CreateTopic(ctx, b.kafka, topic, partitions, nil); err != nil {
		return nil, "", err
	}
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(strings.Split(b.brokers, ",")...))...)
	return client, topic, err
}

// deleteTopics removes this run's topics, those that shareq's workers made included.
func (b *bench) deleteTopics(ctx context.Context) error {
	adm := kadm.NewClient(b.kafka)
	topics, err := adm.ListTopics(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(topics, func(name string, _ kadm.TopicDetail) bool { return !strings.HasPrefix(name, b.prefix) })
	deleted, err := adm.DeleteTopics(ctx, topics.Names()...)
	return errors.Join(err, deleted.Error())
}

func (b *bench) shareqQueue(ctx context.Context, partitions int, terms terms, opts ...kgo.Opt) (queue, error) {
	client, topic, err := b.newTopic(ctx, partitions, opts...)
	if err != nil {
		return queue{}, err
	}
	var queueOptions []shareq.QueueOption
	if terms.sealed {
		queueOptions = append(queueOptions, shareq.WithSeal(keys.Fixed{}))
	}
	q, err := shareq.NewQueue(client, topic, queueOptions...)
	task := shareq.NewTask[job.Args](job.Kind)
	var options []shareq.EnqueueOption
	if !terms.due.IsZero() {
		options = append(options, shareq.At(terms.due))
	}
	return queue{
		address: b.brokers, topic: topic, close: client.Close, shareq: q,
		one: func(ctx context.Context, args job.Args) error {
			_, err := task.Enqueue(ctx, q, args, options...)
			return err
		},
		many: func(ctx context.Context, jobs []job.Args) error {
			if terms.tenants {
				return sendForTenants(ctx, q, task, jobs)
			}
			_, err := task.EnqueueMany(ctx, q, jobs, options...)
			return err
		},
	}, err
}

func sendForTenants(ctx context.Context, q *shareq.Queue, task shareq.Task[job.Args], jobs []job.Args) error {
	specs := make([]shareq.Spec, len(jobs))
	for i, args := range jobs {
		specs[i] = task.Spec(args, shareq.Tenant(strconv.Itoa(args.Seq%1000)))
	}
	_, err := q.Send(ctx, specs...)
	return err
}

// bareQueue sends the JSON alone or, if keyed, with a random id and a kind.
func (b *bench) bareQueue(ctx context.Context, partitions int, keyed bool) (queue, error) {
	client, topic, err := b.newTopic(ctx, partitions)
	if err != nil {
		return queue{}, err
	}
	kind := []byte(job.Kind)
	many := func(ctx context.Context, jobs []job.Args) error {
		records := make([]*kgo.Record, len(jobs))
		for i := range jobs {
			value, err := json.Marshal(&jobs[i])
			if err != nil {
				return err
			}
			records[i] = &kgo.Record{Topic: topic, Value: value}
			if keyed {
				id := []byte(rand.Text())
				records[i].Key, records[i].Headers = id, []kgo.RecordHeader{{Key: wire.HeaderKind, Value: kind}, {Key: wire.HeaderID, Value: id}}
			}
		}
		return client.ProduceSync(ctx, records...).FirstErr()
	}
	one := func(ctx context.Context, args job.Args) error { return many(ctx, []job.Args{args}) }
	return queue{address: b.brokers, topic: topic, one: one, many: many, close: client.Close}, nil
}

func (b *bench) riverQueue(ctx context.Context, terms terms) (queue, error) {
	// Emptied afterwards too, or its vacuuming would fall into another system's run.
	empty := func() error {
		_, err := b.pool.Exec(ctx, "TRUNCATE river_job, river_leader CASCADE")
		return err
	}
	client, err := river.NewClient(riverpgxv5.New(b.pool), riverconfig.Client())
	options := &river.InsertOpts{ScheduledAt: terms.due, UniqueOpts: river.UniqueOpts{ByArgs: terms.unique}}
	return queue{
		address: b.postgres, close: func() { _ = empty() },
		one: func(ctx context.Context, args job.Args) error {
			_, err := client.Insert(ctx, args, options)
			return err
		},
		many: func(ctx context.Context, jobs []job.Args) error {
			params := make([]river.InsertManyParams, len(jobs))
			for i := range jobs {
				params[i] = river.InsertManyParams{Args: jobs[i], InsertOpts: options}
			}
			if terms.unique { // the fast way fails them all for one duplicate
				_, err := client.InsertMany(ctx, params)
				return err
			}
			_, err := client.InsertManyFast(ctx, params)
			return err
		},
	}, errors.Join(err, empty())
}

func (b *bench) asynqQueue(ctx context.Context, terms terms) (queue, error) {
	address := b.redis.Options().Addr
	client := asynq.NewClient(asynqconfig.Redis(address))
	var options []asynq.Option
	if !terms.due.IsZero() {
		options = append(options, asynq.ProcessAt(terms.due))
	}
	if terms.unique {
		options = append(options, asynq.Unique(time.Hour))
	}
	one := func(ctx context.Context, args job.Args) error {
		payload, err := json.Marshal(args)
		if err != nil {
			return err
		}
		_, err = client.EnqueueContext(ctx, asynq.NewTask(job.Kind, payload), options...)
		return err
	}
	many := func(ctx context.Context, jobs []job.Args) error { // Asynq has no such call
		var callers errgroup.Group
		for part := range slices.Chunk(jobs, bulkJobs*bulkCallers/slots) {
			callers.Go(func() (err error) {
				for i := 0; i < len(part) && err == nil; i++ {
					err = one(ctx, part[i])
				}
				return err
			})
		}
		return callers.Wait()
	}
	return queue{address: address, one: one, many: many, close: func() { _ = client.Close() }}, b.redis.FlushAll(ctx).Err()
}

func (b *bench) dbosQueue(ctx context.Context) (queue, error) {
	client, err := dbosconfig.Open(ctx, b.postgres)
	if err != nil {
		return queue{}, err
	}
	many := func(_ context.Context, jobs []job.Args) (err error) {
		for i := 0; i < len(jobs) && err == nil; i++ {
			_, err = dbos.Enqueue[int](client, dbosconfig.Queue, job.Kind, jobs[i], dbos.WithEnqueueApplicationVersion(dbosconfig.Version))
		}
		return err
	}
	return queue{address: b.postgres, many: many, close: func() {
		_ = dbos.Shutdown(client, time.Second)
		_, _ = b.pool.Exec(ctx, "DROP SCHEMA dbos CASCADE") // or its vacuuming would fall into another system's run
	}}, nil
}
