package main

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/outbox"
)

// outboxTable is a new outbox for one topic, in River's database.
type outboxTable struct {
	*bench
	client    *kgo.Client
	queue     *shareq.Queue
	relay     errgroup.Group
	stopRelay func()
}

func (b *bench) openOutbox(ctx context.Context, topic string) (o *outboxTable, err error) {
	o = &outboxTable{bench: b, stopRelay: func() {}}
	if _, err := b.pool.Exec(ctx, outbox.PostgreSQL.Schema()); err != nil {
		return nil, err
	}
	if o.client, err = kgo.NewClient(kgo.SeedBrokers(strings.Split(b.brokers, ",")...)); err != nil {
		return nil, err
	}
	o.queue, err = shareq.NewQueue(o.client, topic)
	return o, err
}

func (o *outboxTable) add(ctx context.Context, jobs []job.Args) error {
	task, specs := shareq.NewTask[job.Args](job.Kind), make([]shareq.Spec, len(jobs))
	for i := range jobs {
		specs[i] = task.Spec(jobs[i])
	}
	return pgx.BeginFunc(ctx, o.pool, func(tx pgx.Tx) error {
		_, err := outbox.PostgreSQL.Add(ctx, outbox.Pgx(tx), o.queue, specs...)
		return err
	})
}

func (o *outboxTable) startRelay(ctx context.Context) {
	ctx, o.stopRelay = context.WithCancel(ctx)
	o.relay.Go(func() error {
		db := stdlib.OpenDBFromPool(o.pool)
		defer db.Close()
		return outbox.Relay(ctx, outbox.RelayConfig{Dialect: outbox.PostgreSQL, DB: db, Client: o.client})
	})
}

// close drops the table, or its vacuuming would fall into another system's run.
func (o *outboxTable) close() error {
	o.stopRelay()
	err := o.relay.Wait()
	o.client.Close()
	_, dropErr := o.pool.Exec(context.Background(), "DROP TABLE shareq_outbox")
	return errors.Join(err, dropErr)
}

// drainOutbox times shareq's jobs from the table to their end, as River's are.
func drainOutbox(ctx context.Context, t trial) (_ figures, err error) {
	if !t.system.isShareq() {
		return drain(ctx, t)
	}
	q, err := t.shareqQueue(ctx, t.backlog.partitions, terms{})
	if err != nil {
		return nil, err
	}
	defer q.close()
	o, err := t.openOutbox(ctx, q.topic)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, o.close()) }()
	if err := errors.Join(t.backlog.fill(ctx, queue{many: o.add}), q.one(ctx, job.New(0, 0))); err != nil {
		return nil, err
	}
	return t.work(ctx, q, func(s shift) (figures, error) {
		o.startRelay(ctx)
		return t.awaitAll(ctx, s, int64(1+t.backlog.jobs))
	})
}
