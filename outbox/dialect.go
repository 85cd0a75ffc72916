package outbox

import (
	_ "embed"
	"errors"
	"strconv"
	"strings"
)

// Dialect is a kind of database.
type Dialect int

// The dialects. MySQL is also for MariaDB.
const (
	PostgreSQL Dialect = iota + 1
	MySQL
)

var (
	//go:embed postgresql.sql
	postgresSchema string
	//go:embed mysql.sql
	mysqlSchema string
)

// Schema returns the statement that creates the table, for your migrations.
func (d Dialect) Schema() string { return d.choose(postgresSchema, mysqlSchema) }

func (d Dialect) check() error {
	if d != PostgreSQL && d != MySQL {
		return errors.New("outbox: the dialect must be outbox.PostgreSQL or outbox.MySQL")
	}
	return nil
}

func (d Dialect) choose(postgres, mysql string) string {
	if d == MySQL {
		return mysql
	}
	return postgres
}

// table names the table for a statement that locks. A scan would wait for other relays' rows.
func (d Dialect) table() string {
	return d.choose("shareq_outbox", "shareq_outbox FORCE INDEX (PRIMARY)")
}

// arguments collects those of one statement. Its methods return the SQL that stands for them.
type arguments struct {
	dialect Dialect
	values  []any
}

func (a *arguments) list(values ...any) string {
	marks := make([]string, len(values))
	for i, value := range values {
		a.values = append(a.values, value)
		marks[i] = a.dialect.choose("$"+strconv.Itoa(len(a.values)), "?")
	}
	return "(" + strings.Join(marks, ", ") + ")"
}

// oneOf is a condition on a column. PostgreSQL gets an array, since pgx keeps each distinct statement prepared.
func (a *arguments) oneOf(column string, numbers []int64) string {
	if a.dialect == MySQL {
		return column + " IN (" + commaSeparated(numbers) + ")"
	}
	return column + " = ANY (" + a.list("{"+commaSeparated(numbers)+"}") + "::bigint[])"
}

// commaSeparated needs at least one number.
func commaSeparated(numbers []int64) string {
	var text []byte
	for _, n := range numbers {
		text = strconv.AppendInt(append(text, ','), n, 10)
	}
	return string(text[1:])
}
