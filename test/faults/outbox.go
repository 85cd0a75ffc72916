package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/outbox"
	"github.com/shareq-go/shareq/test/workload"
	"github.com/shareq-go/shareq/worker"
)

// database is PostgreSQL, run by scripts/databases. No fault strikes it, but each strikes the relays.
type database struct {
	*sql.DB // nil until a trial needs it
	port    int
}

func (d *database) source() string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/postgres?sslmode=disable", d.port)
}

func (d *database) script(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "scripts/databases", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "DATABASE_PORT="+strconv.Itoa(d.port)), os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("scripts/databases %s: %w", args[0], err)
	}
	return nil
}

// reset starts the server if need be.
func (d *database) reset(ctx context.Context) (err error) {
	if d.DB == nil {
		if d.DB, err = sql.Open("pgx", d.source()); err == nil {
			err = d.script(ctx, "up", "postgresql")
		}
	}
	if err == nil {
		_, err = d.ExecContext(ctx, "DROP TABLE IF EXISTS shareq_outbox, shareq_once, effects;"+outbox.PostgreSQL.Schema()+outbox.PostgreSQL.OnceSchema()+effectsSchema)
	}
	return err
}

func (d *database) down() error {
	if d.DB == nil {
		return nil
	}
	return errors.Join(d.Close(), d.script(context.Background(), "down"))
}

func (d *database) checkOutboxEmpty(ctx context.Context) error {
	var rows int
	err := d.QueryRowContext(ctx, "SELECT count(*) FROM shareq_outbox").Scan(&rows)
	if err == nil && rows > 0 {
		return fmt.Errorf("%d jobs are in the outbox", rows)
	}
	return err
}

// transact adds jobs of one family to the outbox, and enters them in the ledger if that commits.
func (l *load) transact(ctx context.Context, plans []workload.Plan) error {
	var specs []shareq.Spec
	var entries []workload.Event
	for _, p := range plans {
		e, opts := l.describe(p)
		specs, entries = append(specs, l.tasks.For(p).Spec(p, opts...)), append(entries, e)
	}
	tx, err := l.database.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if _, err := outbox.PostgreSQL.Add(ctx, tx, l.queue, specs...); err != nil || workload.FamilyOf(plans[0].Job) == workload.RolledBack {
		return errors.Join(err, tx.Rollback())
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	for _, e := range entries {
		l.ledger.record(e)
	}
	return nil
}

// relay runs beside a worker, in its process and through its proxies.
func (p *process) relay(ctx context.Context, cfg worker.Config, db *sql.DB) error {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(cfg.Brokers...)}, cfg.KafkaOptions...)...)
	if err != nil {
		return err
	}
	return outbox.Relay(ctx, outbox.RelayConfig{Dialect: outbox.PostgreSQL, DB: db, Client: client, Logger: cfg.Logger})
}
