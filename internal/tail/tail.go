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

	firstRetry, lastRetry, lastRetryIfMissing = 20 * time.Millisecond, 500 * time.Millisecond, 10 * time.Second
)

// State is what is kept of a partition. Its methods are called one at a time, and must not block.
type State interface {
	// Apply takes in the next record, and may keep none of its bytes.
	Apply(*kgo.Record)

	// Reset forgets all that was applied, before the partition is read from its start again.
	Reset()
}

// Tail is one partition that is being followed.
type Tail struct {
	follower  *Follower
	topic     string
	partition int32
	state     State

	closed       atomic.Bool
	lost         atomic.Bool
	currentUntil atomic.Int64 // Unix nanoseconds, since the monotonic clock stands still in a suspended machine

	mu      sync.Mutex
	leader  kafkalog.Leader
	offset  int64     // the next to apply
	wholeAt time.Time // zero until the partition has been read to its end
	behind  bool      // the next fetch must not wait
	problem error
	pause   time.Duration
	retryAt time.Time
	goneAt  time.Time // since when the topic has been missing
	changed chan struct{}
}

// Close ends the following. The state may be called once more.
func (t *Tail) Close() { t.closed.Store(true) }

// Current reports whether the state was whole within [StaleAfter] before now.
func (t *Tail) Current(now time.Time) bool { return now.UnixNano() < t.currentUntil.Load() }

// UntilStale returns how long the state stays current without news.
func (t *Tail) UntilStale() time.Duration { return time.Until(time.Unix(0, t.currentUntil.Load())) }

// Lost reports whether the topic has been deleted or recreated since it was first read. The tail
// follows a recreated topic, but its state then lacks all that the old one held.
func (t *Tail) Lost() bool { return t.lost.Load() }

// Problem returns why the last try at reading failed, or nil.
func (t *Tail) Problem() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.problem
}

// Changed returns a channel that is closed when the state has next changed, or become current.
func (t *Tail) Changed() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed
}

// Sync returns once the state has every record that was confirmed before the call. It
// fails if the tail cannot read for [StaleAfter].
func (t *Tail) Sync(ctx context.Context, client *kgo.Client) error {
	end, err := kafkalog.End(ctx, client, t.topic, t.partition)
	if err != nil {
		return err
	}
	for stalled := false; ; {
		t.mu.Lock()
		reached, problem, changed := t.offset >= end && !t.wholeAt.IsZero(), t.problem, t.changed
		if !t.goneAt.IsZero() { // the topic is there now
			t.retryAt, t.pause = time.Time{}, 0
			t.follower.wake()
		}
		t.mu.Unlock()
		if reached {
			return nil
		}
		if stalled {
			return cmp.Or(problem, fmt.Errorf("read topic %q: the broker does not answer", t.topic))
		}
		select {
		case <-changed:
		case <-time.After(StaleAfter):
			stalled = true
		case <-t.follower.ctx.Done():
			return kgo.ErrClientClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *Tail) untilRetry() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Until(t.retryAt)
}

func (t *Tail) routed(leader kafkalog.Leader) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.leader.TopicID != leader.TopicID && (t.offset > 0 || !t.wholeAt.IsZero()) {
		t.lost.Store(true)
		t.restartAt(0)
	}
	t.leader, t.behind, t.goneAt = leader, true, time.Time{}
}

// noteLeader passes over the word of a broker whose metadata is behind.
func (t *Tail) noteLeader(leader kafkalog.Leader) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if leader.Succeeds(t.leader) {
		t.leader = leader
	}
}

// next returns what to fetch.
func (t *Tail) next() (part kafkalog.Part, behind bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.wholeAt.IsZero() && time.Since(t.wholeAt) > kafkalog.MaxGap {
		t.restartAt(0)
	}
	from := wire.Position{Topic: t.topic, Partition: t.partition, Offset: t.offset}
	return kafkalog.Part{From: from, Leader: t.leader, MaxBytes: fetchBytes}, t.behind || t.UntilStale() < StaleAfter/2
}

// take applies the tail's part of a response.
func (t *Tail) take(answer kafkalog.Answer, sentAt time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	batches, err := answer.Batches, answer.Err
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return t.findStart(err)
	}
	if err != nil {
		return err
	}
	from, renewed := t.offset, false
	for err == nil && batches.More() {
		var records []*kgo.Record
		records, err = batches.Decode()
		for _, record := range records {
			t.state.Apply(record)
		}
		t.offset = batches.Offset()
	}
	if t.behind = false; t.offset >= answer.End {
		t.wholeAt = sentAt.Round(0)
		// The clock is read last, so that whoever has seen the state stale hears of this.
		renewed = t.currentUntil.Swap(sentAt.Add(StaleAfter).UnixNano()) <= time.Now().UnixNano()
	}
	if err == nil {
		t.problem, t.pause = nil, 0
	}
	if t.offset != from || renewed {
		t.announce()
	}
	return err
}

// findStart handles an offset that retention has passed, or that the log has lost. It needs mu.
func (t *Tail) findStart(outOfRange error) error {
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(t.follower.ctx, requestTimeout)
	defer cancel()
	spans, err := kafkalog.Spans(ctx, t.follower.client, t.topic)
	t.mu.Lock()
	if err != nil || int(t.partition) >= len(spans) {
		return cmp.Or(err, outOfRange)
	}
	if span := spans[t.partition]; t.offset < span.Start || t.offset > span.End {
		t.restartAt(span.Start)
		return nil
	}
	return outOfRange
}

func (t *Tail) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.problem = fmt.Errorf("read topic %q: %w", t.topic, err)
	missing := errors.Is(err, kerr.UnknownTopicOrPartition)
	if missing && t.goneAt.IsZero() {
		t.goneAt = time.Now()
	}
	most := lastRetry
	if missing && time.Since(t.goneAt) > StaleAfter { // one broker's word is not enough
		most = lastRetryIfMissing
		if !t.wholeAt.IsZero() {
			t.lost.Store(true)
		}
	}
	t.pause = min(max(2*t.pause, firstRetry), most)
	t.retryAt = time.Now().Add(t.pause)
}

// The caller of restartAt and announce holds mu.

func (t *Tail) restartAt(offset int64) {
	t.currentUntil.Store(0)
	t.state.Reset()
	t.offset, t.wholeAt, t.behind = offset, time.Time{}, true
	t.announce()
}

func (t *Tail) announce() {
	close(t.changed)
	t.changed = make(chan struct{})
}
