package tail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// StaleAfter is how long a state counts as current after it was last seen to be whole.
	StaleAfter = 8 * time.Second

	lastRetryIfMissing = 10 * time.Second
)

// State is what is kept of a partition. Its methods are called one at a time, and must not block.
type State interface {
	// Apply takes in the next record, and may keep none of its bytes.
	Apply(*kgo.Record)
	// Reset forgets all that was applied, before the partition is read from its start again.
	Reset()
}

// Options are those of one [Tail]. Its functions may be nil, and must not block.
type Options struct {
	// MaxGap is half of the time for which the topic keeps tombstones. The default is kafkalog.MaxGap.
	MaxGap time.Duration
	// OnFetch is told the result of each try at reading.
	OnFetch  func(error)
	OnReread func(why error)
}

// Tail keeps a state up to date with one partition.
type Tail struct {
	follower     *Follower
	subscription subscription
	state        State
	opts         Options

	lost         atomic.Bool
	currentUntil atomic.Int64 // Unix nanoseconds, since the monotonic clock stands still in a suspended machine

	mu         sync.Mutex
	topicID    [16]byte
	offset     int64  // the next to apply
	afterEpoch *int32 // of the record before that, if it is known
	resets     int
	behind     bool      // the next fetch must not wait
	wholeAt    time.Time // the state has every record that was confirmed before then; zero until it has been at the end
	// A record that has been applied can lose its tombstone to compaction, but no sooner than delete.retention.ms
	// after trustedAt. That is wholeAt, or else when the first batch was applied; zero before that.
	trustedAt time.Time
	maxGap    time.Duration // how long after trustedAt a compacted log is still believed
	problem   error
	goneAt    time.Time     // since when the topic has been missing
	changed   chan struct{} // nil if nobody waits
}

// Follow reads a partition into a state, from its start.
func (f *Follower) Follow(topic string, partition int32, state State) *Tail {
	t := f.NewTail(topic, partition, state, Options{})
	t.Start(0, time.Time{})
	return t
}

// NewTail returns a tail that reads nothing until it is started.
func (f *Follower) NewTail(topic string, partition int32, state State, opts Options) *Tail {
	opts.MaxGap = cmp.Or(opts.MaxGap, kafkalog.MaxGap)
	t := &Tail{follower: f, state: state, opts: opts, maxGap: opts.MaxGap}
	t.subscription.topic, t.subscription.partition, t.subscription.reader = topic, partition, t
	return t
}

// Start begins to read at an offset. If that is not 0, the state must be what the log had up to there at a time.
func (t *Tail) Start(offset int64, asOf time.Time) {
	t.mu.Lock()
	t.offset, t.trustedAt = offset, asOf
	t.announce()
	t.mu.Unlock()
	t.follower.subscribe(&t.subscription)
}

// Close ends the following. The state is not called again.
func (t *Tail) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subscription.closed.Store(true)
}

// Lost reports whether the topic has been deleted or recreated since it was first read. The tail
// follows a recreated topic, but its state then lacks all that the old one held.
func (t *Tail) Lost() bool { return t.lost.Load() }

// Problem returns why the last try at reading failed, or nil.
func (t *Tail) Problem() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.problem
}

// Reread resets the state and reads the partition from its start, because the log
// is not the one that was applied. A broker can lose the end of a log.
func (t *Tail) Reread(why error) {
	t.mu.Lock()
	t.restartAt(0, why)
	t.mu.Unlock()
	t.follower.refetch(&t.subscription)
}

func (t *Tail) routed(leader kafkalog.Leader) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.topicID != [16]byte{} && t.topicID != leader.TopicID && (t.offset > 0 || !t.wholeAt.IsZero()) {
		t.lost.Store(true)
		t.restartAt(0, kafkalog.ErrRecreated)
	}
	t.topicID, t.behind, t.goneAt = leader.TopicID, true, time.Time{}
}

func (t *Tail) next(part *kafkalog.Part) (behind bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	part.From.Offset, part.AfterEpoch = t.offset, t.afterEpoch
	staysCurrent := t.follower.cfg.MaxWait <= currentWait
	return t.behind || (staysCurrent && t.UntilStale() < StaleAfter/2)
}

