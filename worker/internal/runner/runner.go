package runner

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/kafkaopts"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/tail"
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
	Pool  *Pool
	Rank  pool.Rank
	Mux   *shareq.Mux
	Log   *slog.Logger

	Worker string // its name in statuses and reports

	Periodic []registry.Schedule // those of the mux that belong to this queue

	DeadLetterTopic    string
	DisableDeadLetters bool
	HandleDeadLetter   func(context.Context, shareq.DeadLetter) error
	Retry              shareq.RetryPolicy

	Lease, ShutdownTimeout time.Duration
	DeliveryLimit          int
	AssignedOnly           bool
	OwnerMemory            int // for the owners of timers and gates
	Queues                 int // of the worker
}

// Clients is what the runners of one worker share of Kafka.
type Clients struct {
	Control  *kgo.Client // for all but writes and fetches
	Follower *tail.Follower
}

// Runner works one queue.
type Runner struct {
	cfg       Config
	policy    policy.Policy // whole once the phase is working
	queue     *pool.Queue[Job]
	budget    *pool.Budget
	metrics   *metrics.Metrics
	kinds     kinds
	scheduler *share.Scheduler

	// Calls of bulk handlers go first, since their jobs are running already. Suspects come
	// next, so that few are blamed for a crash that came before their start.
	callList, suspectList, readyList *pool.List[Job]

	orders   orders
	intake   intake
	rereads  rereads
	suspects suspects
	bulks    bulks
	logEnds  logEnds
	rivalry  rivalry
	nudge    signal // the monitor has something to watch

	// Set before the phase becomes working.
	startedAt time.Time
	runs      *runSettings
	control   *kgo.Client // the worker's
	store     *store
	claims    *claim.Manager
	backlog   *backlog
	consumers []*share.Consumer
	owner     *timer.Owner      // nil without timers
	gateOwner *gate.Owner       // likewise
	retention []*retentionWatch // likewise

	transactions *transactionFilter // nil if the broker leaves aborted ones out

	phase    atomic.Int32
	draining atomic.Bool
	stuck    atomic.Int64 // slots whose handlers are long overdue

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

// New returns a runner that has not reached Kafka yet. It can be connected and served
// once, and must be closed in any case.
func New(cfg Config) *Runner {
	r := &Runner{
		cfg:     cfg,
		policy:  policy.Policy{Timers: !cfg.Names.DisableTimers, Lease: cfg.Lease},
		intake:  intake{wake: newSignal()},
		bulks:   bulks{open: map[*runctx.Bulk]*group{}, waiting: map[*group]struct{}{}},
		rivalry: rivalry{wanted: newSignal()},
		logEnds: logEnds{wanted: newSignal()},
		rereads: rereads{wake: newSignal()},
		nudge:   newSignal(),

		newerWarning: rate.Sometimes{Interval: logInterval},
	}
	r.metrics = metrics.New(cfg.Names.Queue, cfg.Names.Group, r.sample)
	r.kinds = newKinds(cfg.Mux, cfg.Retry, cfg.Names.Ordered, r.metrics)
	r.scheduler = share.NewScheduler(r.demand, r.setOutlook)
	r.queue = cfg.Pool.NewQueue(cfg.Rank, r.work, r.scheduler.Wake)
	r.callList, r.suspectList, r.readyList = r.queue.NewList(), r.queue.NewList(), r.queue.NewList()
	r.budget = r.queue.Budget()
	// An idle queue keeps its cache, which must leave it room to fetch.
	r.intake.cache = share.NewCache(func() int { return min(r.budget.Limit()/8, r.budget.Guaranteed()/2) })
	cfg.Pool.joinScan(r)
	return r
}

// Metrics returns the queue's series.
func (r *Runner) Metrics() *metrics.Metrics { return r.metrics }

// ExpectStart keeps queues of a lower priority waiting until this one has had its first fetch.
func (r *Runner) ExpectStart() { r.queue.ExpectStart() }

// Close frees what the runner holds. Serve must have returned, if it was called.
func (r *Runner) Close() {
	r.phase.Store(stopped)
	if r.store != nil {
		r.store.close()
	}
	if r.orders.tail != nil {
		r.orders.tail.Close()
	}
	r.setStuck(0)
	r.cfg.Pool.leaveScan(r)
	r.queue.Remove()
	r.metrics.Stopped()
}

// Connect prepares Kafka, and makes all that depends on its answers. Handlers get the values of ctx.
func (r *Runner) Connect(ctx context.Context, clients Clients) (err error) {
	r.control, r.startedAt = clients.Control, time.Now()
	r.runs = &runSettings{values: context.WithoutCancel(ctx), group: r.cfg.Names.Group}
	if !r.policy.Timers {
		r.runs.maxSnooze = policy.MaxHold
	}
	if r.store, err = r.openStore(r.runs.values); err != nil {
		return err
	}
	if err := r.prepare(ctx); err != nil {
		return err
	}
	r.backlog = r.newBacklog()
	r.backlog.lookForLosses(ctx)

	claims := claim.Config{
		Policy: &r.policy, Store: r.store, Orders: &r.orders.view, Budget: r.budget, Events: r.metrics, Log: r.cfg.Log,
		Queue: r.cfg.Names.Queue, Group: r.cfg.Names.Group, Worker: r.cfg.Worker, KeepsLetters: !r.cfg.DisableDeadLetters,
		Reopened: r.reopened, Changed: r.claimsChanged,
		Suspects: func() int { return min(int(r.suspects.count.Load()), r.queue.Slots()) },
	}
	if r.cfg.HandleDeadLetter != nil {
		claims.CallHook = r.callHook
	}
	r.claims = claim.NewManager(claims)

	for _, group := range r.cfg.Names.JoinedGroups() {
		deliver := r.deliver
		if r.transactions != nil && group.Topic == r.transactions.topic {
			deliver = r.transactions.take
		}
		r.consumers = append(r.consumers, share.NewConsumer(share.Config{
			Kafka: r.cfg.Kafka.Shared, Control: r.control, Group: group.Name, Topic: group.Topic,
			Window: r.policy.Window, AssignedOnly: r.cfg.AssignedOnly,
			Scheduler: r.scheduler, Late: r.policy.Late, Deliver: deliver, Report: r.metrics.Acknowledged,
		}))
	}
	if !r.policy.Timers {
		return nil
	}
	if r.owner, err = r.newOwner(); err != nil {
		return err
	}
	if r.gateOwner, err = r.newGateOwner(); err != nil {
		return err
	}
	r.retention = r.newRetentionWatches()
	return r.readOrders(ctx, clients.Follower)
}

// Serve works until ctx ends, and then drains. It owns the runner's goroutines, of
// which those that a drain needs outlive ctx. The pool must be started.
func (r *Runner) Serve(ctx context.Context) error {
	lasting := r.store.writes
	r.phase.Store(working)
	r.cfg.Log.Info("the worker has started", "concurrency", r.queue.Slots(), "timers", r.policy.Timers)

	loops, untilStop := errgroup.WithContext(ctx)
	own := []func(context.Context){r.openBatches, r.rereadJobs, r.monitor, r.watchLogEnds, r.watchRivalry, r.logProblems}
	if r.policy.Timers {
		r.applyHalt()
		loops.Go(func() error { return r.owner.Run(untilStop) })
		loops.Go(func() error { return r.ownGates(untilStop) })
		own = append(own, r.followOrders, r.expireMarks)
		for _, watch := range r.retention {
			loops.Go(func() error {
				watch.run(untilStop)
				return nil
			})
		}
	}
	if r.transactions != nil {
		own = append(own, r.transactions.run)
	}
	for _, c := range r.consumers {
		loops.Go(func() error { return c.Run(lasting) })
	}
	for _, loop := range own {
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
		Slots: r.queue.Slots(), Busy: r.queue.Running(), Stuck: int(r.stuck.Load()),
		Budget: r.budget.Limit(), BudgetUsed: r.budget.Used(), Ready: r.Ready() == nil, Gates: r.kinds.emptyGates(),
	}
	if r.phase.Load() != working {
		return s
	}
	if r.owner != nil {
		s.Timers = r.owner.Counts()
		maps.Copy(s.Gates, r.gateOwner.Loads())
	}
	s.Paused, s.CancelMarks = r.orders.view.QueuePaused(), r.orders.view.Counts().Marks
	s.Backlog = r.backlog.current().Backlog
	return s
}
