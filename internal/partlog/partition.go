package partlog

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/wire"
)

const (
	nearEnd = 500 * time.Millisecond

	slowAnswer = 3 * time.Second // from a broker that has most likely been away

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
	tail  *tail.Tail
	stop  context.CancelFunc
	done  chan struct{}

	fetchProblem, endProblem, stateProblem problem
	troubledAt                             atomic.Int64 // in Unix nanoseconds

}

func (o *Owner) startPartition(running context.Context, number int32) *Partition {
	ctx, stop := context.WithCancel(running)
	writes, abandon := context.WithCancel(context.WithoutCancel(ctx))
	log := o.cfg.Logger.With("partition", number)
	p := &Partition{
		Number: number, Logger: log, Writes: writes,
		owner: o, stop: stop, done: make(chan struct{}),
		fetchProblem: problem{log: log}, endProblem: problem{log: log}, stateProblem: problem{log: log},
	}
	p.troubledAt.Store(o.troubledAt.Load())
	p.state = o.cfg.NewState(p)
	p.tail = o.follower.NewTail(o.cfg.Topic, number, p.state, tail.Options{
		MaxGap: o.MaxGap(), OnFetch: p.noteFetch,
		OnReread: func(why error) { log.Warn("reading a partition from its start again", "reason", why) },
	})
	context.AfterFunc(ctx, func() {
		if idle.Sleep(writes, handoverGrace) && running.Err() != nil {
			idle.Sleep(writes, o.cfg.StopGrace-handoverGrace)
		}
		if writes.Err() == nil {
			log.Warn("giving up a partition before Kafka has confirmed its last writes, so the next owner may send some jobs again")
		}
		abandon()
	})
	go func() {
		defer close(p.done)
		p.tail.Start(p.state.Restore(ctx))
		p.state.Run(ctx)
		abandon()
		o.remove(p)
	}()
	return p
}

// MaxGap is how long a state can be behind its log and still be sure to see each tombstone.
// It leaves half of their retention for the clocks of writers and brokers.
func (o *Owner) MaxGap() time.Duration { return max(o.retention/2, minGap) }

func (p *Partition) noteFetch(err error) {
	if err == nil {
		p.fetchProblem.set(nil)
		return
	}
	p.noteTrouble()
	p.fetchProblem.failed(err)
}

// AtEnd waits until the state has every record that was confirmed before the call,
// and then calls decide, during which none is applied. It fails only if ctx ends.
func (p *Partition) AtEnd(ctx context.Context, decide func()) error {
	return p.tail.AtEnd(ctx, func() (int64, error) { return p.readEnd(ctx) }, decide)
}

func (p *Partition) readEnd(ctx context.Context) (int64, error) {
	for {
		start := time.Now().Round(0) // by the wall clock, since the monotonic one stands still in a suspended machine
		end, err := kafkalog.End(ctx, p.owner.client, p.owner.cfg.Topic, p.Number)
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if err != nil || time.Since(start) > slowAnswer {
			p.noteTrouble()
		}
		if err == nil {
			p.endProblem.set(nil)
			return end, nil
		}
		idle.Sleep(ctx, p.endProblem.failed(err))
	}
}

// NearEnd is [Partition.AtEnd] for a state that may miss the last moment's records. While the
// partition is busy it saves a request. No other owner can have come and gone in that moment.
func (p *Partition) NearEnd(ctx context.Context, decide func()) error {
	if p.tail.IfWholeWithin(nearEnd, decide) {
		return nil
	}
	return p.AtEnd(ctx, decide)
}

// Reread is as that of a tail.Tail.
func (p *Partition) Reread(why error) { p.tail.Reread(why) }

// TroubledAt returns when the partition was last out of reach, or Kafka was before the owner got it.
// Other workers may have been kept from writing to it until then.
func (p *Partition) TroubledAt() time.Time { return time.Unix(0, p.troubledAt.Load()) }

func (p *Partition) noteTrouble() {
	p.troubledAt.Store(time.Now().UnixNano())
	p.owner.troubledAt.Store(time.Now().UnixNano())
}

// Report shows an error of the state's as the owner's problem for ten seconds, so
// one that keeps coming stays. Another operation's success says nothing about it.
func (p *Partition) Report(err error) {
	if p.Writes.Err() == nil {
		p.stateProblem.setFor(err, 10*RetryPause)
	}
}

func (p *Partition) at(offset int64) wire.Position {
	return wire.Position{Topic: p.owner.cfg.Topic, Partition: p.Number, Offset: offset}
}
