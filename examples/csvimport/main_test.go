package main

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/sqltest"
	"github.com/shareq-go/shareq/outbox"
	"github.com/shareq-go/shareq/worker"
)

func newConfig(t *testing.T) worker.Config {
	kafka := kafkatest.Start(t)
	queue := kafka.Topic(2)
	kafka.Shorten(queue, queue+".retry")
	return worker.Config{Brokers: kafka.Brokers, Queue: queue, Logger: slog.New(slog.DiscardHandler)}
}

func TestAnImportEndsInAReport(t *testing.T) {
	t.Parallel()
	db, cfg := sqltest.Open(t, outbox.PostgreSQL), newConfig(t)
	var out strings.Builder
	if err := run(t.Context(), cfg, db.DB, []byte("name;email\n"), nil, &out); err == nil || !strings.Contains(err.Error(), "commas") {
		t.Errorf("a file with semicolons gives %v", err)
	}
	file := "\ufeffname, EMail \r\n\r\nAda, ada@example.com \r\n \r\nGrace,\"Grace@example.com\"\rNobody,none\nShort"
	kafkatest.Must(t, run(t.Context(), cfg, db.DB, []byte(file), nil, &out))
	var contacts string
	kafkatest.Must(t, db.QueryRowContext(t.Context(), "SELECT string_agg(email, ' ' ORDER BY email) FROM contacts").Scan(&contacts))
	if !strings.HasSuffix(out.String(), "2 imported, 2 failed, 0 cancelled\n") || contacts != "ada@example.com grace@example.com" {
		t.Errorf("the contacts are %q, after:\n%s", contacts, &out)
	}
}

// onProgress is an output that is told of each line.
type onProgress func(line string)

func (f onProgress) Write(line []byte) (int, error) {
	f(string(line))
	return len(line), nil
}

func TestACancelledImportStillHasItsReport(t *testing.T) {
	t.Parallel()
	db, cfg := sqltest.Open(t, outbox.PostgreSQL), newConfig(t)
	kafkatest.Must(t, migrate(t.Context(), db.DB))
	tx, err := db.BeginTx(t.Context(), nil)
	kafkatest.Must(t, err)
	_, err = tx.ExecContext(t.Context(), "INSERT INTO contacts VALUES ('stuck@example.com')") // its rows wait for this
	kafkatest.Must(t, err)

	cancelled, last := make(chan struct{}, 1), ""
	file := "email\nada@example.com\nstuck@example.com\nstuck@example.com\n"
	kafkatest.Must(t, run(t.Context(), cfg, db.DB, []byte(file), cancelled, onProgress(func(line string) {
		if last = line; line == "1 rows have ended\n" {
			cancelled <- struct{}{}
		}
	})))
	kafkatest.Must(t, tx.Rollback())
	if last != "1 imported, 0 failed, 2 cancelled\n" {
		t.Errorf("the report is %q", last)
	}
}
