package partlog

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	stopGrace = 1500 * time.Millisecond

	nearEnd = 500 * time.Millisecond

	// minGap keeps a reader from starting again at each batch of a topic that keeps
	// tombstones for no time at all.
	minGap = time.Second
)

// Partition is one partition, for as long as it is assigned to the owner.
type Partition struct {
	Number int32
	Logger *slog.Logger

	// Writes is the context for the state's writes. It outlives that of State.Run by a moment.
	Writes context.Context

	owner *Owner
	state State
	stop  context.CancelFunc
	done  chan struct{}

	fetchProblem, endProblem, stateProblem problem

	mu       sync.Mutex
	offset   int64 // the next to apply
	resets   int
	released bool
	moved    chan struct{} // closed when offset changes; nil if nobody waits

	// A record that has been applied can lose its tombstone to compaction, but no
	// sooner than delete.retention.ms after completeAt. That is when the reader was last
	// at the end, or else when it applied its first batch; zero before that.
	completeAt time.Time
	maxGap     time.Duration // how long after completeAt the reader still trusts a compacted log

	atEndAt time.Time // the state has every record that was confirmed before then
}

// cursor is where a partition's reader stood when a request was made.
type cursor struct {
	partition *Partition
	offset    int64
	resets    int
	time      time.Time // by the wall clock, since the monotonic one stands still in a suspended machine
}

func (o *Owner) startPartition(ctx context.Context, number int32) *Partition {
	ctx, stop := context.WithCancel(ctx)
	writes, abandon := context.WithCancel(context.WithoutCancel(ctx))
	log := o.cfg.Logger.With("partition", number)
	p := &Partition{
		Number: number, Logger: log, Writes: writes,
		owner: o, stop: stop, done: make(chan struct{}),
		fetchProblem: problem{log: log}, endProblem: problem{log: log}, stateProblem: problem{log: log},
		maxGap: o.maxGap(),
	}
	p.state = o.cfg.NewState(p)
	context.AfterFunc(ctx, func() {
		Sleep(writes, stopGrace)
		abandon()
	})
	go func() {
		defer close(p.done)
		p.state.Run(ctx)
		abandon()
		o.remove(p)
	}()
	return p
}

// release frees the state, and keeps a response that is under way from filling it again.
func (p *Partition) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.released = true
	p.reset(0)
}

// maxGap leaves half of the retention for the clocks of writers and brokers.
func (o *Owner) maxGap() time.Duration { return max(o.retention/2, minGap) }

// AtEnd waits until the state has every record that was confirmed before the call,
// and then calls decide, during which none is applied. It fails only if ctx ends.
func (p *Partition) AtEnd(ctx context.Context, decide func()) error {
	for ctx.Err() == nil {
		from := p.cursor()
		end, err := kafkalog.End(ctx, p.owner.client, p.owner.cfg.Topic, p.Number)
		if err != nil {
			if ctx.Err() == nil {
				Sleep(ctx, p.endProblem.failed(err))
			}
			continue
		}
		p.endProblem.set(nil)
		if end < from.offset {
			p.Reread(fmt.Errorf("%s is past the end", p.at(from.offset)))
			continue
		}
		if p.await(ctx, from, end, decide) {
			return nil
		}
	}
	return ctx.Err()
}

// NearEnd is [Partition.AtEnd] for a state that may miss the last moment's records. While the
// partition is busy it saves a request. No other owner can have come and gone in that moment.
func (p *Partition) NearEnd(ctx context.Context, decide func()) error {
	p.mu.Lock()
	if time.Since(p.atEndAt).Abs() < nearEnd {
		defer p.mu.Unlock()
		decide()
		return nil
	}
	p.mu.Unlock()
	return p.AtEnd(ctx, decide)
}

// await calls decide once the reader is at end. It reports false if ctx ends first,
// or the reader starts again: the log may then be shorter.
func (p *Partition) await(ctx context.Context, from cursor, end int64, decide func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.resets == from.resets && ctx.Err() == nil {
		if p.offset >= end {
			decide()
			return true
		}
		if p.moved == nil {
			p.moved = make(chan struct{})
		}
		moved := p.moved
		p.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	return false
}

// Reread resets the state and reads the partition from its start, because the log
// is not the one that was applied. A broker can lose the end of a log.
func (p *Partition) Reread(why error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reread(0, why)
}

// Report shows an error of the state's as the owner's problem for ten seconds, so
// one that keeps coming stays. Another operation's success says nothing about it.
func (p *Partition) Report(err error) {
	if p.Writes.Err() == nil {
		p.stateProblem.setFor(err, 10*RetryPause)
	}
}

func (p *Partition) cursor() cursor {
	p.mu.Lock()
	defer p.mu.Unlock()
	return cursor{partition: p, offset: p.offset, resets: p.resets, time: time.Now().Round(0)}
}

// standsAt reports whether a response to a request from the cursor is still of use.
// The caller holds mu.
func (p *Partition) standsAt(from cursor) bool {
	return !p.released && p.resets == from.resets && p.offset == from.offset
}

// apply takes in a batch that goes from the cursor up to next, and reports whether it did.
func (p *Partition) apply(from cursor, records []*kgo.Record, next int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.standsAt(from) {
		return false
	}
	if p.completeAt.IsZero() {
		p.completeAt = from.time
	}
	compacted := int64(len(records)) < next-from.offset
	if gap := time.Since(p.completeAt); compacted && gap > p.maxGap {
		p.maxGap *= 2 // or a partition that takes longer to read would never be finished
		p.reread(0, fmt.Errorf("the reader was behind for %v, and compaction may have removed a tombstone", gap.Round(time.Second)))
		return false
	}
	for _, record := range records {
		p.state.Apply(record)
	}
	p.moveTo(next)
	return true
}

// noteEnd takes in the end that the log had after the cursor was taken.
func (p *Partition) noteEnd(from cursor, end int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resets == from.resets && p.offset >= end {
		p.completeAt, p.atEndAt = from.time, from.time
		p.maxGap = p.owner.maxGap()
	}
}

// restartAtEarliest handles a cursor that is outside the log.
func (p *Partition) restartAtEarliest(ctx context.Context, from cursor) error {
	start, err := kafkalog.Start(ctx, p.owner.client, p.owner.cfg.Topic, p.Number)
	if err != nil {
		return err
	}
	if start == from.offset { // the broker contradicts itself, so pause before asking again
		return kerr.OffsetOutOfRange
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.standsAt(from):
	case p.offset == 0: // nothing has been applied
		p.moveTo(start)
	default:
		p.reread(start, fmt.Errorf("%s is outside the log", p.at(from.offset)))
	}
	return nil
}

// The caller of reread, reset and moveTo holds mu.

func (p *Partition) reread(start int64, why error) {
	p.Logger.Warn("reading a partition from its start again", "reason", why)
	p.reset(start)
	Signal(p.owner.refresh) // the watcher then replaces the follower, which may be waiting at the old offset
}

func (p *Partition) reset(start int64) {
	p.state.Reset()
	p.resets++
	p.completeAt, p.atEndAt = time.Time{}, time.Time{}
	p.moveTo(start)
}

func (p *Partition) moveTo(offset int64) {
	p.offset = offset
	if p.moved != nil {
		close(p.moved)
		p.moved = nil
	}
}

func (p *Partition) at(offset int64) wire.Position {
	return wire.Position{Topic: p.owner.cfg.Topic, Partition: p.Number, Offset: offset}
}
