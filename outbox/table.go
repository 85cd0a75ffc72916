package outbox

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/shareq-go/shareq/internal/wire"
)

// row is one job in the table.
type row struct {
	id      int64
	topic   string
	keyHash sql.Null[int64] // null for a row that is in no order with any other
	size    int
	data    []byte // once it is loaded
	err     error  // why it was not sent
}

// skipped is the rows that a relay passes over.
type skipped struct {
	topics []string
	keys   map[int64]bool
	ids    []int64
}

// table is the statements of one of a relay's transactions.
type table struct {
	Dialect
	conn *sql.Conn
	tx   *sql.Tx
}

// Both databases end a connection that is silent for a minute, which frees the rows of a frozen relay.
const (
	// The planner's figures are of an empty table just when there is a backlog, which it would then sort for each round.
	postgresSettings = `SELECT set_config('idle_in_transaction_session_timeout', '60s', true),
		set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true)`

	// MySQL has no setting for one transaction, and the connection goes back to the caller's pool.
	mysqlSettings = `SET @shareq_wait_timeout = @@session.wait_timeout,
		SESSION wait_timeout = CAST(least(@@session.wait_timeout, 60) AS UNSIGNED)`
	mysqlRestore = "SET SESSION wait_timeout = @shareq_wait_timeout"
)

// begin takes READ COMMITTED, in which MySQL locks no gaps and so holds up no insert.
func (d Dialect) begin(ctx context.Context, db *sql.DB) (t table, err error) {
	t.Dialect = d
	if t.conn, err = db.Conn(ctx); err != nil {
		return table{}, err
	}
	if t.tx, err = t.conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}); err != nil {
		_ = t.conn.Close() // its error would say no more
		return table{}, err
	}
	if _, err := t.tx.ExecContext(ctx, d.choose(postgresSettings, mysqlSettings)); err != nil {
		t.end(ctx)
		return table{}, err
	}
	return t, nil
}

// end rolls back what was not committed, and gives the connection back as it was, or else closes it.
func (t table) end(ctx context.Context) {
	_ = t.tx.Rollback() // fails after a commit
	if t.Dialect == MySQL {
		if _, err := t.conn.ExecContext(ctx, mysqlRestore); err != nil {
			_ = t.conn.Raw(func(any) error { return driver.ErrBadConn }) // returns that error
		}
	}
	_ = t.conn.Close() // fails if it is closed already
}

// rehearse runs each statement of a round, and changes no row. A relay that
// found out only in a round that it may not delete would have sent jobs by then.
func (t table) rehearse(ctx context.Context) error {
	absent := []*row{{id: -1, keyHash: sql.Null[int64]{Valid: true}, err: errUnreadable}}
	if _, err := t.lock(ctx, skipped{}, 0); err != nil {
		return fmt.Errorf("SELECT FOR UPDATE: %w", err)
	}
	if _, err := t.firstOfOthers(ctx, skipped{}, absent); err != nil {
		return fmt.Errorf("SELECT: %w", err)
	}
	if err := t.load(ctx, absent); err != nil {
		return fmt.Errorf("SELECT: %w", err)
	}
	if err := t.setAside(ctx, absent[0]); err != nil {
		return fmt.Errorf("UPDATE: %w", err)
	}
	if _, err := t.delete(ctx, absent); err != nil {
		return fmt.Errorf("DELETE: %w", err)
	}
	return nil
}

// commit deletes the rows that were sent, and sets aside those that were refused.
func (t table) commit(ctx context.Context, sent, refused []*row) error {
	for _, r := range refused {
		if err := t.setAside(ctx, r); err != nil {
			return err
		}
	}
	deleted, err := t.delete(ctx, sent)
	if err != nil {
		return err
	}
	if deleted < int64(len(sent)) {
		return fmt.Errorf("DELETE took %d of %d rows; a row security policy or a trigger keeps the others", deleted, len(sent))
	}
	return t.tx.Commit()
}

