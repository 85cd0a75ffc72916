package main

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/bench/internal/job"
)

// backlog describes the jobs that wait when workers start.
type backlog struct {
	jobs, partitions int
	usual, slow      time.Duration // how long a job takes, and how long every hundredth
	part             int           // tells apart the topics that share a backlog
	sealed           bool
}

func (l backlog) slice(from, to int) []job.Args {
	jobs := make([]job.Args, 0, to-from)
	for seq := from; seq < to; seq++ {
		takes := l.usual
		if seq%100 == 99 {
			takes = l.slow
		}
		jobs = append(jobs, job.New(seq, takes))
	}
	return jobs
}

func (l backlog) fill(ctx context.Context, q queue) error {
	var taken atomic.Int64
	var callers errgroup.Group
	for range bulkCallers {
		callers.Go(func() error {
			for {
				from := int(taken.Add(bulkJobs)) - bulkJobs
				if from >= l.jobs {
					return nil
				}
				if err := q.many(ctx, l.slice(from, min(from+bulkJobs, l.jobs))); err != nil {
					return err
				}
			}
		})
	}
	return callers.Wait()
}

// filledQueue returns a queue that holds a backlog. On Kafka each backlog is written
// once and read by a new group in every run, so all consumers get the same batches.
func (b *bench) filledQueue(ctx context.Context, e entrant, l backlog) (queue, error) {
	if !e.system.onKafka() {
		q, err := b.newBacklogQueue(ctx, e.system, l.partitions, terms{})
		if err == nil {
			err = l.fill(ctx, q)
		}
		if err == nil {
			err = b.settle(ctx, e.system)
		}
		return q, err
	}
	l.sealed = e.sealed
	topics := make([]string, max(e.queues, 1))
	l.jobs = (l.jobs + len(topics) - 1) / len(topics)
	for l.part = range topics {
		if err := b.fillTopic(ctx, l); err != nil {
			return queue{}, err
		}
		topics[l.part] = b.backlogs[l]
	}
	return queue{address: b.brokers, topic: topics[0], moreTopics: topics[1:], close: func() {}}, nil
}

func (b *bench) fillTopic(ctx context.Context, l backlog) error {
	if b.backlogs[l] != "" {
		return nil
	}
	q, err := b.newBacklogQueue(ctx, shareqSystem, l.partitions, terms{sealed: l.sealed})
	if err != nil {
		return err
	}
	defer q.close()
	if err := l.fill(ctx, q); err != nil {
		return err
	}
	b.backlogs[l] = q.topic
	return nil
}

// settle does for a new backlog in PostgreSQL what autovacuum soon would.
func (b *bench) settle(ctx context.Context, s system) (err error) {
	if table := map[system]string{riverSystem: "river_job", dbosSystem: "dbos.workflow_status"}[s]; table != "" {
		_, err = b.pool.Exec(ctx, "VACUUM ANALYZE "+table)
	}
	return err
}
