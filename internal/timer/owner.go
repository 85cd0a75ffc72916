package timer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	defaultSession = 10 * time.Second
	leaveTimeout   = 500 * time.Millisecond
)

// OwnerConfig configures an [Owner]. Its functions are called concurrently.
type OwnerConfig struct {
	Kafka                []kgo.Opt
	Topic, Group, Target string
	Periodic             []Periodic
	Logger               *slog.Logger

	// Malformed returns what to produce to Target in place of a record that cannot
	// be read. By default that is the record itself.
	Malformed func(raw *kgo.Record, err error) *kgo.Record

	// OnFire, if set, is called once Target has a timer's record or a tick.
	OnFire func(late time.Duration)

	// Memory bounds the bytes that the owner fetches, caches and is firing, over all
	// its partitions. The default is 8 MiB.
	Memory int

	// Session is how long the partitions of an owner that died go without one. The
	// default is 10 s, and a broker refuses less than 6 s unless told otherwise.
	Session time.Duration
}

// Owner fires the timers of the partitions that its group gives it.
type Owner struct {
	cfg            OwnerConfig
	timers, target *producer
	started        time.Time
	partitionCount int
	cached         atomic.Int64
	joined         atomic.Bool
	membership     trouble

	mu         sync.Mutex
	partitions map[int32]*partition
}

// NewOwner returns an owner that holds no connection or goroutine until it runs.
func NewOwner(cfg OwnerConfig) (*Owner, error) {
	if cfg.Topic == "" || cfg.Group == "" || cfg.Target == "" {
		return nil, errors.New("an owner of timers needs a topic, a group and a target")
	}
	if err := kgo.ValidateOpts(cfg.Kafka...); err != nil {
		return nil, fmt.Errorf("check the Kafka options: %w", err)
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default()).With("topic", cfg.Topic)
	cfg.Session = cmp.Or(cfg.Session, defaultSession)
	if cfg.Malformed == nil {
		cfg.Malformed = func(raw *kgo.Record, _ error) *kgo.Record { return raw }
	}
	if cfg.OnFire == nil {
		cfg.OnFire = func(time.Duration) {}
	}
	return &Owner{
		cfg: cfg, timers: newProducer(nil, cfg.Topic), target: newProducer(nil, cfg.Target),
		membership: trouble{log: cfg.Logger}, partitions: map[int32]*partition{},
	}, nil
}

// Run fires timers until ctx ends, then takes up to about two seconds to finish
// its tombstones and leave the group. It fails only for options that kgo refuses
// or a right that is denied at the start. Other trouble is retried, and shown by
// [Owner.Problem]. An owner runs once.
func (o *Owner) Run(ctx context.Context) error {
	o.started = time.Now().Round(0)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	clients, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	kafka := slices.Concat(o.cfg.Kafka, []kgo.Opt{kgo.WithContext(clients)})

	client, err := newProducerClient(kafka)
	if err != nil {
		return fmt.Errorf("create the timer owner's client: %w", err)
	}
	defer client.Close()
	defer hangUp() // before Close, which would wait for a broker that does not answer
	o.timers.client, o.target.client = client, client
	if ready, err := o.awaitTopics(ctx); !ready {
		return err
	}

	member, err := kgo.NewClient(slices.Concat(kafka, o.memberOptions(ctx))...)
	if err != nil {
		return fmt.Errorf("create the timer owner's consumer: %w", err)
	}
	err = o.follow(ctx, member)
	stop()
	o.release(func(int32) bool { return true })
	leave, cancel := context.WithTimeout(clients, leaveTimeout)
	defer cancel()
	_ = member.LeaveGroupContext(leave) // failing that, the session runs out
	hangUp()
	member.Close()
	return err
}

// Problem returns what keeps timers from firing, or nil.
func (o *Owner) Problem() error {
	problem := o.membership.get()
	for _, p := range o.owned() {
		problem = cmp.Or(problem, p.reading.get(), p.writing.get(), p.lane.problem())
	}
	if lanes := o.target.known.Load(); lanes != nil {
		for _, l := range *lanes {
			problem = cmp.Or(problem, l.problem())
		}
	}
	return problem
}

// Counts counts the timers of the partitions that this owner has, as far as it has read them.
func (o *Owner) Counts() Counts {
	var sum Counts
	for _, p := range o.owned() {
		p.mu.Lock()
		sum.add(p.index.counts(time.Now().UnixMicro()))
		p.mu.Unlock()
	}
	return sum
}

func (o *Owner) owned() []*partition {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Values(o.partitions))
}

// awaitTopics waits until both topics exist, and fails if a right on them is missing.
func (o *Owner) awaitTopics(ctx context.Context) (ready bool, err error) {
	for {
		err := o.checkTopics(ctx)
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			return false, err
		}
		if ctx.Err() == nil {
			o.membership.set(err)
		}
		if ready := err == nil; ready || !sleep(ctx, retryPause) {
			return ready, nil
		}
	}
}

