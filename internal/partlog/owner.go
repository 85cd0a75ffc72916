package partlog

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

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/tail"
)

// fetchWait is long, since each fetch is work for a process that is otherwise idle.
const fetchWait = 10 * time.Second

// State is what an owner keeps of one partition, for as long as it has it.
type State interface {
	// State has Reset called after Run too.
	tail.State

	// Restore may fill the empty state from what an earlier owner has stored. It returns the offset
	// that the log goes on from, and when the state was that of the log; or else 0.
	Restore(ctx context.Context) (next int64, asOf time.Time)

	// Run acts on the state until ctx ends. It then finishes its writes, which have
	// until [Partition.Writes] ends. The next owner starts once Run has returned.
	Run(ctx context.Context)
}

// Config configures an [Owner].
type Config struct {
	Kafka        []kgo.Opt
	Control      *kgo.Client // if set, follows the metadata, so that an idle owner needs a connection less
	Owners       int         // in the process, each of a topic of its own
	Topic, Group string
	Target       string // the topic to which the states send their results
	Logger       *slog.Logger

	// Session is how long the partitions of an owner that died go without one. The
	// default is 10 s, and a broker refuses less than 6 s unless told otherwise.
	Session time.Duration

	// StopGrace is for the last writes when the owner stops. A job that was sent is repeated unless they are confirmed.
	// The default, and the most, is Session: the owner's other partitions wait meanwhile, as after a crash.
	StopGrace time.Duration

	// AwaitACLs makes an ACL that is missing at the start a problem like any other. It is for an owner that
	// may start long after its process, which would otherwise end in the middle of its work.
	AwaitACLs bool

	// FetchBytes bounds what is being fetched, as tail.Config.MaxBytes does.
	FetchBytes int

	// WriteBytes bounds what each of the owner's two writers has in flight.
	WriteBytes int

	// NewState is called for each partition that the owner is given.
	NewState func(*Partition) State

	// Review carries out [Owner.Review] for one state. After an error it is called again.
	Review func(context.Context, State) error
}

// Owner keeps the states of the partitions that its group gives it.
type Owner struct {
	cfg         Config
	log, target *Writer
	joined      atomic.Bool
	reviews     idle.Signal
	halt        halt
	scanning    *semaphore.Weighted

	topicProblem, groupProblem problem
	troubledAt                 atomic.Int64 // see [Partition.TroubledAt]

	// Run sets these before it starts a goroutine that reads them.
	client    *kgo.Client // writes, and makes the requests that are answered at once
	member    *kgo.Client // takes part in the group, and makes the fetches that wait
	follower  *tail.Follower
	retention time.Duration
	stop      context.CancelFunc

	mu         sync.Mutex
	topics     [2]watchedTopic // the log, and the target
	count      int             // of the log's partitions
	grown      chan struct{}   // closed when partitions are added
	partitions map[int32]*Partition
}

