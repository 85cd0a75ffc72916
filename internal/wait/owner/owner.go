package owner

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait"
)

const (
	defaultMemory = 8 << 20
	minMemory     = 1 << 20

	// An owner that remembers jobs looks at the groups' progress once in progressPoll. It
	// allows enqueueLag between a job's timestamp and its arrival in the queue's topic.
	progressPoll = 5 * time.Second
	enqueueLag   = 10 * time.Second

	// timeoutPause lets the timeouts of that time share one look at the backlog.
	timeoutPause = 100 * time.Millisecond

	// mostDueGates take about 5 MiB.
	mostDueGates = 16_000
)

// Config configures an [Owner]. Its functions are called concurrently, and those without a context must not block.
type Config struct {
	Holds wait.Topic
	// These are as in partlog.Config.
	Kafka                []kgo.Opt
	Control              *kgo.Client
	Owners               int
	Topic, Group, Target string
	Session, StopGrace   time.Duration
	AwaitACLs            bool
	Logger               *slog.Logger

	Stepped map[string]bool // as in wait.Config
	Orders  wait.Orders     // may be nil for timers
	Pacer   *Pacer          // if nil, jobs are sent as soon as they are due

	// Memory bounds the bytes that the owner fetches, caches and is sending, over all its partitions. The
	// default is 8 MiB, and the least is 1 MiB. Beyond it are the index, two decoded batches, what it fetches of an
	// ordered queue, and batches that are too large for their share: one from each broker, and one being sent.
	Memory int

	// For timers.
	Periodic []Periodic
	OnFire   func(late time.Duration) // if set, is called once Target has a timer's job or a tick

	// For gates.
	Rules           wait.Rules
	Spread          int    // as in wait.Config
	OrderedQueue    string // its topic; "" unless the queue is ordered
	OnBatchDone     func()
	OnSignalDropped func()
	// SyncOrders returns once Orders has every cancellation that was confirmed before the call.
	SyncOrders func(context.Context) error
	// AwaitBacklogs returns a moment whose backlogs every job has left. That is the moment of the
	// call, unless it has finished a wait that an earlier worker began.
	AwaitBacklogs func(context.Context) (time.Time, error)
	// AwaitSignals is the same for the backlogs that a signal can be in.
	AwaitSignals func(context.Context) (time.Time, error)
}

// Owner sends the due jobs of the partitions that its group gives it.
type Owner struct {
	cfg     Config
	log     *partlog.Owner
	started time.Time
	owned   atomic.Int32 // partitions
	cache   *cache
	inCode  map[string]bool // the names of Periodic

	dueGates atomic.Int64 // of all partitions
	timeouts idle.Signal  // some have passed

	sendRoom  *semaphore.Weighted // for the records of the steps that are being read or sent
	sendBytes int64               // all of sendRoom

	expiring atomic.Pointer[map[int32]int64]
	decoding *semaphore.Weighted // held by a mover while it has a large batch decoded
}

// New returns an owner that holds no connection or goroutine until it runs.
func New(cfg Config) (*Owner, error) {
	if cfg.OnFire == nil {
		cfg.OnFire = func(time.Duration) {}
	}
	// One eighth is for fetching, three for the cache, three for sending, and one for
	// the requests in which kgo copies what is sent.
	eighth := max(cmp.Or(cfg.Memory, defaultMemory), minMemory) / 8
	o := &Owner{
		cfg:       cfg,
		started:   time.Now().Round(0),
		cache:     newCache(3 * eighth),
		sendRoom:  semaphore.NewWeighted(int64(3 * eighth)),
		sendBytes: int64(3 * eighth),
		decoding:  semaphore.NewWeighted(1),
		timeouts:  idle.NewSignal(),
	}
	o.inCode = map[string]bool{}
	for _, schedule := range cfg.Periodic {
		o.inCode[schedule.Name] = true
	}
	var err error
	o.log, err = partlog.NewOwner(partlog.Config{
		Kafka: cfg.Kafka, Control: cfg.Control, Owners: cfg.Owners, AwaitACLs: cfg.AwaitACLs,
		Session: cfg.Session, StopGrace: cfg.StopGrace,
		Topic: cfg.Topic, Group: cfg.Group, Target: cfg.Target,
		Logger:     cmp.Or(cfg.Logger, slog.Default()).With("topic", cfg.Topic),
		FetchBytes: eighth,
		WriteBytes: 2 * eighth, // half for large records and half for small ones
		NewState:   o.newPartition,
		Review:     func(ctx context.Context, state partlog.State) error { return state.(*partition).review(ctx) },
	})
	if err != nil {
		return nil, fmt.Errorf("set up the owner of topic %q: %w", cfg.Topic, err)
	}
	return o, nil
}