func (o *Owner) checkTopics(ctx context.Context) error {
	if err := checkRights(ctx, o.timers, kmsg.ACLOperationRead, kmsg.ACLOperationWrite); err != nil {
		return err
	}
	if err := checkRights(ctx, o.target, kmsg.ACLOperationWrite); err != nil {
		return err
	}
	lanes, err := o.timers.lanes(ctx)
	o.partitionCount = len(lanes)
	return err
}

func checkRights(ctx context.Context, p *producer, needed ...kmsg.ACLOperation) error {
	topic, err := p.describe(ctx)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("look up topic %q: %w", p.topic, err)
	}
	if err == nil {
		needed = slices.DeleteFunc(needed, func(op kmsg.ACLOperation) bool {
			return topic.AuthorizedOperations < 0 || topic.AuthorizedOperations&(1<<op) != 0 // negative: not told
		})
	}
	if len(needed) > 0 {
		return fmt.Errorf("timers need the rights %v on topic %q: %w", needed, p.topic, kerr.TopicAuthorizationFailed)
	}
	return nil
}

// memberOptions choose the classic protocol, in which the member sets the length
// of its session. The consumer only follows the tail: each partition reads its
// past by itself, and no offset is ever committed.
func (o *Owner) memberOptions(ctx context.Context) []kgo.Opt {
	release := func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
		o.release(func(number int32) bool { return slices.Contains(lost[o.cfg.Topic], number) })
	}
	return []kgo.Opt{
		kgo.ConsumerGroup(o.cfg.Group),
		kgo.ConsumeTopics(o.cfg.Topic),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(o.cfg.Session),
		kgo.HeartbeatInterval(o.cfg.Session / 5),
		kgo.RebalanceTimeout(defaultSession + stopGrace),
		kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		kgo.FetchMinBytes(1),
		kgo.FetchMaxWait(30 * time.Second),
		kgo.FetchMaxPartitionBytes(fetchBytes),
		kgo.MaxDecompressBatchBytes(wire.MaxBatchBytes),
		kgo.MetadataMinAge(metadataAge),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, added map[string][]int32) {
			o.acquire(ctx, added[o.cfg.Topic])
		}),
		kgo.OnPartitionsRevoked(release),
		kgo.OnPartitionsLost(release),
		kgo.AdjustFetchOffsetsFn(o.startAtEnd),
	}
}

// startAtEnd fixes where the tail begins, and then has each partition read at least that far.
func (o *Owner) startAtEnd(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	for number := range offsets[o.cfg.Topic] {
		attempt, cancel := context.WithTimeout(ctx, retryPause)
		end, err := o.listOffset(attempt, number, latestOffset)
		cancel()
		if err != nil { // it has no leader, which must not hold up the others
			offsets[o.cfg.Topic][number] = kgo.NewOffset().AtStart()
			continue
		}
		offsets[o.cfg.Topic][number] = kgo.NewOffset().At(end)
		if p := o.partition(number); p != nil {
			signal(p.behind)
		}
	}
	return offsets, nil
}

// follow hands new records to their partitions until ctx ends.
func (o *Owner) follow(ctx context.Context, member *kgo.Client) error {
	for {
		fetches := member.PollFetches(ctx)
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		for _, failure := range fetches.Errors() {
			if errors.Is(failure.Err, kerr.GroupAuthorizationFailed) && !o.joined.Load() {
				return fmt.Errorf("timers need the right READ on group %q: %w", o.cfg.Group, kerr.GroupAuthorizationFailed)
			}
			if session := new(kgo.ErrGroupSession); errors.As(failure.Err, &session) {
				o.membership.set(fmt.Errorf("take part in group %q: %w", o.cfg.Group, session.Err))
			} else if p := o.partition(failure.Partition); p != nil {
				signal(p.behind) // its own read reports the trouble if it lasts
			}
		}
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			if p := o.partition(fetched.Partition); p != nil && len(fetched.Records) > 0 {
				p.offer(fetched.Records)
			}
		})
	}
}

func (o *Owner) partition(number int32) *partition {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.partitions[number]
}

func (o *Owner) acquire(ctx context.Context, numbers []int32) {
	o.joined.Store(true)
	o.membership.set(nil)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, number := range numbers {
		if ctx.Err() == nil && o.partitions[number] == nil {
			o.partitions[number] = o.startPartition(ctx, number)
		}
	}
}

// release returns once the chosen partitions have finished their tombstones.
func (o *Owner) release(chosen func(number int32) bool) {
	leaving := slices.DeleteFunc(o.owned(), func(p *partition) bool { return !chosen(p.number) })
	for _, p := range leaving {
		p.stop()
	}
	for _, p := range leaving {
		<-p.done
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.partitions, func(_ int32, p *partition) bool { return slices.Contains(leaving, p) })
}
