package runner

import (
	"context"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkaopts"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/worker/internal/backlog"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/intake"
	"github.com/shareq-go/shareq/worker/internal/kinds"
	"github.com/shareq-go/shareq/worker/internal/metrics"
	"github.com/shareq-go/shareq/worker/internal/orders"
	"github.com/shareq-go/shareq/worker/internal/policy"
	"github.com/shareq-go/shareq/worker/internal/pool"
	"github.com/shareq-go/shareq/worker/internal/quarantine"
	"github.com/shareq-go/shareq/worker/internal/slots"
	"github.com/shareq-go/shareq/worker/internal/store"
)

// Config is a checked worker.Config for one queue, whose comments apply.
type Config struct {
	Names topology.Set
	Kafka kafkaopts.Options
	Pool  *Pool
	Rank  pool.Rank
	Fair  bool
	Mux   *shareq.Mux
	Keys  *sealing.Keyring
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
	Control  *kgo.Client // for heartbeats, metadata and other requests that a broker answers at once
	Follower *tail.Follower

	// Progress is for the offsets of share groups. A broker takes seconds over those while a group is new or
	// its share coordinator moves, and until then it answers nothing else on that connection.
	Progress *kgo.Client
}

// Runner works one queue.
type Runner struct {
	cfg       Config
	policy    policy.Policy // whole once the phase is working
	kinds     kinds.Table
	metrics   *metrics.Metrics
	queue     *pool.Queue[intake.Job]
	scheduler *share.Scheduler
	scanner   *intake.Scanner
	orders    orders.Orders
	watch     idle.Signal // the monitor has something to look at

	// Set before the phase becomes working.
	startedAt   time.Time
	lasting     context.Context // ends when a drain is over
	stopLasting context.CancelFunc
	loops       []func(context.Context) // that run until then
	store       *store.Store
	claims      *claim.Manager
	lists       *intake.Lists
	suspects    *quarantine.Quarantine
	intake      *intake.Intake
	executor    *slots.Executor
	backlog     *backlog.Meter
	consumers   consumers
	monitor     *monitor
	owners      *owners // nil without timers

	phase    atomic.Int32
	draining atomic.Bool
	resume   func() // of the lists, while the queue is halted
}

// The phases of a runner's life.
const (
	starting int32 = iota
	working
	stopped
)

// maxReported keeps a report, of ids and kinds at their longest, within a topic's default limit.
const maxReported = 1000

// New returns a runner that has not reached Kafka yet. It can be connected and served
// once, and must be closed in any case.
func New(cfg Config) *Runner {
	r := &Runner{cfg: cfg, watch: idle.NewSignal(), policy: policy.Policy{
		Timers: !cfg.Names.DisableTimers, Lease: cfg.Lease,
		Queue: cfg.Names.Queue, Group: cfg.Names.Group, KeepsLetters: !cfg.DisableDeadLetters,
	}}
	r.metrics = metrics.New(cfg.Names.Queue, cfg.Names.Group, r.sample)
	r.kinds = kinds.New(cfg.Mux, cfg.Retry, kinds.Queue{Ordered: cfg.Names.Ordered, Fair: cfg.Fair}, r.metrics)
	// These are called only once there are consumers.
	r.scheduler = share.NewScheduler(func() share.Demand { return r.intake.Demand() }, func(o share.Outlook) { r.intake.SetOutlook(o) })
	work := func(slot int, jobs *pool.Portion[intake.Job]) pool.Result { return r.executor.Work(slot, jobs) }
	r.queue = cfg.Pool.NewQueue(cfg.Rank, work, r.scheduler.Wake)
	r.scanner = cfg.Pool.scan.Join(r.scheduler.Wake)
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
		r.stopLasting()
		r.store.Close()
		r.executor.SetStuck(0)
	}
	r.orders.Close()
	r.scanner.Leave()
	r.queue.Remove()
	r.metrics.Stopped()
}

// Serve works until ctx ends, and then drains. It owns the runner's goroutines, of
// which those that a drain needs outlive ctx. The pool must be started.
func (r *Runner) Serve(ctx context.Context) error {
	r.phase.Store(working)
	r.cfg.Log.Info("the worker has started", "concurrency", r.queue.Slots(), "timers", r.policy.Timers)

	running, untilStop := errgroup.WithContext(ctx)
	if r.owners != nil {
		r.setHalted(r.orders.Halted(time.Now()))
		r.owners.start(untilStop, running)
	}
	for _, c := range r.consumers {
		running.Go(func() error { return c.Run(r.lasting) })
	}
	for _, loop := range r.loops {
		running.Go(func() error {
			loop(r.lasting)
			return nil
		})
	}

	<-untilStop.Done()
	r.drain()
	r.claims.Close()
	r.stopLasting()
	err := running.Wait()
	r.intake.LogUnrescued()
	r.store.Close()
	await(finishTimeout, r.claims.Idle) // their writes have failed and their locks have ended
	r.cfg.Log.Info("the worker has stopped")
	return err
}

// setHalted stops or resumes the lists, and so the fetches, and the owners. One goroutine at a time calls it.
func (r *Runner) setHalted(halted bool) {
	if halted == (r.resume != nil) {
		return
	}
	r.owners.setHalted(halted)
	if halted {
		r.resume = r.lists.Pause()
		r.scanner.Leave()
		r.watch.Send()
		return
	}
	r.resume()
	r.resume = nil
	r.scheduler.Wake()
}

func (r *Runner) report() *control.Report {
	jobs := r.executor.Running()
	return &control.Report{
		Worker: r.cfg.Worker, StartedAt: r.startedAt.UTC(), Slots: r.queue.Slots(), Draining: r.draining.Load(),
		Running: len(jobs), Jobs: jobs[:min(len(jobs), maxReported)],
	}
}

func (r *Runner) sample() metrics.Sample {
	budget := r.queue.Budget()
	s := metrics.Sample{
		Slots: r.queue.Slots(), Busy: r.queue.Running(), Budget: budget.Limit(), BudgetUsed: budget.Used(),
		Ready: r.Ready() == nil, Gates: r.kinds.EmptyGates(),
	}
	if r.phase.Load() != working {
		return s
	}
	if r.owners != nil {
		s.Timers = r.owners.timers.Counts()
		maps.Copy(s.Gates, r.owners.gates.Loads())
	}
	s.Stuck, s.Paused, s.CancelMarks = r.executor.Stuck(), r.orders.QueuePaused(), r.orders.Counts().Marks
	s.Backlog = r.backlog.Current().Backlog
	return s
}

// consumers is those of the queue's topic and the retry topic.
type consumers []*share.Consumer
