package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/outbox"
	"github.com/shareq-go/shareq/worker"
)

// A user and their welcome mail are committed together, and a relay takes the job to Kafka.
// DATABASE_URL names a PostgreSQL database that has the table users and [outbox.Dialect.Schema].
func Example() {
	broker := kfake.MustCluster(kfake.SeedTopics(1, "mail")) // in place of your cluster
	defer broker.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	db := must(sql.Open("pgx", os.Getenv("DATABASE_URL")))
	defer db.Close()
	kafka := must(kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...)))
	defer kafka.Close()
	queue, welcome := must(shareq.NewQueue(kafka, "mail")), shareq.NewTask[string]("email.welcome")

	tx := must(db.BeginTx(ctx, nil))
	must(tx.ExecContext(ctx, "INSERT INTO users (name) VALUES ($1)", "ada"))
	must(outbox.PostgreSQL.Add(ctx, tx, queue, welcome.Spec("ada")))
	check(tx.Commit())

	var relay sync.WaitGroup
	defer relay.Wait()
	relay.Go(func() {
		check(outbox.Relay(ctx, outbox.RelayConfig{Dialect: outbox.PostgreSQL, DB: db, Client: kafka}))
	})

	mux := shareq.NewMux()
	welcome.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		fmt.Println("welcome,", job.Args)
		stop()
		return nil
	})
	cfg := worker.Config{Brokers: broker.ListenAddrs(), Queue: "mail", Logger: slog.New(slog.DiscardHandler)}
	check(must(worker.New(cfg, mux)).Run(ctx))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
