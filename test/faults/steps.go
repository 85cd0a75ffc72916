package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/outbox"
	"github.com/shareq-go/shareq/step"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// stepsDraw gives a job its steps, or none.
type stepsDraw func(random *rand.Rand, job uint32) workload.Steps

// allSteps gives each job five steps, a signal and children.
func allSteps(*rand.Rand, uint32) workload.Steps {
	return workload.TwoSteps | workload.ThreeMoreSteps | workload.Waits | workload.IsSignalled | workload.Calls
}

// someSteps is for a load with every feature.
func someSteps(random *rand.Rand, job uint32) workload.Steps {
	of := workload.FamilyOf(job)
	if !workload.MayHaveSteps(job) || (!workload.IsUnique(job) && random.IntN(10) > 0) {
		return 0
	}
	return workload.DrawSteps(random, of != workload.Batched && of < workload.Committed && !workload.IsUnique(job))
}

// signal is for a job that Kafka has confirmed.
func (l *load) signal(ctx context.Context, job uint32) {
	record, _, err := workload.Go.To(strconv.Itoa(int(job)), job).Record(ctx, l.queue)
	if err != nil {
		log.Panic(err)
	}
	l.pending.Add(1)
	l.client.Produce(ctx, record, func(_ *kgo.Record, err error) {
		defer l.pending.Done()
		if err == nil {
			l.ledger.record(workload.Event{Type: workload.Signalled, Job: job})
		}
	})
}

const effectsSchema = "CREATE TABLE effects (job bigint NOT NULL, source text NOT NULL);"

// effectIn returns the effect of a job's first step: a row, which is to be there exactly once.
func effectIn(db *sql.DB) func(context.Context, shareq.Job[workload.Plan]) error {
	return func(ctx context.Context, job shareq.Job[workload.Plan]) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		first, err := outbox.PostgreSQL.Once(ctx, tx, step.Key(ctx))
		if err == nil && first {
			_, err = tx.ExecContext(ctx, "INSERT INTO effects VALUES ($1, $2)", job.Args.Job, job.Source.String())
		}
		if err != nil {
			return errors.Join(err, tx.Rollback())
		}
		return tx.Commit()
	}
}

func (d *database) checkEffects(ctx context.Context, found checker.Findings) error {
	rows, err := d.QueryContext(ctx, "SELECT job, count(*) FROM effects GROUP BY job, source")
	if err != nil {
		return err
	}
	defer rows.Close()
	effects := map[uint32]int{}
	for rows.Next() {
		var job uint32
		var count int
		if err := rows.Scan(&job, &count); err != nil {
			return err
		}
		effects[job] = max(effects[job], count)
	}
	found.CheckEffects(effects)
	log.Printf("%d jobs with steps have their effect in the database", len(effects))
	return rows.Err()
}
