package outbox

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
)

// A statement has so many rows at most, and ends at the row that passes so many bytes.
const statementRows, statementBytes = 1000, 2 << 20

// originLength gives 60 random bits, which need only tell apart the jobs with one id.
const originLength = 12

// Tx is a transaction, such as a [*sql.Tx], or what [Pgx] returns.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Pgx returns the [Tx] for one of pgx's own transactions.
func Pgx[Tag any](tx interface {
	Exec(ctx context.Context, query string, args ...any) (Tag, error)
},
) Tx {
	return pgxExec[Tag](tx.Exec)
}

type pgxExec[Tag any] func(ctx context.Context, query string, args ...any) (Tag, error)

func (exec pgxExec[Tag]) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	tag, err := exec(ctx, query, args...)
	if counted, ok := any(tag).(interface{ RowsAffected() int64 }); ok {
		return driver.RowsAffected(counted.RowsAffected()), err
	}
	return driver.ResultNoRows, err
}

// Add inserts jobs, which a [Relay] enqueues once tx has committed, and returns their ids in order.
// It makes no call to Kafka. The queue's hooks run now, so a job carries the trace of ctx, and
// [shareq.After] counts from now. If a spec is bad, nothing is inserted; after any other error, roll back.
func (d Dialect) Add(ctx context.Context, tx Tx, queue *shareq.Queue, specs ...shareq.Spec) (ids []string, err error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	records := make([]*kgo.Record, len(specs))
	ids = make([]string, len(specs))
	for i, spec := range specs {
		if records[i], ids[i], err = spec.Record(ctx, queue); err == nil {
			err = addOrigin(records[i])
		}
		if err != nil {
			return nil, fmt.Errorf("outbox: job %d: %w", i, err)
		}
	}
	for next := 0; next < len(records); {
		args := arguments{dialect: d}
		var rows []string
		for bytes := 0; next < len(records) && len(rows) < statementRows && bytes < statementBytes; next++ {
			data := encode(records[next])
			rows = append(rows, args.list(queue.Name(), []byte(ids[next]), keyHash(records[next]), data))
			bytes += len(data)
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO shareq_outbox (topic, job_id, key_hash, record) VALUES "+strings.Join(rows, ", "), args.values...); err != nil {
			return nil, fmt.Errorf("outbox: insert into shareq_outbox: %w", err)
		}
	}
	return ids, nil
}

// addOrigin lets a job with steps keep its keys if a relay sends its row twice.
func addOrigin(record *kgo.Record) error {
	record.Headers = append(record.Headers, kgo.RecordHeader{Key: wire.HeaderOrigin, Value: []byte(rand.Text()[:originLength])})
	return wire.CheckLimits(record.Key, record.Value, record.Headers)
}
