package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/topology"
)

// Worker runs the jobs of one queue. Make one with [New].
type Worker struct {
	cfg     Config
	mux     *shareq.Mux
	names   topology.Set
	kafka   []kgo.Opt
	log     *slog.Logger
	metrics *metrics
	kinds   kinds
	pool    *pool
	budget  *share.Budget

	// Set before the phase becomes working.
	rules     rules
	window    int
	store     *store
	consumers []*share.Consumer
	owner     *timer.Owner    // nil without timers
	writes    context.Context // ends when a drain gives up

	phase       atomic.Int32
	draining    chan struct{}
	nudge       chan struct{} // the supervisor has something to watch
	wantLogEnds chan struct{}
	logEnds     atomic.Pointer[logEnds]
	suspectTurn *semaphore.Weighted

	slots      errgroup.Group // waited for only if their handlers return
	asides     errgroup.Group
	aside      atomic.Int64 // tasks in asides
	writing    atomic.Int64 // jobs whose successor is being written
	unwritable atomic.Int64 // those of them whose write has failed
	stuck      atomic.Int64 // handlers that are long overdue
}

// The phases of a worker's life.
const (
	created int32 = iota
	starting
	working
	stopped
)

// New checks the configuration and registers the metrics. It does not reach Kafka.
// The mux must not change afterwards.
func New(cfg Config, mux *shareq.Mux) (*Worker, error) {
	cfg = cfg.withDefaults()
	kafka, err := cfg.clientOptions()
	if err = errors.Join(err, cfg.check(func(field string) string { return field }), cfg.checkMux(mux)); err != nil {
		return nil, fmt.Errorf("shareq: bad configuration:\n%w", err)
	}
	w := &Worker{
		cfg: cfg, mux: mux, kafka: kafka,
		names:       cfg.topology(),
		pool:        newPool(cfg.Concurrency),
		draining:    make(chan struct{}),
		nudge:       make(chan struct{}, 1),
		wantLogEnds: make(chan struct{}, 1),
		suspectTurn: semaphore.NewWeighted(suspectGroup),
	}
	w.log = cfg.Logger.With("queue", w.names.Queue, "group", w.names.Group)
	w.logEnds.Store(&logEnds{})
	w.budget = share.NewBudget(w.demand)
	w.pool.onRoom = w.budget.Wake
	w.metrics = newMetrics(w)
	w.kinds = newKinds(mux, cfg.Retry, w.metrics)
	if err := w.metrics.register(cfg.Metrics); err != nil {
		return nil, fmt.Errorf("shareq: %w", err)
	}
	return w, nil
}

// Run works until ctx ends, then drains and returns nil. It returns an error if it
// cannot start, with the cause and the remedy. Later trouble with Kafka is waited
// out, and shows in the log, the metrics and [Worker.Readiness]. A worker runs once.
func (w *Worker) Run(ctx context.Context) error {
	if !w.phase.CompareAndSwap(created, starting) {
		return errors.New("shareq: a worker runs only once; make another with New")
	}
	defer w.phase.Store(stopped)
	if err := w.run(ctx); err != nil {
		return fmt.Errorf("shareq: queue %q: %w", w.names.Queue, err)
	}
	return nil
}

func (w *Worker) run(ctx context.Context) (err error) {
	if w.store, err = w.openStore(); err != nil {
		return err
	}
	defer w.store.close()
	if err := w.prepare(ctx); err != nil {
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil
		}
		return err
	}
	w.metrics.backlog.lookForLosses(ctx)
	if w.rules.timers {
		if w.owner, err = w.newOwner(); err != nil {
			return err
		}
	}
	for _, group := range w.names.ShareGroups() {
		w.consumers = append(w.consumers, share.NewConsumer(share.Config{
			Kafka: w.kafka, Group: group.Name, Topic: group.Topic, Window: w.window,
			Budget: w.budget, Deliver: w.deliver, Report: w.metrics.tally,
		}))
	}
	return w.work(ctx)
}

// work owns the worker's goroutines. Those that a drain needs outlive ctx.
func (w *Worker) work(ctx context.Context) error {
	detached := context.WithoutCancel(ctx)
	lasting, finish := context.WithCancel(detached)
	defer finish()
	w.writes = lasting
	w.phase.Store(working)
	w.log.Info("the worker has started", "concurrency", w.cfg.Concurrency, "timers", w.rules.timers)

	for i := range w.cfg.Concurrency {
		w.slots.Go((&slot{values: detached, w: w, index: i}).serve)
	}
	loops, untilStop := errgroup.WithContext(ctx)
	for _, c := range w.consumers {
		loops.Go(func() error { return c.Run(lasting) })
	}
	if w.owner != nil {
		loops.Go(func() error { return w.owner.Run(untilStop) })
	}
	for _, loop := range []func(context.Context){w.supervise, w.watchLogEnds, w.logProblems} {
		loops.Go(func() error { loop(lasting); return nil })
	}

	<-untilStop.Done()
	w.drain(w.cfg.ShutdownTimeout)
	finish()
	err := errors.Join(loops.Wait(), w.asides.Wait())
	w.log.Info("the worker has stopped")
	return err
}
