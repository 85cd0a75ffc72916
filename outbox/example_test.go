package outbox_test

import (
	"context"
	"database/sql"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/outbox"
)

// A user and their welcome mail are committed together, and a relay takes the job to Kafka.
// It needs a PostgreSQL that has the table users and [outbox.Dialect.Schema], and a broker.
func Example() {
	ctx, welcome := context.Background(), shareq.NewTask[string]("email.welcome")
	db := must(sql.Open("pgx", os.Getenv("DATABASE_URL")))
	kafka := must(kgo.NewClient(kgo.SeedBrokers("localhost:9092")))
	queue := must(shareq.NewQueue(kafka, "mail"))

	tx := must(db.BeginTx(ctx, nil))
	must(tx.ExecContext(ctx, "INSERT INTO users (name) VALUES ($1)", "ada"))
	must(outbox.PostgreSQL.Add(ctx, tx, queue, welcome.Spec("ada")))
	if err := tx.Commit(); err != nil {
		log.Fatal(err)
	}

	if err := outbox.Relay(ctx, outbox.RelayConfig{Dialect: outbox.PostgreSQL, DB: db, Client: kafka}); err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
