// Package dbosconfig holds DBOS's settings, for producers and workers alike.
package dbosconfig

import (
	"context"
	"log/slog"
	"os"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/shareq-go/shareq/bench/internal/riverconfig"
)

// The names that a producer and a worker must agree on.
const (
	Queue   = "bench"
	Version = "1"
)

// Open returns a context with a pool as large as River's, and creates the tables if they are missing.
func Open(ctx context.Context, address string) (dbos.Context, error) {
	pool, err := riverconfig.Pool(ctx, address)
	if err != nil {
		return nil, err
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	return dbos.NewContext(ctx, dbos.Config{AppName: "bench", ApplicationVersion: Version, SystemDBPool: pool, Logger: logger})
}