func (t table) query(ctx context.Context, statement string, args *arguments, scan func(*sql.Rows) error) error {
	rows, err := t.tx.QueryContext(ctx, statement, args.values...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (s skipped) others(args *arguments) (condition string) {
	condition = "refused IS NULL"
	for _, topic := range s.topics {
		condition += " AND topic <> " + args.list(topic)
	}
	if len(s.keys) > 0 {
		condition += " AND (key_hash IS NULL OR NOT " + args.oneOf("key_hash", slices.Collect(maps.Keys(s.keys))) + ")"
	}
	if len(s.ids) > 0 {
		condition += " AND NOT " + args.oneOf("id", s.ids)
	}
	return condition
}

// lock returns the first rows that no other relay has, without their records.
func (t table) lock(ctx context.Context, skip skipped, limit int) (locked []*row, err error) {
	args := &arguments{dialect: t.Dialect}
	statement := "SELECT id, topic, key_hash, octet_length(record) FROM " + t.table() + " WHERE " + skip.others(args) +
		" ORDER BY id LIMIT " + strconv.Itoa(limit) + " FOR UPDATE SKIP LOCKED"
	err = t.query(ctx, statement, args, func(rows *sql.Rows) error {
		r := new(row)
		locked = append(locked, r)
		return rows.Scan(&r.id, &r.topic, &r.keyHash, &r.size)
	})
	return locked, err
}

// firstOfOthers returns, for each key, the first row that lock passed over because another relay has it.
func (t table) firstOfOthers(ctx context.Context, skip skipped, locked []*row) (idByKey map[int64]int64, err error) {
	own := map[int64]bool{}
	for _, r := range locked {
		if r.keyHash.Valid {
			own[r.id] = true
		}
	}
	if len(own) == 0 {
		return nil, nil
	}
	args := &arguments{dialect: t.Dialect}
	statement := "SELECT key_hash, id FROM " + t.table() + " WHERE " + skip.others(args) +
		" AND key_hash IS NOT NULL AND id < " + args.list(locked[len(locked)-1].id) + " ORDER BY id DESC"
	idByKey = map[int64]int64{}
	err = t.query(ctx, statement, args, func(rows *sql.Rows) error {
		var key, id int64
		err := rows.Scan(&key, &id)
		if !own[id] {
			idByKey[key] = id
		}
		return err
	})
	return idByKey, err
}

func (t table) load(ctx context.Context, locked []*row) error {
	byID := map[int64]*row{}
	for _, r := range locked {
		byID[r.id] = r
	}
	args := &arguments{dialect: t.Dialect}
	return t.query(ctx, "SELECT id, record FROM "+t.table()+" WHERE "+args.oneOf("id", idsOf(locked)), args, func(rows *sql.Rows) error {
		var id int64
		var data []byte
		if err := rows.Scan(&id, &data); err != nil {
			return err
		}
		byID[id].data = data
		return nil
	})
}

func (t table) delete(ctx context.Context, sent []*row) (deleted int64, err error) {
	if len(sent) == 0 {
		return 0, nil
	}
	args := &arguments{dialect: t.Dialect}
	var statement string
	if t.Dialect == MySQL {
		// Given a list of ids, MySQL scans a short table whatever the hint, and waits for the rows of other
		// relays and of open transactions. A join makes it look up each id.
		statement = "DELETE shareq_outbox FROM JSON_TABLE('[" + commaSeparated(idsOf(sent)) + "]', '$[*]' COLUMNS (id BIGINT PATH '$'))" +
			" AS sent STRAIGHT_JOIN " + t.table() + " ON shareq_outbox.id = sent.id"
	} else {
		statement = "DELETE FROM shareq_outbox WHERE " + args.oneOf("id", idsOf(sent))
	}
	result, err := t.tx.ExecContext(ctx, statement, args.values...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (t table) setAside(ctx context.Context, r *row) error {
	args := &arguments{dialect: t.Dialect}
	statement := "UPDATE shareq_outbox SET refused = " + args.list(wire.ClipError(r.err.Error())) + " WHERE id = " + args.list(r.id)
	_, err := t.tx.ExecContext(ctx, statement, args.values...)
	return err
}

func idsOf(rows []*row) []int64 {
	ids := make([]int64, len(rows))
	for i, r := range rows {
		ids[i] = r.id
	}
	return ids
}
