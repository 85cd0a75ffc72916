// Command csvimport imports a CSV file of contacts into PostgreSQL, with a job for each row.
// It prints the progress and a report. Ctrl-C cancels the rows that are left.
//
//	shareq setup imports
//	SHAREQ_BROKERS=localhost:9092 SHAREQ_QUEUE=imports DATABASE_URL=postgres://... go run ./examples/csvimport contacts.csv
//
// The file's first line names a column "email". One process has the parts that a service would
// have in each replica: a worker, a relay, and a request that starts an import.
package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/outbox"
	"github.com/shareq-go/shareq/worker"
)

const schema = `
CREATE TABLE IF NOT EXISTS imports (id text PRIMARY KEY, file bytea NOT NULL, report text);
CREATE TABLE IF NOT EXISTS contacts (email text PRIMARY KEY);
`

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: csvimport FILE")
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(interrupted, stop) // a second Ctrl-C ends the process
	file, readErr := os.ReadFile(os.Args[1])
	cfg, cfgErr := worker.ConfigFromEnv()
	db, dbErr := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err := errors.Join(readErr, cfgErr, dbErr); err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), cfg, db, file, interrupted.Done(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cfg worker.Config, db *sql.DB, file []byte, cancelled <-chan struct{}, out io.Writer) error {
	if err := migrate(ctx, db); err != nil {
		return err
	}
	kafka, err := kgo.NewClient(append(cfg.KafkaOptions, kgo.SeedBrokers(cfg.Brokers...))...)
	if err != nil {
		return err
	}
	defer kafka.Close()
	im := importer{db: db}
	if im.queue, err = shareq.NewQueue(kafka, cfg.Queue); err != nil {
		return err
	}
	if im.inspector, err = inspect.New(inspect.Config{Brokers: cfg.Brokers, KafkaOptions: cfg.KafkaOptions, Queue: cfg.Queue, Group: cfg.Group}); err != nil {
		return err
	}
	defer im.inspector.Close()
	w, err := worker.New(cfg, im.mux())
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return w.Run(ctx) })
	parts.Go(func() error {
		return outbox.Relay(ctx, outbox.RelayConfig{Dialect: outbox.PostgreSQL, DB: db, Client: kafka})
	})
	parts.Go(func() error {
		defer stop()
		id := "import-" + rand.Text()
		if err := im.start(ctx, id, file); err != nil {
			return err
		}
		return im.follow(ctx, id, cancelled, out)
	})
	return parts.Wait()
}

// migrate stands in for a service's migrations.
func migrate(ctx context.Context, db *sql.DB) error {
	var hasOutbox bool
	err := db.QueryRowContext(ctx, "SELECT to_regclass('shareq_outbox') IS NOT NULL").Scan(&hasOutbox)
	if err == nil && !hasOutbox {
		_, err = db.ExecContext(ctx, outbox.PostgreSQL.Schema())
	}
	if err == nil {
		_, err = db.ExecContext(ctx, schema)
	}
	return err
}

// follow prints an import's progress until it has a report.
func (im importer) follow(ctx context.Context, id string, cancelled <-chan struct{}, out io.Writer) error {
	for tick := time.Tick(250 * time.Millisecond); ; <-tick {
		var report sql.NullString
		if err := im.db.QueryRowContext(ctx, "SELECT report FROM imports WHERE id = $1", id).Scan(&report); err != nil {
			return err
		}
		if report.Valid {
			_, err := fmt.Fprintln(out, report.String)
			return err
		}
		batch, err := im.inspector.Batch(ctx, id)
		if err == nil {
			fmt.Fprintf(out, "%d rows have ended\n", batch.Ended())
		} else if !errors.Is(err, inspect.ErrUnknownBatch) {
			log.Print(err) // the import goes on
		}
		select {
		case <-cancelled: // again and again, since it covers only the rows that have been enqueued
			if err := im.inspector.Cancel(ctx, inspect.Match{Batch: id}); err != nil {
				log.Print(err)
			}
		default:
		}
	}
}
