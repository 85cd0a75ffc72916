package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkaopts"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/worker/internal/pool"
	"github.com/shareq-go/shareq/worker/internal/runner"
)

// Worker runs the jobs of its queues in one pool of slots. Make one with [New].
type Worker struct {
	cfg         Config
	mux         *shareq.Mux
	keys        *sealing.Keyring
	kafka       kafkaopts.Options
	pool        *runner.Pool
	ownerMemory int // of each queue
	name        string

	named   []namedRunner
	matched *matchedQueues // nil without patterns
	started atomic.Bool
}

type namedRunner struct {
	queue string
	*runner.Runner
}

// New checks the configuration and registers the metrics. It does not reach Kafka.
// The mux must not change afterwards.
func New(cfg Config, mux *shareq.Mux) (*Worker, error) {
	cfg = cfg.withDefaults()
	kafka, err := cfg.clientOptions()
	if err = errors.Join(err, cfg.check(func(field string) string { return field }), cfg.checkMux(mux)); err != nil {
		return nil, fmt.Errorf("shareq: bad configuration:\n%w", err)
	}
	cfg.warnOfOthersSchedules(mux)
	budget, ownerMemory := cfg.divideMemory()
	w := &Worker{cfg: cfg, mux: mux, kafka: kafka, pool: runner.NewPool(cfg.Concurrency, budget), ownerMemory: ownerMemory, name: newName()}
	w.keys = sealing.NewKeyring(cfg.Seal)
	if cfg.hasPatterns() {
		w.matched = newMatchedQueues(w)
	}
	for _, q := range cfg.queues() {
		if q.Pattern != nil {
			continue
		}
		r, err := w.newRunner(q, 0)
		if err != nil {
			for _, earlier := range w.named {
				earlier.Metrics().Unregister(cfg.Metrics)
			}
			return nil, fmt.Errorf("shareq: %w", err)
		}
		w.named = append(w.named, namedRunner{q.Name, r})
	}
	return w, nil
}

// newName tells workers apart, also those of one process and of containers that share a host name.
func newName() string {
	host, _ := os.Hostname() // the rest is name enough
	return fmt.Sprintf("%s:%d:%s", host, os.Getpid(), strings.ToLower(rand.Text()[:4]))
}

// divideMemory gives the owners of timers and gates a part of their own, so that no backlog of jobs
// keeps timers from firing.
func (c Config) divideMemory() (jobs *pool.Budget, timersOfEach int) {
	timers, queues := c.MemoryBudget/4, len(c.queues())
	if c.DisableTimers {
		timers = 0
	}
	if c.hasPatterns() {
		queues += maxMatchedQueues
	}
	if queues == 1 {
		return pool.NewBudget(c.MemoryBudget - timers), timers
	}
	return pool.NewSharedBudget(c.MemoryBudget - timers), max(timers/queues, 1)
}

// newRunner returns a queue's runner, with its metrics registered. The worker has so many
// matched queues beside those of its configuration.
func (w *Worker) newRunner(q Queue, matched int) (*runner.Runner, error) {
	cfg, names := &w.cfg, w.cfg.topology(q)
	r := runner.New(runner.Config{
		Names: names, Worker: w.name, Kafka: w.kafka, Pool: w.pool, Mux: w.mux, Periodic: cfg.periodicsOf(q.Name, w.mux),
		Rank:            pool.Rank{Priority: q.Priority, Weight: q.Weight, MaxSlots: q.MaxSlots},
		Fair:            q.Fair,
		Keys:            w.keys,
		Log:             cfg.Logger.With("queue", names.Queue, "group", names.Group),
		DeadLetterTopic: cfg.DeadLetterTopic, DisableDeadLetters: cfg.DisableDeadLetters,
		HandleDeadLetter: cfg.HandleDeadLetter, Retry: cfg.Retry,
		Lease: cfg.Lease, ShutdownTimeout: cfg.ShutdownTimeout, DeliveryLimit: cfg.DeliveryLimit,
		AssignedOnly: cfg.AssignedPartitionsOnly, OwnerMemory: w.ownerMemory, Queues: len(cfg.Queues) + matched,
	})
	if err := r.Metrics().Register(cfg.Metrics); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Run works until ctx ends, then drains and returns nil. It returns an error if it
// cannot start, with the cause and the remedy. Later trouble with Kafka is waited
// out, and shows in the log, the metrics and [Worker.Readiness]. A worker runs once.
func (w *Worker) Run(ctx context.Context) error {
	if w.started.Swap(true) {
		return errors.New("shareq: a worker runs only once; make another with New")
	}
	control, err := w.kafka.NewMainClient()
	if err != nil {
		w.close()
		return fmt.Errorf("shareq: %w", err)
	}
	defer control.Close() // last, since users' hooks take it for the worker's end
	defer w.close()
	follower, err := tail.NewFollower(w.kafka.Shared)
	if err != nil {
		return fmt.Errorf("shareq: %w", err)
	}
	defer follower.Close()
	progress, err := w.kafka.NewClient()
	if err != nil {
		return fmt.Errorf("shareq: %w", err)
	}
	defer progress.Close()
	clients := runner.Clients{Control: control, Follower: follower, Progress: progress}
	w.pool.Start()
	if err := w.connect(ctx, clients); err != nil {
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil
		}
		return fmt.Errorf("shareq: %w", err)
	}

	serving, ctx := errgroup.WithContext(ctx)
	for _, r := range w.named {
		serving.Go(func() error { return inQueue(r.queue, r.Serve(ctx)) })
	}
	if w.matched != nil {
		serving.Go(func() error {
			w.matched.follow(ctx, clients)
			return nil
		})
	}
	if err := serving.Wait(); err != nil {
		return fmt.Errorf("shareq: %w", err)
	}
	return nil
}

// connect prepares all named queues before any runs a job, so that a start fails whole or not at all.
func (w *Worker) connect(ctx context.Context, clients runner.Clients) error {
	connecting, ctx := errgroup.WithContext(ctx)
	for _, r := range w.named {
		r.ExpectStart()
		connecting.Go(func() error { return inQueue(r.queue, r.Connect(ctx, clients)) })
	}
	if w.matched != nil {
		connecting.Go(func() error { return w.matched.connect(ctx, clients.Control) })
	}
	return connecting.Wait()
}

func (w *Worker) close() {
	for _, r := range w.named {
		r.Close()
	}
	if w.matched != nil {
		w.matched.close()
	}
	w.pool.Close()
}

func inQueue(queue string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("queue %q: %w", queue, err)
}
