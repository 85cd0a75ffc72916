// Package tail is the one follower of logs. It knows nothing of what the records mean.
//
// A [Follower] has a goroutine that finds the partitions' leaders, one that looks out for new
// leaders, and one for each broker, which has a single fetch waiting for all of that broker's
// partitions. So following many topics takes one connection to a broker.
//
// What it fetches goes to a [Tail], which keeps a state up to date and says how fresh that is, or to a
// [Stream], whose caller sets the pace. Locks are taken in this order: Follower.mu or Follower.decoding, Tail.mu.
package tail

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
)

const (
	// currentWait is how long the fetches of tails that must stay current wait for a record. Several fit in StaleAfter.
	currentWait = 2 * time.Second

	// lookUpTimeout bounds a request for metadata or offsets, and a fetch beyond its wait.
	lookUpTimeout = 3 * time.Second

	firstRetry = 20 * time.Millisecond
	lastRetry  = 500 * time.Millisecond
)

// Config is what a [Follower] is made with.
type Config struct {
	Client   *kgo.Client // makes the fetches, which wait
	Requests *kgo.Client // makes the requests that are answered at once; the default is Client

	MaxWait time.Duration
	// MaxBytes bounds all brokers' responses together. A broker sends a batch that is larger than its share all the same.
	MaxBytes  int
	Committed bool // as in kafkalog.Request
	// ElectionPoll is how often to ask whether leaders have been replaced. If it is 0, [Follower.NoteLeaders] must be called instead.
	ElectionPoll time.Duration
}

// Follower fetches partitions for its readers. It is safe for concurrent use.
type Follower struct {
	cfg        Config
	ownsClient bool
	ctx        context.Context
	stop       context.CancelFunc
	running    sync.WaitGroup
	reroute    idle.Signal
	decoding   sync.Mutex // held while a decoded batch is in use

	mu       sync.Mutex
	unrouted []*subscription
	brokers  map[int32]*broker
}

// reader takes what is fetched of one partition. Only take may block.
type reader interface {
	// routed is told the partition's leader before the first fetch, and after each failure.
	routed(kafkalog.Leader)
	// next sets where a fetch is to begin, and reports whether that must not wait.
	next(*kafkalog.Part) (behind bool)
	take(ctx context.Context, asked kafkalog.Part, answer kafkalog.Answer, sentAt time.Time) error
	// failed is told why a try has failed, and returns the longest pause before the next.
	failed(error) time.Duration
}

// subscription is one partition that is being followed.
type subscription struct {
	topic     string
	partition int32
	reader    reader
	closed    atomic.Bool

	// The rest is under the follower's lock.
	leader   kafkalog.Leader
	fetchErr error // why it has no leader now
	pause    time.Duration
	retryAt  time.Time
}

// New returns a follower that must be closed. The clients stay the caller's.
func New(cfg Config) *Follower {
	cfg.Requests = cmp.Or(cfg.Requests, cfg.Client)
	f := &Follower{cfg: cfg, reroute: idle.NewSignal(), brokers: map[int32]*broker{}}
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.running.Go(f.route)
	if cfg.ElectionPoll > 0 {
		f.running.Go(f.watchElections)
	}
	return f
}

// NewFollower returns a follower whose tails stay [Tail.Current]. It has a client of its own, which connects when it first has a tail.
func NewFollower(kafka []kgo.Opt) (*Follower, error) {
	return withOwnClient(kafka, Config{MaxWait: currentWait, MaxBytes: 1 << 20, ElectionPoll: 2 * currentWait})
}

func withOwnClient(kafka []kgo.Opt, cfg Config) (_ *Follower, err error) {
	if cfg.Client, err = kgo.NewClient(kafka...); err != nil {
		return nil, err
	}
	f := New(cfg)
	f.ownsClient = true
	return f, nil
}

// Close returns when no reader will be called again.
func (f *Follower) Close() {
	f.stop()
	if f.ownsClient {
		f.cfg.Client.Close()
	}
	f.running.Wait()
}

// Decode shows use the next batch. Compression can make one a thousand times larger, so a follower
// and its users hold one decoded batch at a time, and use must not block. It may keep no record.
func (f *Follower) Decode(batches *kafkalog.Batches, use func([]*kgo.Record)) error {
	f.decoding.Lock()
	defer f.decoding.Unlock()
	return batches.Visit(use)
}

// subscribe begins to follow a partition, whose topic need not exist yet. A partition may have one subscription at a time.
func (f *Follower) subscribe(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unrouted = append(f.unrouted, s)
	f.reroute.Send()
}

// fail has a partition's leader looked up again, after a pause. It needs mu.
func (f *Follower) fail(s *subscription, err error) {
	s.pause = min(max(2*s.pause, firstRetry), s.reader.failed(err))
	s.retryAt = time.Now().Add(s.pause)
	f.unrouted = append(f.unrouted, s)
	f.reroute.Send()
}

// refetch ends the pause or the fetch that a partition waits in.
func (f *Follower) refetch(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.retryAt, s.pause = time.Time{}, 0
	f.reroute.Send()
	if b := f.brokers[s.leader.Broker]; b != nil && slices.Contains(b.subscriptions, s) {
		b.interrupt()
	}
}
