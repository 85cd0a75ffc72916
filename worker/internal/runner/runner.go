package runner

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkaopts"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/metrics"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
)

// Config is a checked worker.Config for one queue, whose comments apply.
type Config struct {
	Names topology.Set
	Kafka kafkaopts.Options
	Pool  *pool.Pool[Job]
	Mux   *shareq.Mux
	Log   *slog.Logger

	DeadLetterTopic    string
	DisableDeadLetters bool
	HandleDeadLetter   func(context.Context, shareq.DeadLetter) error
	OnDeadLetter       func(context.Context, shareq.DeadLetter)
	Retry              shareq.RetryPolicy

	Lease, ShutdownTimeout time.Duration
	DeliveryLimit          int
	AssignedOnly           bool
	TimerMemory            int
}

// Runner works one queue.
type Runner struct {
	cfg       Config
	policy    policy.Policy // whole once the phase is working
	budget    *pool.Budget
	metrics   *metrics.Metrics
	kinds     kinds
	scheduler *share.Scheduler
	slots     []slot

	// Suspects go first, so that few are blamed for a crash that came before their start.
	suspectList, readyList *pool.List[Job]

	intake   intake
	rereads  rereads
	suspects suspects
	logEnds  logEnds
	nudge    signal // the monitor has something to watch

	// Set before the phase becomes working.
	runs         *runSettings
	store        *store
	keepsLetters bool
	claims       *claim.Manager
	backlog      *backlog
	consumers    []*share.Consumer
	owner        *timer.Owner // nil without timers

	phase    atomic.Int32
	draining atomic.Bool
	stuck    atomic.Int64 // handlers that are long overdue

	// handingOver is held while the monitor has jobs that a drain would find nowhere.
	handingOver sync.Mutex

	newerWarning rate.Sometimes

	congestion struct {
		sync.Mutex
		resume func() // set while the ready list waits for writes
	}
}

// The phases of a runner's life.
const (
	starting int32 = iota
	working
	stopped
)

// New returns a runner that has not reached Kafka yet.
func New(cfg Config) *Runner {
	r := &Runner{
		cfg:     cfg,
		policy:  policy.Policy{Timers: !cfg.Names.DisableTimers, Lease: cfg.Lease},
		budget:  cfg.Pool.Budget(),
		slots:   make([]slot, cfg.Pool.Load().Slots),
		intake:  intake{wake: newSignal(), cache: share.NewCache(cfg.Pool.Budget().Limit() / 8)},
		logEnds: logEnds{wanted: newSignal()},
		rereads: rereads{wake: newSignal()},
		nudge:   newSignal(),

		newerWarning: rate.Sometimes{Interval: logInterval},
	}
	r.metrics = metrics.New(cfg.Names.Queue, cfg.Names.Group, r.sample)
	r.kinds = newKinds(cfg.Mux, cfg.Retry, r.metrics)
	r.scheduler = share.NewScheduler(r.demand)
	r.suspectList = cfg.Pool.NewList(r.work, r.scheduler.Wake)
	r.readyList = cfg.Pool.NewList(r.work, r.scheduler.Wake)
	return r
}

// Metrics returns the queue's series.
func (r *Runner) Metrics() *metrics.Metrics { return r.metrics }

// Run works until ctx ends, and then drains. The pool must be started. A runner runs once.
func (r *Runner) Run(ctx context.Context) (err error) {
	defer r.metrics.Stopped()
	defer r.phase.Store(stopped)
	r.runs = &runSettings{values: context.WithoutCancel(ctx)}
	if !r.policy.Timers {
		r.runs.maxSnooze = policy.MaxHold
	}
	if r.store, err = r.openStore(r.runs.values); err != nil {
		return err
	}
	if err := r.connect(ctx); err != nil {
		r.store.close()
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil
		}
		return err
	}
	return r.serve(ctx)
}

// connect prepares Kafka, and makes all that depends on its answers.
func (r *Runner) connect(ctx context.Context) (err error) {
	if err := r.prepare(ctx); err != nil {
		return err
	}
	r.backlog = r.newBacklog()
	r.backlog.lookForLosses(ctx)

	claims := claim.Config{
		Policy: &r.policy, Store: r.store, Budget: r.budget, Events: r.metrics, Log: r.cfg.Log,
		Queue: r.cfg.Names.Queue, Group: r.cfg.Names.Group, KeepsLetters: r.keepsLetters,
		Reopened: r.reopened, Changed: r.claimsChanged,
		Suspects: func() int { return min(int(r.suspects.count.Load()), len(r.slots)) },
	}
	if r.cfg.OnDeadLetter != nil || r.cfg.HandleDeadLetter != nil {
		claims.OnDeadLetter = r.callHook
	}
	r.claims = claim.NewManager(claims)

	for _, group := range r.cfg.Names.ShareGroups() {
		r.consumers = append(r.consumers, share.NewConsumer(share.Config{
			Kafka: r.cfg.Kafka.Shared, Group: group.Name, Topic: group.Topic, Window: r.policy.Window, AssignedOnly: r.cfg.AssignedOnly,
			Scheduler: r.scheduler, Late: r.policy.Late, Deliver: r.deliver, Report: r.metrics.Acknowledged,
		}))
	}
	if r.policy.Timers {
		r.owner, err = r.newOwner()
	}
	return err
}

// serve owns the runner's goroutines. Those that a drain needs outlive ctx.
func (r *Runner) serve(ctx context.Context) error {
	lasting := r.store.writes
	r.phase.Store(working)
	r.cfg.Log.Info("the worker has started", "concurrency", len(r.slots), "timers", r.policy.Timers)

	loops, untilStop := errgroup.WithContext(ctx)
	for _, c := range r.consumers {
		loops.Go(func() error { return c.Run(lasting) })
	}
	if r.owner != nil {
		loops.Go(func() error { return r.owner.Run(untilStop) })
	}
	for _, loop := range []func(context.Context){r.openBatches, r.rereadJobs, r.monitor, r.watchLogEnds, r.logProblems} {
		loops.Go(func() error {
			loop(lasting)
			return nil
		})
	}

	<-untilStop.Done()
	r.drain()
	r.claims.Close()
	r.store.giveUp()
	err := loops.Wait()
	r.logUnrescued()
	r.store.close()
	await(finishTimeout, r.claims.Idle) // their writes have failed and their locks have ended
	r.cfg.Log.Info("the worker has stopped")
	return err
}

// claimsChanged starts no job while writes have their share of the budget, since any may add one.
func (r *Runner) claimsChanged() {
	c := &r.congestion
	c.Lock()
	switch congested := r.claims.Congested(); {
	case congested && c.resume == nil:
		c.resume = r.readyList.Pause()
	case !congested && c.resume != nil:
		c.resume()
		c.resume = nil
		r.intake.wake.send()
	}
	c.Unlock()
	r.scheduler.Wake()
	r.nudge.send()
}

func (r *Runner) sample() metrics.Sample {
	s := metrics.Sample{
		Slots: len(r.slots), Busy: r.running(), Stuck: int(r.stuck.Load()),
		Budget: r.budget.Limit(), BudgetUsed: r.budget.Used(), Ready: r.Ready() == nil,
	}
	if r.phase.Load() != working {
		return s
	}
	if r.owner != nil {
		s.Timers = r.owner.Counts()
	}
	s.Backlog = r.backlog.current().Backlog
	return s
}

func (r *Runner) running() int { return r.suspectList.Running() + r.readyList.Running() }
