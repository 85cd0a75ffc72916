// Package riverconfig holds River's settings, for producers and workers alike.
package riverconfig

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
)

// Pool opens a pool far larger than pgx's default of four connections.
func Pool(ctx context.Context, address string) (*pgxpool.Pool, error) {
	return pgxpool.New(ctx, "postgres://bench@"+address+"/postgres?sslmode=disable&pool_max_conns=50")
}

// Client has the shortest cooldown that River allows, which it documents as the
// limit on throughput, and the poll interval of its own benchmark.
func Client() *river.Config {
	return &river.Config{
		FetchCooldown:     river.FetchCooldownMin,
		FetchPollInterval: 20 * time.Millisecond,
		Logger:            slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}
}
