package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker/internal/pool"
	"github.com/shareq-go/shareq/worker/internal/runner"
)

// Worker runs the jobs of one queue. Make one with [New].
type Worker struct {
	queue   string
	pool    *pool.Pool[runner.Job]
	runner  *runner.Runner
	started atomic.Bool
}

// New checks the configuration and registers the metrics. It does not reach Kafka.
// The mux must not change afterwards.
func New(cfg Config, mux *shareq.Mux) (*Worker, error) {
	cfg = cfg.withDefaults()
	kafka, err := cfg.clientOptions()
	if err = errors.Join(err, cfg.check(func(field string) string { return field }), cfg.checkMux(mux)); err != nil {
		return nil, fmt.Errorf("shareq: bad configuration:\n%w", err)
	}
	// The timers' owner has a part of its own, so that no backlog of jobs keeps timers from firing.
	timerMemory := cfg.MemoryBudget / 4
	if cfg.DisableTimers {
		timerMemory = 0
	}
	names := cfg.topology()
	w := &Worker{queue: names.Queue, pool: pool.New[runner.Job](cfg.Concurrency, pool.NewBudget(cfg.MemoryBudget-timerMemory))}
	w.runner = runner.New(runner.Config{
		Names: names, Kafka: kafka, Pool: w.pool, Mux: mux,
		Log:             cfg.Logger.With("queue", names.Queue, "group", names.Group),
		DeadLetterTopic: cfg.DeadLetterTopic, DisableDeadLetters: cfg.DisableDeadLetters,
		OnDeadLetter: cfg.OnDeadLetter, HandleDeadLetter: cfg.HandleDeadLetter, Retry: cfg.Retry,
		Lease: cfg.Lease, ShutdownTimeout: cfg.ShutdownTimeout, DeliveryLimit: cfg.DeliveryLimit,
		AssignedOnly: cfg.AssignedPartitionsOnly, TimerMemory: timerMemory,
	})
	if err := w.runner.Metrics().Register(cfg.Metrics); err != nil {
		return nil, fmt.Errorf("shareq: %w", err)
	}
	return w, nil
}

// Run works until ctx ends, then drains and returns nil. It returns an error if it
// cannot start, with the cause and the remedy. Later trouble with Kafka is waited
// out, and shows in the log, the metrics and [Worker.Readiness]. A worker runs once.
func (w *Worker) Run(ctx context.Context) error {
	if w.started.Swap(true) {
		return errors.New("shareq: a worker runs only once; make another with New")
	}
	w.pool.Start()
	defer w.pool.Close()
	if err := w.runner.Run(ctx); err != nil {
		return fmt.Errorf("shareq: queue %q: %w", w.queue, err)
	}
	return nil
}
