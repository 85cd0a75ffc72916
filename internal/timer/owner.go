package timer

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/partlog"
)

const (
	defaultMemory = 8 << 20
	minMemory     = 1 << 20
)

// OwnerConfig configures an [Owner]. Its functions are called concurrently, and must not block.
type OwnerConfig struct {
	Kafka                []kgo.Opt
	Control              *kgo.Client // as in partlog.Config
	Owners               int         // as in partlog.Config
	Topic, Group, Target string
	Periodic             []Periodic
	Orders               Orders // may be nil
	Logger               *slog.Logger

	// Malformed returns what to produce to Target in place of a record that cannot
	// be read. By default that is the record itself. A record of a later release is
	// not malformed: it stays in the topic.
	Malformed func(raw *kgo.Record, err error) *kgo.Record

	// OnFire, if set, is called once Target has a timer's record or a tick.
	OnFire func(late time.Duration)

	// Memory bounds the bytes that the owner fetches, caches and is firing, over all
	// its partitions. The default is 8 MiB, and the least is 1 MiB. Beyond it are the
	// index, one decoded batch, and batches that are too large for their share: one
	// from each broker, and one being fired.
	Memory int

	// Session is how long the partitions of an owner that died go without one. The
	// default is 10 s, and a broker refuses less than 6 s unless told otherwise.
	Session time.Duration
}

// Owner fires the timers of the partitions that its group gives it.
type Owner struct {
	cfg     OwnerConfig
	log     *partlog.Owner
	started time.Time

	cacheRoom   *semaphore.Weighted
	firingRoom  *semaphore.Weighted
	firingBytes int64 // all of firingRoom
}

// NewOwner returns an owner that holds no connection or goroutine until it runs.
func NewOwner(cfg OwnerConfig) (*Owner, error) {
	if cfg.Malformed == nil {
		cfg.Malformed = func(raw *kgo.Record, _ error) *kgo.Record { return raw }
	}
	if cfg.OnFire == nil {
		cfg.OnFire = func(time.Duration) {}
	}
	// One eighth is for fetching, two for the cache, three for firing, and two for
	// the requests in which kgo copies what is fired.
	eighth := int64(max(cmp.Or(cfg.Memory, defaultMemory), minMemory) / 8)
	o := &Owner{
		cfg:         cfg,
		started:     time.Now().Round(0),
		cacheRoom:   semaphore.NewWeighted(2 * eighth),
		firingRoom:  semaphore.NewWeighted(3 * eighth),
		firingBytes: 3 * eighth,
	}
	var err error
	o.log, err = partlog.NewOwner(partlog.Config{
		Kafka: cfg.Kafka, Control: cfg.Control, Topic: cfg.Topic, Group: cfg.Group, Target: cfg.Target, Session: cfg.Session,
		Owners:     cfg.Owners,
		Logger:     cmp.Or(cfg.Logger, slog.Default()).With("topic", cfg.Topic),
		FetchBytes: int(eighth),
		WriteBytes: int(4 * eighth), // half for large records and half for small ones
		NewState:   o.newPartition,
		Review:     func(ctx context.Context, state partlog.State) error { return state.(*partition).review(ctx) },
	})
	if err != nil {
		return nil, fmt.Errorf("set up the timers' owner: %w", err)
	}
	return o, nil
}

// Run fires timers until ctx ends, then takes up to about two seconds to finish
// its tombstones and leave the group. It fails only for options that kgo refuses
// or an ACL that is missing at the start. Other errors are retried, and shown by
// [Owner.Problem]. An owner runs once.
func (o *Owner) Run(ctx context.Context) error {
	if err := o.log.Run(ctx); err != nil {
		return fmt.Errorf("fire timers: %w", err)
	}
	return nil
}

// Problem returns what keeps timers from firing, or nil. It matches
// [partlog.ErrNeedsRestart] if the topic or the target has been deleted or recreated.
func (o *Owner) Problem() error { return o.log.Problem() }

// InGroup reports whether the owner would take over at once from others that stop.
func (o *Owner) InGroup() bool { return o.log.InGroup() }

// Counts counts the timers of the partitions that this owner has, as far as it has read them.
func (o *Owner) Counts() Counts {
	var sum Counts
	for _, state := range o.log.States() {
		sum.add(state.(*partition).counts())
	}
	return sum
}
