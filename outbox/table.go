package outbox

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"strconv"

	"github.com/shareq-go/shareq/internal/wire"
)

// row is one job in the table.
type row struct {
	id      int64
	topic   string
	keyHash sql.Null[int64]
	size    int
	data    []byte // once it is loaded
	err     error  // why it was not sent
}

// skipped is the rows that a relay passes over.
type skipped struct {
	topics []string
	keys   map[int64]bool
}

// table is the statements of one of a relay's transactions.
type table struct {
	Dialect
	tx *sql.Tx
}

// begin takes READ COMMITTED, in which MySQL locks no gaps and so holds up no insert.
func (d Dialect) begin(ctx context.Context, db *sql.DB) (table, error) {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err == nil && d == PostgreSQL {
		// The timeout frees the rows of a frozen relay. And the planner's figures are of an empty
		// table just when there is a backlog, which it would then sort for each round.
		_, err = tx.ExecContext(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '60s', true),
			set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true)`)
	}
	return table{d, tx}, err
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
	return condition
}

// lock returns the first rows that no other relay has, without their records.
func (t table) lock(ctx context.Context, skip skipped) (locked []*row, err error) {
	args := &arguments{dialect: t.Dialect}
	statement := "SELECT id, topic, key_hash, octet_length(record) FROM " + t.table() + " WHERE " + skip.others(args) +
		" ORDER BY id LIMIT " + strconv.Itoa(roundRows) + " FOR UPDATE SKIP LOCKED"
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

func (t table) delete(ctx context.Context, sent []*row) error {
	if len(sent) == 0 {
		return nil
	}
	args := &arguments{dialect: t.Dialect}
	statement := t.choose("DELETE FROM ", "DELETE shareq_outbox FROM ") + t.table() + " WHERE " + args.oneOf("id", idsOf(sent))
	_, err := t.tx.ExecContext(ctx, statement, args.values...)
	return err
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
