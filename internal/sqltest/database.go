// Package sqltest gives a test a database of its own, with an outbox, on the servers that
// scripts/databases starts.
package sqltest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/outbox"
)

// Server is a database product. The variable SHAREQ_TEST_ and its name, in capitals, says where one runs.
type Server struct {
	Name    string
	Dialect outbox.Dialect
}

// Servers is all that the outbox is tested on.
var Servers = []Server{
	{Name: "PostgreSQL", Dialect: outbox.PostgreSQL},
	{Name: "MySQL", Dialect: outbox.MySQL},
	{Name: "MariaDB", Dialect: outbox.MySQL},
}

// Database is one that is dropped when its test ends.
type Database struct {
	*sql.DB
	Dialect        outbox.Dialect
	Driver, Source string // for sql.Open

	schema string
}

// Open returns a database on the first server of a dialect.
func Open(t testing.TB, dialect outbox.Dialect) *Database {
	t.Helper()
	return Servers[slices.IndexFunc(Servers, func(s Server) bool { return s.Dialect == dialect })].Open(t)
}

// Open skips the test if the server is not named.
func (s Server) Open(t testing.TB) *Database {
	t.Helper()
	dialect, variable := s.Dialect, "SHAREQ_TEST_"+strings.ToUpper(s.Name)
	driver, name := "pgx", newName()
	create, drop := "CREATE SCHEMA "+name, "DROP SCHEMA "+name+" CASCADE"
	if dialect == outbox.MySQL {
		driver, drop = "mysql", "DROP SCHEMA "+name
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

	db := &Database{Dialect: dialect, Driver: driver, Source: sourceOf(t, dialect, server, name), schema: name}
	db.DB = open(t, driver, db.Source)
	_, err = db.ExecContext(t.Context(), dialect.Schema())
	kafkatest.Must(t, err)
	return db
}

// NewRole returns the name of a role that has no right to any table, and a pool that logs in as it.
func (db *Database) NewRole(t testing.TB) (name string, pool *sql.DB) {
	t.Helper()
	name = newName()
	var source string
	var create, drop []string
	if db.Dialect == outbox.MySQL {
		cfg, err := mysql.ParseDSN(db.Source)
		kafkatest.Must(t, err)
		cfg.User, cfg.Passwd = name, ""
		source = cfg.FormatDSN()
		create, drop = []string{"CREATE USER " + name}, []string{"DROP USER " + name}
	} else {
		u, err := url.Parse(db.Source)
		kafkatest.Must(t, err)
		u.User = url.User(name)
		source = u.String()
		create = []string{"CREATE USER " + name, "GRANT USAGE ON SCHEMA " + db.schema + " TO " + name}
		drop = []string{"DROP OWNED BY " + name, "DROP USER " + name}
	}
	run := func(statements []string) {
		for _, statement := range statements {
			_, err := db.ExecContext(context.WithoutCancel(t.Context()), statement)
			kafkatest.Must(t, err)
		}
	}
	run(create)
	t.Cleanup(func() { run(drop) })
	return name, open(t, db.Driver, source)
}

// newName fits the 32 characters of a MySQL user's name.
func newName() string { return "shareq_" + strings.ToLower(rand.Text()[:20]) }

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
