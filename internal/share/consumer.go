package share

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
)

const (
	// closeTimeout bounds the last acknowledgements and the leaving of the group.
	closeTimeout = 2 * time.Second

	// leaveReserve is the part of closeTimeout that acknowledgements cannot use up.
	leaveReserve = 250 * time.Millisecond
)

// Config is what a consumer needs.
type Config struct {
	Kafka        []kgo.Opt
	Control      *kgo.Client // for heartbeats and metadata; consumers can share one
	Progress     *kgo.Client // for the group's offsets, which can be slow and must hold up no heartbeat
	Group, Topic string
	Window       int // the broker's share.partition.max.record.locks
	Scheduler    *Scheduler

	// AssignedOnly keeps the consumer from fetching from other members' partitions.
	AssignedOnly bool

	// Slotless means that the records need no slot, and are fetched by [Demand.Slotless].
	Slotless bool

	// Yields, if set, reports whether the consumer is to leave the demand to others for now. It must not block.
	Yields func() bool

	// Late says which delivery counts are kept apart, in batches marked Late.
	Late func(deliveries int) bool

	// Deliver and Report are called by several sessions at once, and must not block.
	Deliver func([]Batch)
	Report  func(Tally)
}

// Consumer is one member of a share group. Its sessions have a kgo client to themselves,
// because a broker ties each to a connection.
type Consumer struct {
	cfg          Config
	client       *kgo.Client
	decompressor kgo.Decompressor
	member       string
	started      time.Time

	absent          atomic.Bool
	presenceChanged idle.Signal
	assignment      atomic.Pointer[[]partitionID]
	initialised     initialised
	reassigned      idle.Signal
	staleRoutes     idle.Signal
	everJoined      atomic.Bool
	everRouted      atomic.Bool
	expiring        atomic.Pointer[map[int32]int64] // nil while no records are

	groupTrouble, routeTrouble trouble

	mu       sync.Mutex
	sessions map[int32]*session
}

// NewConsumer returns a consumer that does nothing until it runs.
func NewConsumer(cfg Config) *Consumer {
	c := &Consumer{
		cfg:             cfg,
		member:          topology.NewMemberID(cfg.Topic),
		started:         time.Now().Add(-time.Second), // so that no moment on the clock is zero
		presenceChanged: idle.NewSignal(),
		initialised:     initialised{wanted: idle.NewSignal(), known: map[partitionID]bool{}},
		reassigned:      idle.NewSignal(),
		staleRoutes:     idle.NewSignal(),
		sessions:        map[int32]*session{},
	}
	c.assignment.Store(new([]partitionID))
	cfg.Scheduler.addJoining(+1)
	return c
}

// Run fetches as the scheduler allows until ctx ends. Then it sends the last acknowledgements,
// releases what has none, and leaves the group. It returns an error only for what
// no retry can fix.
func (c *Consumer) Run(ctx context.Context) error {
	// A closed connection takes its session along, and while the share coordinator
	// moves, a healthy broker can sit on an acknowledgement for 15 seconds.
	client, err := kgo.NewClient(append(slices.Clone(c.cfg.Kafka), kgo.ConnIdleTimeout(30*time.Second), kgo.RequestTimeoutOverhead(20*time.Second))...)
	if err != nil {
		return err
	}
	defer client.Close()
	c.client, c.decompressor = client, kafkalog.Decompressor(client)

	closing, endClosing := context.WithCancel(context.WithoutCancel(ctx))
	defer endClosing()
	wire, hangUp := context.WithCancel(closing)
	defer hangUp()
	loops, ctx := errgroup.WithContext(ctx)
	var closer errgroup.Group
	closer.Go(func() error {
		<-ctx.Done()
		idle.Sleep(closing, closeTimeout-leaveReserve)
		hangUp()
		idle.Sleep(closing, leaveReserve)
		endClosing()
		return nil
	})
	member := &membership{Consumer: c}
	loops.Go(func() error { return member.run(ctx, wire) })
	loops.Go(func() error {
		c.route(ctx, func(s *session) { loops.Go(func() error { return s.run(ctx, wire) }) })
		return nil
	})
	loops.Go(func() error {
		c.askForInitialised(ctx)
		return nil
	})
	err = loops.Wait()
	member.leave(closing)
	endClosing()
	return errors.Join(err, closer.Wait())
}

// SetAbsent gives the consumer's partitions to other members, or asks for some
// again. It keeps its locks either way.
func (c *Consumer) SetAbsent(absent bool) {
	if c.absent.Swap(absent) != absent {
		c.presenceChanged.Send()
	}
}

// IsSlotless returns what its Config says.
func (c *Consumer) IsSlotless() bool { return c.cfg.Slotless }

// Joining reports whether the consumer is asking a group that may yet refuse it for good.
func (c *Consumer) Joining() bool { return !c.everJoined.Load() && !c.absent.Load() }

// Started reports whether the consumer has ever had a partition to fetch from.
func (c *Consumer) Started() bool { return c.everRouted.Load() }

// Problem returns what has kept the consumer from working for some seconds, or nil.
func (c *Consumer) Problem() error {
	problems := []error{c.groupTrouble.lasting(), c.routeTrouble.lasting()}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sessions {
		problems = append(problems, s.trouble.lasting())
	}
	return errors.Join(problems...)
}

// Refusal returns why a broker has for some time not served other members' partitions, or nil.
func (c *Consumer) Refusal() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sessions {
		if err := s.refusal.Load(); err != nil {
			return *err
		}
	}
	return nil
}

func (c *Consumer) now() time.Duration { return time.Since(c.started) }