// IsFull reports whether so many keys have a job due that the worker should take those before new ones. Bringing
// jobs to their gates is quicker than running them, so a backlog with a key for each job would all come to be in memory.
func (o *Owner) IsFull() bool { return o.dueGates.Load() > mostDueGates }

// Run is as that of a partlog.Owner.
func (o *Owner) Run(ctx context.Context) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if o.cfg.Holds == wait.Gates {
		following.Go(func() { o.followProgress(ctx) })
		following.Go(func() { o.followSignals(ctx) })
	}
	if err := o.log.Run(ctx); err != nil {
		return fmt.Errorf("send the jobs that wait in topic %q: %w", o.cfg.Topic, err)
	}
	return nil
}

// followProgress lets gates forget the jobs that have ended, once no job can turn up that
// was enqueued early enough to be skipped for them. A backlog can be days long.
func (o *Owner) followProgress(ctx context.Context) {
	for idle.Sleep(ctx, idle.Pause(progressPoll)) {
		remembering := slices.DeleteFunc(o.partitions(), func(p *partition) (needless bool) {
			p.locked(func(m *wait.Machine) { needless = !m.CouldForget(time.Now().Add(-enqueueLag)) })
			return needless
		})
		if len(remembering) == 0 {
			continue
		}
		passed, err := o.cfg.AwaitBacklogs(ctx)
		if err != nil { // the worker shows a backlog that cannot be read
			continue
		}
		for _, p := range remembering {
			p.tell(ctx, func(m *wait.Machine) { m.NotePassed(passed.Add(-enqueueLag)) })
		}
	}
}

// followSignals lets waits time out, once no signal from before their timeouts can still be on its way.
func (o *Owner) followSignals(ctx context.Context) {
	for o.timeouts.Await(ctx) {
		arrivedBy, err := o.cfg.AwaitSignals(ctx)
		pause := timeoutPause
		if err != nil { // the worker shows a backlog that cannot be read
			pause = partlog.RetryPause
		}
		for _, p := range o.partitions() {
			if err == nil && p.awaitsSignals() {
				p.tell(ctx, func(m *wait.Machine) { m.NoteSignalsArrived(arrivedBy) })
			}
			if p.awaitsSignals() {
				o.timeouts.Send()
			}
		}
		idle.Sleep(ctx, pause)
	}
}

func (o *Owner) partitions() (all []*partition) {
	for _, state := range o.log.States() {
		all = append(all, state.(*partition))
	}
	return all
}

// Problem returns what keeps due jobs from being sent, or nil. It matches
// [partlog.ErrNeedsRestart] if the topic or the target has been deleted or recreated.
func (o *Owner) Problem() error { return o.log.Problem() }

// InGroup reports whether the owner would take over at once from others that stop.
func (o *Owner) InGroup() bool { return o.log.InGroup() }

// Owns reports whether the owner has a partition now.
func (o *Owner) Owns(partition int32) bool { return o.log.States()[partition] != nil }

// SetHalted stops or resumes the owner's work. Jobs that are being sent go on.
func (o *Owner) SetHalted(halted bool) { o.log.SetHalted(halted) }

// Review has the owner ask its orders, soon, about the waits that some changes may be about. It asks
// about each wait as it reads it anyway.
func (o *Owner) Review(changes wait.Changes) {
	for _, p := range o.partitions() {
		p.locked(func(*wait.Machine) { p.changes.Add(changes) })
	}
	o.log.Review()
}

// Counts counts the waits of the partitions that this owner has, as far as it has read them.
func (o *Owner) Counts() (sum wait.Counts) {
	for _, p := range o.partitions() {
		p.locked(func(m *wait.Machine) { sum.Add(m.Counts(time.Now())) })
	}
	return sum
}

// Load is the state of one rule's gates.
type Load struct {
	wait.Counts
	// LongestHold is how long a permit has been held, of the gates that have had to keep another job out.
	LongestHold time.Duration
}

// Loads is [Owner.Counts] by rule. The rules that the worker does not know have no name, so that they are few.
func (o *Owner) Loads() map[rule.ID]Load {
	loads, now := map[rule.ID]Load{}, time.Now()
	add := func(g wait.Gate) {
		id := g.Rule.ID
		if !o.cfg.Rules.Knows(id) {
			id.Name = ""
		}
		load := loads[id]
		load.Add(g.Counts)
		if g.Contended && g.Holding > 0 {
			load.LongestHold = max(load.LongestHold, now.Sub(g.HeldSince))
		}
		loads[id] = load
	}
	for _, p := range o.partitions() {
		p.locked(func(m *wait.Machine) {
			for g := range m.Gates(now) {
				add(g)
			}
			if homes := m.HomeCounts(now).Counts(); homes != (wait.Counts{}) {
				add(wait.Gate{Rule: rule.Rule{ID: rule.ID{Type: rule.Steps}}, Counts: homes})
			}
		})
	}
	return loads
}