// NewOwner returns an owner that holds no connection or goroutine until it runs.
func NewOwner(cfg Config) (*Owner, error) {
	if cfg.Topic == "" || cfg.Group == "" || cfg.Target == "" {
		return nil, errors.New("an owner needs a topic, a group and a target")
	}
	if err := kgo.ValidateOpts(cfg.Kafka...); err != nil {
		return nil, fmt.Errorf("check the Kafka options: %w", err)
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.Session = cmp.Or(cfg.Session, defaultSession)
	cfg.StopGrace = min(cmp.Or(cfg.StopGrace, cfg.Session), cfg.Session)
	return &Owner{
		cfg:          cfg,
		log:          newWriter(nil, cfg.Topic, cfg.WriteBytes),
		target:       newWriter(nil, cfg.Target, cfg.WriteBytes),
		reviews:      idle.NewSignal(),
		scanning:     semaphore.NewWeighted(1),
		topicProblem: problem{log: cfg.Logger},
		groupProblem: problem{log: cfg.Logger},
		topics:       [2]watchedTopic{{name: cfg.Topic}, {name: cfg.Target}},
		grown:        make(chan struct{}),
		partitions:   map[int32]*Partition{},
	}, nil
}

// Run owns partitions until ctx ends, then takes up to Config.StopGrace to let their
// states finish, and half a second to leave the group. It fails only for options that kgo
// refuses or, without Config.AwaitACLs, an ACL that is missing at the start. Other
// errors are retried, and shown by [Owner.Problem]. An owner runs once.
func (o *Owner) Run(ctx context.Context) error {
	if err := o.run(ctx); err != nil {
		return err
	}
	<-ctx.Done() // after a topic was recreated, the owner has only its problem to show
	return nil
}

func (o *Owner) run(ctx context.Context) (err error) {
	ctx, o.stop = context.WithCancel(ctx)
	defer o.stop()
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	kafka := slices.Concat(o.cfg.Kafka, []kgo.Opt{kgo.WithContext(connected)})

	if o.client, err = newProducer(kafka); err != nil {
		return fmt.Errorf("create the owner's client: %w", err)
	}
	defer o.client.Close()
	defer disconnect() // before Close, which would wait for a broker that does not answer
	o.log.client = o.client
	o.target.client = o.client
	if ready, err := o.awaitTopics(ctx); !ready {
		return err
	}
	o.retention = readRetention(ctx, o.client, o.cfg.Topic)

	o.mu.Lock() // kgo may assign partitions before NewClient returns
	o.member, err = kgo.NewClient(slices.Concat(kafka, o.memberOptions(ctx))...)
	if err == nil {
		o.follower = tail.New(tail.Config{
			Client: o.member, Requests: cmp.Or(o.cfg.Control, o.client), MaxWait: fetchWait, MaxBytes: o.cfg.FetchBytes,
		})
	}
	o.mu.Unlock()
	if err != nil {
		return fmt.Errorf("create the owner's group member: %w", err)
	}
	var watcher sync.WaitGroup
	watcher.Go(func() { o.watch(ctx) })
	watcher.Go(func() { o.runReviews(ctx) })
	err = o.reportGroupErrors(ctx)

	o.stop()
	watcher.Wait()
	o.release(func(int32) bool { return true })
	var stopFollowing sync.WaitGroup
	stopFollowing.Go(o.follower.Close) // a fetch from a broker that does not answer ends only with the client
	defer stopFollowing.Wait()
	o.leave(connected)
	disconnect()
	o.member.Close()
	return err
}

// Problem returns what keeps the owner from its work, or nil. An error that matches
// [ErrNeedsRestart] comes before any other.
func (o *Owner) Problem() error {
	problem := cmp.Or(o.topicProblem.get(), o.groupProblem.get())
	for _, p := range o.owned() {
		problem = cmp.Or(problem, p.fetchProblem.get(), p.endProblem.get(), p.stateProblem.get())
	}
	return cmp.Or(problem, o.log.Problem(), o.target.Problem())
}

// States returns the states of the partitions that the owner has now, by partition.
func (o *Owner) States() map[int32]State {
	states := map[int32]State{}
	for _, p := range o.owned() {
		states[p.Number] = p.state
	}
	return states
}

// Log returns the writer of the owned topic, for the states to use.
func (o *Owner) Log() *Writer { return o.log }

// Target returns the writer of the target, for the states to use.
func (o *Owner) Target() *Writer { return o.target }

func (o *Owner) owned() []*Partition {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Values(o.partitions))
}

func (o *Owner) acquire(ctx context.Context, numbers []int32) {
	o.joined.Store(true)
	o.groupProblem.set(nil)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, number := range numbers {
		if ctx.Err() == nil && o.partitions[number] == nil {
			o.partitions[number] = o.startPartition(ctx, number)
		}
	}
}

// release returns once the states of the chosen partitions have finished.
func (o *Owner) release(chosen func(number int32) bool) {
	leaving := slices.DeleteFunc(o.owned(), func(p *Partition) bool { return !chosen(p.Number) })
	for _, p := range leaving {
		p.stop()
	}
	for _, p := range leaving {
		<-p.done
	}
}

// remove stops following a partition whose state has finished.
func (o *Owner) remove(p *Partition) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p.tail.Close()
	p.state.Reset()
	delete(o.partitions, p.Number)
}