func (t *Tail) take(ctx context.Context, asked kafkalog.Part, answer kafkalog.Answer, sentAt time.Time) error {
	if errors.Is(answer.Err, kerr.OffsetOutOfRange) {
		return t.findStart(ctx, asked.From)
	}
	if _, wasCutOff := errors.AsType[*kafkalog.TruncatedError](answer.Err); wasCutOff { // though it may have grown past the offset again
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.offset == asked.From.Offset {
			t.restartAt(0, answer.Err)
		}
		return nil
	}
	if answer.Err != nil {
		return answer.Err
	}
	batches := answer.Batches
	for batches.More() {
		from, applied := batches.Offset(), false
		err := t.follower.Decode(batches, func(records []*kgo.Record) { applied = t.apply(from, records, batches.Offset(), sentAt) })
		if !applied {
			return err
		}
	}
	t.noteEnd(batches.Offset(), answer.End, sentAt)
	return nil
}

// apply takes in a batch that goes from one offset up to the next, and reports whether it did.
func (t *Tail) apply(from int64, records []*kgo.Record, next int64, sentAt time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subscription.closed.Load() || t.offset != from {
		return false
	}
	if t.trustedAt.IsZero() {
		t.trustedAt = sentAt.Round(0)
	}
	compacted := int64(len(records)) < next-from
	if gap := time.Since(t.trustedAt); compacted && gap > t.maxGap {
		t.maxGap *= 2 // or a partition that takes longer to read would never be finished
		t.restartAt(0, fmt.Errorf("the reader was behind for %v, and compaction may have removed a tombstone", gap.Round(time.Second)))
		return false
	}
	for _, record := range records {
		t.state.Apply(record)
	}
	t.offset, t.afterEpoch = next, nil
	if len(records) > 0 {
		t.afterEpoch = epochBefore(next, records[len(records)-1])
	}
	t.announce()
	return true
}

// noteEnd takes in the end that the log had after a request was sent, which has been read up to an offset.
func (t *Tail) noteEnd(readTo, end int64, sentAt time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.offset != readTo {
		return
	}
	t.behind, t.problem = false, nil
	if t.opts.OnFetch != nil {
		t.opts.OnFetch(nil)
	}
	if t.offset < end {
		return
	}
	t.wholeAt, t.trustedAt, t.maxGap = sentAt.Round(0), sentAt.Round(0), t.opts.MaxGap
	// The clock is read last, so that whoever has seen the state stale hears of this.
	if wasStale := t.currentUntil.Swap(sentAt.Add(StaleAfter).UnixNano()) <= time.Now().UnixNano(); wasStale {
		t.announce()
	}
}

// findStart handles an offset that retention has passed, or that the log has lost.
func (t *Tail) findStart(ctx context.Context, from wire.Position) error {
	ctx, cancel := context.WithTimeout(ctx, currentWait+lookUpTimeout)
	defer cancel()
	start, startErr := kafkalog.Start(ctx, t.follower.cfg.Requests, from.Topic, from.Partition)
	end, endErr := kafkalog.End(ctx, t.follower.cfg.Requests, from.Topic, from.Partition)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if start <= from.Offset && from.Offset <= end { // the broker contradicts itself, or does not know the epoch
		t.afterEpoch = nil
		return kerr.OffsetOutOfRange
	}
	switch {
	case t.offset != from.Offset:
	case t.offset == 0: // nothing has been applied
		t.offset = start
		t.announce()
	default:
		t.restartAt(start, fmt.Errorf("%s is outside the log", from))
	}
	return nil
}

func (t *Tail) failed(err error) (longestPause time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.problem = fmt.Errorf("read partition %d of topic %q: %w", t.subscription.partition, t.subscription.topic, err)
	if t.opts.OnFetch != nil && !t.subscription.closed.Load() && t.follower.ctx.Err() == nil {
		t.opts.OnFetch(t.problem)
	}
	if !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return lastRetry
	}
	if t.goneAt.IsZero() {
		t.goneAt = time.Now()
	}
	if time.Since(t.goneAt) <= StaleAfter { // one broker's word is not enough
		return lastRetry
	}
	if !t.wholeAt.IsZero() {
		t.lost.Store(true)
	}
	return lastRetryIfMissing
}

// restartAt needs mu.
func (t *Tail) restartAt(offset int64, why error) {
	if t.subscription.closed.Load() {
		return
	}
	if t.opts.OnReread != nil {
		t.opts.OnReread(why)
	}
	t.currentUntil.Store(0)
	t.state.Reset()
	t.resets++
	t.afterEpoch = nil
	t.offset, t.behind, t.wholeAt, t.trustedAt = offset, true, time.Time{}, time.Time{}
	t.announce()
}
