// Package sqltest gives a test a database of its own, with an outbox, on the servers that
// scripts/databases starts.
package sqltest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/outbox"
)

// Dialects names them, for subtests.
var Dialects = map[string]outbox.Dialect{"PostgreSQL": outbox.PostgreSQL, "MySQL": outbox.MySQL}

// Database is one that is dropped when its test ends.
type Database struct {
	*sql.DB
	Dialect        outbox.Dialect
	Driver, Source string // for sql.Open
}

// Open skips the test if no server is named.
func Open(t testing.TB, dialect outbox.Dialect) *Database {
	t.Helper()
	variable, driver, name := "SHAREQ_TEST_POSTGRESQL", "pgx", "shareq_"+strings.ToLower(rand.Text())
	create, drop := "CREATE SCHEMA "+name, "DROP SCHEMA "+name+" CASCADE"
	if dialect == outbox.MySQL {
		variable, driver, drop = "SHAREQ_TEST_MYSQL", "mysql", "DROP SCHEMA "+name
	}
	server := os.Getenv(variable)
	if server == "" {
		t.Skipf(`needs a database in %s: eval "$(scripts/databases up)"`, variable)
	}
	admin := open(t, driver, server)
	_, err := admin.ExecContext(t.Context(), create)
	kafkatest.Must(t, err)
	t.Cleanup(func() {
		_, err := admin.ExecContext(context.WithoutCancel(t.Context()), drop)
		kafkatest.Must(t, err)
	})

	db := &Database{Dialect: dialect, Driver: driver, Source: sourceOf(t, dialect, server, name)}
	db.DB = open(t, driver, db.Source)
	_, err = db.ExecContext(t.Context(), dialect.Schema())
	kafkatest.Must(t, err)
	return db
}

func sourceOf(t testing.TB, dialect outbox.Dialect, server, schema string) string {
	t.Helper()
	if dialect == outbox.MySQL {
		cfg, err := mysql.ParseDSN(server)
		kafkatest.Must(t, err)
		cfg.DBName = schema
		return cfg.FormatDSN()
	}
	u, err := url.Parse(server)
	kafkatest.Must(t, err)
	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	return u.String()
}

func open(t testing.TB, driver, source string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, source)
	kafkatest.Must(t, err)
	t.Cleanup(func() { kafkatest.Must(t, db.Close()) })
	return db
}
