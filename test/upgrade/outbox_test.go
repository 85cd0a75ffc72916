package upgrade

import (
	"testing"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/sqltest"
	"github.com/shareq-go/shareq/outbox"
)

// withOutbox gives the shell a database whose outbox has the last release's schema.
func (s shell) withOutbox() (shell, *sqltest.Database) {
	db := sqltest.Open(s.t, outbox.PostgreSQL)
	_, err := db.ExecContext(s.t.Context(), "DROP TABLE shareq_outbox;"+s.run(released.features, "schema"))
	kafkatest.Must(s.t, err)
	return s.with("DATABASE=" + db.Source), db
}

func TestOutboxRowsOfTheLastReleaseOpenWhole(t *testing.T) {
	s, db := newShell(t).withQueue(released, "--ordered").withOutbox()
	s.run(released.features, "add", "order-7", "order-7", "0s", "succeed")
	s.run(released.features, "add", "paid", "order-7", "0s", "succeed")
	s.run(released.features, "add", "delayed", "order-8", "1h", "succeed,succeed")
	s.run(current.features, "add", "shipped", "order-7", "0s", "succeed")

	worker := s.with("SHAREQ_QUEUE=", "SHAREQ_QUEUES="+s.queue+":ordered").start(current.features, "healed")
	for _, id := range []string{"order-7", "paid", "shipped"} {
		worker.expectRuns(id + " attempt=1 args=link-0")
	}
	s.await(current, "timers list", `{"id":"delayed", "key":"order-8", "state":"waiting"}`)
	s.run(current.command, "timers", "run-now", "--id", "delayed")
	worker.expectRuns("delayed attempt=1 args=link-0")
	worker.expectRuns("delayed/then/1 attempt=1 args=link-1")
	kafkatest.Eventually(t, "the outbox is empty", func() bool {
		var rows int
		kafkatest.Must(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM shareq_outbox").Scan(&rows))
		return rows == 0
	})
	s.awaitIdle()
	worker.expectNoMoreRuns()
}
