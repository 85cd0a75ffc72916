package gate

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	minMemory = 1 << 20

	// An owner that remembers jobs looks at the groups' progress once in progressPoll. It
	// allows enqueueLag between a job's timestamp and its arrival in the queue's topic.
	progressPoll = 5 * time.Second
	enqueueLag   = 10 * time.Second
)

// Orders is the queue's cancellations.
type Orders interface {
	// Cancels reports whether Check may find a job cancelled. Neither blocks.
	Cancels() bool
	Check(*wire.Copy) (cancelled, paused bool)
}

// OwnerConfig configures an [Owner].
type OwnerConfig struct {
	Kafka                []kgo.Opt
	Control              *kgo.Client // for requests that are answered at once
	Owners               int         // as in partlog.Config
	Topic, Group, Target string
	Rules                Rules
	Logger               *slog.Logger

	// OrderedQueue, if set, is the topic whose records the owner moves to their gates.
	OrderedQueue string

	// SyncOrders returns once Orders has every cancellation that was confirmed before the call.
	Orders     Orders
	SyncOrders func(context.Context) error

	// AwaitBacklogs returns a moment whose backlogs every job has left. That is the moment of the
	// call, unless it has finished a wait that an earlier worker began.
	AwaitBacklogs func(context.Context) (time.Time, error)

	// OnBatchDone is called when a callback has been sent. It must not block.
	OnBatchDone func()

	// Memory bounds the bytes that the owner fetches, caches and is sending; the least is
	// 1 MiB. Beyond it are the index, one decoded batch, and what it fetches of an ordered queue.
	Memory int
}

// Owner lets jobs through the gates of the partitions that its group gives it.
type Owner struct {
	cfg   OwnerConfig
	log   *partlog.Owner
	cache cache
	owned atomic.Int32 // partitions

	expiring atomic.Pointer[map[int32]int64]

	sendRoom *semaphore.Weighted
	maxCost  int64 // leaves a quarter of sendRoom to others
}

// NewOwner returns an owner that holds no connection or goroutine until it runs.
func NewOwner(cfg OwnerConfig) (*Owner, error) {
	// One eighth is for fetching, four for the cache, two for sending, and one for
	// the requests in which kgo copies what is sent.
	eighth := max(cfg.Memory, minMemory) / 8
	o := &Owner{
		cfg:      cfg,
		cache:    cache{limit: 4 * eighth, values: map[wire.EntryKey][]byte{}},
		sendRoom: semaphore.NewWeighted(int64(2 * eighth)),
		maxCost:  int64(2*eighth) / 4 * 3,
	}
	var err error
	o.log, err = partlog.NewOwner(partlog.Config{
		Kafka: cfg.Kafka, Control: cfg.Control, Owners: cfg.Owners, Topic: cfg.Topic, Group: cfg.Group, Target: cfg.Target,
		Logger:     cmp.Or(cfg.Logger, slog.Default()).With("topic", cfg.Topic),
		FetchBytes: eighth,
		WriteBytes: 2 * eighth, // half for large records and half for small ones
		NewState:   o.newPartition,
		Review:     func(ctx context.Context, state partlog.State) error { return state.(*partition).review(ctx) },
	})
	if err != nil {
		return nil, fmt.Errorf("set up the gates' owner: %w", err)
	}
	return o, nil
}

// Run is as partlog.Owner's.
func (o *Owner) Run(ctx context.Context) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following.Go(func() { o.followProgress(ctx) })
	if err := o.log.Run(ctx); err != nil {
		return fmt.Errorf("let jobs through gates: %w", err)
	}
	return nil
}

// followProgress lets gates forget the jobs that have ended, once no job can turn up that
// was enqueued early enough to be skipped for them. A backlog can be days long.
func (o *Owner) followProgress(ctx context.Context) {
	for partlog.Sleep(ctx, idle.Pause(progressPoll)) {
		enqueued := time.Now().Add(-enqueueLag).UnixMicro()
		var remembering []*partition
		for _, p := range o.partitions() {
			p.locked(func(m *machine) {
				if m.windows.next() <= enqueued {
					remembering = append(remembering, p)
				}
			})
		}
		if len(remembering) == 0 {
			continue
		}
		passed, err := o.cfg.AwaitBacklogs(ctx)
		if err != nil { // the worker shows a backlog that cannot be read
			continue
		}
		for _, p := range remembering {
			p.notePassed(ctx, passed.Add(-enqueueLag).UnixMicro())
		}
	}
}

func (o *Owner) partitions() (all []*partition) {
	for _, state := range o.log.States() {
		all = append(all, state.(*partition))
	}
	return all
}

// Problem returns what keeps jobs from their gates or from passing them, or nil.
func (o *Owner) Problem() error { return o.log.Problem() }

// InGroup reports whether the owner would take over at once from others that stop.
func (o *Owner) InGroup() bool { return o.log.InGroup() }

// SetHalted stops or resumes the owner's work. Jobs that are being sent go on.
func (o *Owner) SetHalted(halted bool) { o.log.SetHalted(halted) }

// Review has the owner ask its [Orders] about every waiting job, soon. It asks about each
// one as it reads it anyway.
func (o *Owner) Review() { o.log.Review() }

// Load is the state of one rule's gates.
type Load struct {
	Counts

	// LongestHold is how long a permit has been held, of the gates that have had to keep another job out.
	LongestHold time.Duration
}

// Loads returns the state of the partitions that this owner has, as far as it has read them.
// The rules that the worker does not know have no name, so that they are few.
func (o *Owner) Loads() map[rule.ID]Load {
	loads, now := map[rule.ID]Load{}, time.Now()
	for _, p := range o.partitions() {
		p.locked(func(m *machine) {
			for _, g := range m.gates {
				s, id := g.summary(), g.rule.ID
				if !o.cfg.Rules.Knows(id) {
					id.Name = ""
				}
				load := loads[id]
				load.add(s.Counts)
				if s.contended && s.Holding > 0 {
					load.LongestHold = max(load.LongestHold, now.Sub(s.HeldSince))
				}
				loads[id] = load
			}
		})
	}
	return loads
}
