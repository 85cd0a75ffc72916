package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/idle"
)

const (
	defaultPoll = 50 * time.Millisecond
	retryAfter  = time.Second
	stopGrace   = sendTimeout // for a round's writes and then for its commit, or its jobs would be repeated
)

// RelayConfig configures [Relay]. The database and the client stay the caller's to close.
type RelayConfig struct {
	Dialect Dialect
	DB      *sql.DB     // for a pgx pool, use stdlib.OpenDBFromPool
	Client  *kgo.Client // as for [shareq.NewQueue], and not transactional

	Poll    time.Duration         // between two looks at an empty table; defaults to 50 ms
	Logger  *slog.Logger          // defaults to slog.Default
	Metrics prometheus.Registerer // nil for none
}

type relay struct {
	RelayConfig
	writes   *writes
	metrics  *metrics
	warnings rate.Sometimes

	reachable map[string]bool      // topics that exist, and have not failed since
	failedAt  map[string]time.Time // by topic
}

// Relay enqueues the table's jobs until ctx ends, and then returns nil. Run it in any number of
// replicas. At its start it tries each of its statements, and returns an error if the table or a
// privilege is missing; later it waits out any trouble.
//
// Jobs with one [shareq.Key] are enqueued in the order of their rows, as far as those are committed.
// A row that Kafka refuses for its size is set aside, with the reason in the column "refused".
func Relay(ctx context.Context, cfg RelayConfig) error {
	r, err := newRelay(cfg)
	if err != nil {
		return err
	}
	if err := r.checkTable(ctx); err != nil && ctx.Err() == nil {
		return fmt.Errorf("outbox: cannot work on shareq_outbox, which Dialect.Schema creates, and for which a relay "+
			"needs GRANT SELECT, UPDATE, DELETE: %w", err)
	}
	if cfg.Metrics != nil {
		if err := cfg.Metrics.Register(r.metrics); err != nil {
			return fmt.Errorf("outbox: metrics: %w", err)
		}
		defer cfg.Metrics.Unregister(r.metrics)
	}
	rounds, stop := withGrace(ctx)
	defer stop()
	for ctx.Err() == nil {
		pause := r.Poll
		if err := r.drain(ctx, rounds); err != nil && ctx.Err() == nil {
			r.fail("the outbox's database has failed", err)
			pause = max(pause, retryAfter)
		}
		idle.Sleep(ctx, pause)
	}
	return nil
}

func newRelay(cfg RelayConfig) (*relay, error) {
	if err := cfg.Dialect.check(); err != nil {
		return nil, err
	}
	if _, err := shareq.NewQueue(cfg.Client, "any"); err != nil { // the client must be as safe
		return nil, fmt.Errorf("outbox: %w", err)
	}
	switch {
	case cfg.DB == nil:
		return nil, errors.New("outbox: DB is nil")
	case cfg.Client.OptValue(kgo.TransactionalID) != "":
		return nil, errors.New("outbox: the Kafka client is transactional, so an abort could lose jobs whose rows are gone; give the relay one that is not")
	case cfg.Poll < 0:
		return nil, errors.New("outbox: Poll is negative")
	}
	cfg.Poll, cfg.Logger = cmp.Or(cfg.Poll, defaultPoll), cmp.Or(cfg.Logger, slog.Default())
	return &relay{
		RelayConfig: cfg,
		writes:      newWrites(cfg.Client),
		metrics:     newMetrics(cfg.Dialect, cfg.DB),
		warnings:    rate.Sometimes{Interval: 10 * time.Second},
		reachable:   map[string]bool{},
		failedAt:    map[string]time.Time{},
	}, nil
}

// withGrace returns a context that ends stopGrace after ctx.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

func (r *relay) checkTable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	t, err := r.Dialect.begin(ctx, r.DB)
	if err != nil {
		return err
	}
	defer t.end(ctx)
	return t.rehearse(ctx)
}

// isEmpty costs an idle relay one statement and no transaction.
func (r *relay) isEmpty(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	var first sql.Null[int64]
	err := r.DB.QueryRowContext(ctx, "SELECT min(id) FROM shareq_outbox").Scan(&first)
	return !first.Valid, err
}

// drain makes rounds until one finds all that there is. It starts none once ctx has ended.
func (r *relay) drain(ctx, rounds context.Context) error {
	empty, err := r.isEmpty(ctx)
	heldKeys, heldSince := map[int64]bool{}, time.Now()
	for more := !empty; more && err == nil && ctx.Err() == nil; {
		if time.Since(heldSince) > retryAfter { // or a backlog of other keys would starve these
			heldKeys, heldSince = map[int64]bool{}, time.Now()
		}
		more, err = r.round(rounds, heldKeys)
	}
	return err
}

func (r *relay) failingTopics() (topics []string) {
	for topic, at := range r.failedAt {
		if time.Since(at) < topicPause {
			topics = append(topics, topic)
		} else {
			delete(r.failedAt, topic)
		}
	}
	return topics
}

func (r *relay) fail(message string, err error) {
	r.metrics.failures.Inc()
	r.warnings.Do(func() { r.Logger.Warn(message, "error", err) })
}
