package outbox

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"time"
)

// forgetRows is how many rows one statement of [Dialect.ForgetOnce] deletes, so that none holds its locks for long.
const forgetRows = 10_000

var (
	//go:embed postgresql_once.sql
	postgresOnceSchema string
	//go:embed mysql_once.sql
	mysqlOnceSchema string
)

// OnceSchema returns the statements that create the table of [Dialect.Once], for your migrations.
func (d Dialect) OnceSchema() string { return d.choose(postgresOnceSchema, mysqlOnceSchema) }

// Once reports false if a committed transaction had the key. So an effect that is made in tx only if it reports true happens exactly once,
// however often its job or its step runs. A key names one effect in the whole database. A step.Key does; for a job
// without steps, join its Kind and its IdempotencyKey, since jobs of other kinds may have the same id.
//
// While another transaction has the key, Once waits for its end. Above the isolation level read committed,
// PostgreSQL then returns an error, and the retry gets false. After any error, roll back.
func (d Dialect) Once(ctx context.Context, tx Tx, key string) (first bool, err error) {
	if err := d.check(); err != nil {
		return false, err
	}
	if key == "" { // or every such effect but the first would be left out
		return false, errors.New("outbox: the key is empty; step.Key has one only in the context of a step's function")
	}
	hash := sha256.Sum256([]byte(key))
	insert := d.choose("INSERT INTO shareq_once (key_hash) VALUES ($1) ON CONFLICT DO NOTHING", "INSERT IGNORE INTO shareq_once (key_hash) VALUES (?)")
	rows, err := affected(ctx, tx, insert, hash[:])
	if err != nil {
		return false, fmt.Errorf("outbox: insert into shareq_once: %w", err)
	}
	return rows == 1, nil
}

// ForgetOnce deletes the keys of [Dialect.Once] that are older than keep, by the database's clock, and returns their number.
// Call it now and then, as from a periodic job, with a pool for db. Keep keys for as long as their jobs could be retried or replayed.
func (d Dialect) ForgetOnce(ctx context.Context, db Tx, keep time.Duration) (forgotten int64, err error) {
	if err := d.check(); err != nil {
		return 0, err
	}
	if keep <= 0 {
		return 0, fmt.Errorf("outbox: keeping keys for %v would forget those of running jobs", keep)
	}
	statement := fmt.Sprintf(d.choose(
		"DELETE FROM shareq_once WHERE key_hash IN (SELECT key_hash FROM shareq_once WHERE created_at < now() - interval '%d microseconds' LIMIT %d)",
		"DELETE FROM shareq_once WHERE created_at < UTC_TIMESTAMP(3) - INTERVAL %d MICROSECOND LIMIT %d",
	), keep.Microseconds(), forgetRows)
	for {
		rows, err := affected(ctx, db, statement)
		if err != nil {
			return forgotten, fmt.Errorf("outbox: delete from shareq_once: %w", err)
		}
		if forgotten += rows; rows < forgetRows {
			return forgotten, nil
		}
	}
}

func affected(ctx context.Context, tx Tx, statement string, args ...any) (int64, error) {
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
