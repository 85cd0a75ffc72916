// Package orders is a worker's side of a queue's control topic: the cancellations and pauses that it must heed,
// the roll calls that it answers, and the layout that all workers agree on.
package orders

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wait"
)

const (
	// A mark stays for expiryGrace at least. One worker removes those that no job needs, and looks once in expiryPoll.
	expiryGrace = 10 * time.Minute
	expiryPoll  = time.Minute

	backlogPoll      = time.Second
	signalsPoll      = 500 * time.Millisecond
	firstReadTimeout = time.Minute
)

// Config is what following a control topic needs.
type Config struct {
	Kafka    []kgo.Opt
	Client   *kgo.Client
	Progress *kgo.Client // for the offsets of share groups, which can be slow
	Follower *tail.Follower
	Names    topology.Set
	Log      *slog.Logger
}

// Orders is a queue's cancellations and pauses. The zero value has none, as is right without timers.
type Orders struct {
	control.View

	cfg    Config
	tail   *tail.Tail // nil until Open
	writer *control.Writer
}

// Open returns once the view is current, which must be before the first fetch. The orders must be closed in any case.
func (o *Orders) Open(ctx context.Context, cfg Config) (err error) {
	if o.writer, err = control.NewWriter(cfg.Kafka, cfg.Names.Control); err != nil {
		return err
	}
	o.cfg, o.tail = cfg, cfg.Follower.Follow(cfg.Names.Control, control.Orders, &o.View)
	for changed := o.tail.Changed(); !o.tail.Current(time.Now()); changed = o.tail.Changed() {
		select {
		case <-changed:
		case <-time.After(firstReadTimeout):
			return o.Problem()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	o.TakeChanges() // the owners ask about each wait as they read it
	return nil
}

// Close ends the following.
func (o *Orders) Close() {
	if o.tail != nil {
		o.tail.Close()
		o.writer.Close()
	}
}

// Sync returns once the view has every order that was confirmed before the call.
func (o *Orders) Sync(ctx context.Context) error { return o.tail.Sync(ctx, o.cfg.Client) }

// Halted reports whether no job may start: the queue is paused, or may be.
func (o *Orders) Halted(now time.Time) bool {
	// A view is stale before it is reset, so that is asked last.
	return o.tail != nil && (o.QueuePaused() || !o.tail.Current(now) || o.tail.Lost())
}

// Problem returns why the view is stale, or nil.
func (o *Orders) Problem() error {
	if o.tail != nil && o.tail.Lost() {
		return fmt.Errorf("topic %q was deleted, and its cancellations and pauses are lost, so no job starts; %w, which creates it again",
			o.cfg.Names.Control, partlog.ErrNeedsRestart)
	}
	if o.tail == nil || o.tail.Current(time.Now()) {
		return nil
	}
	const stale = "no job starts, because the worker cannot tell which are cancelled or paused"
	if err := o.tail.Problem(); err != nil {
		return fmt.Errorf("%s: %w", stale, err)
	}
	return errors.New(stale + ": it is still reading the control topic")
}

// Listener is the rest of a worker, as orders concern it. Its functions must not block.
type Listener struct {
	SetHalted func(bool) // is called whenever that may have changed
	Review    func(wait.Changes)
	Report    func() *control.Report
}

// Follow tells a listener of each change of the view until ctx ends.
func (o *Orders) Follow(ctx context.Context, l Listener) {
	var answering sync.WaitGroup
	defer answering.Wait()
	rollCalls := idle.NewSignal()
	answering.Go(func() { o.answerRollCalls(ctx, rollCalls, l.Report) })

	answered, paused := o.Progress().RollCall, false
	for ctx.Err() == nil {
		changed := o.tail.Changed()
		l.SetHalted(o.Halted(time.Now()))
		if now := o.QueuePaused(); now != paused && o.tail.Current(time.Now()) {
			paused = now
			o.cfg.Log.Info(map[bool]string{true: "the queue is paused", false: "the queue is resumed"}[paused])
		}
		if changes := o.TakeChanges(); !changes.IsEmpty() {
			l.Review(changes)
		}
		rollCall := o.Progress().RollCall
		if rollCall > answered {
			rollCalls.Send()
		}
		answered = rollCall

		var stale <-chan time.Time
		if pause := o.tail.UntilStale(); pause > 0 {
			stale = time.After(pause)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-stale:
		}
	}
}

func (o *Orders) answerRollCalls(ctx context.Context, calls idle.Signal, report func() *control.Report) {
	for calls.Await(ctx) {
		rollCall := o.Progress().RollCall
		answer := report()
		answer.RollCall = rollCall
		if err := o.writer.Answer(ctx, answer); err != nil && ctx.Err() == nil {
			o.cfg.Log.Warn("cannot say which jobs this worker runs", "error", err)
		}
	}
}

// GatesWait returns the wait after which gates may forget the jobs that have ended.
func (o *Orders) GatesWait() *control.BacklogWait {
	return o.backlogWait(control.ForGates, 0, backlogPoll)
}

// SignalsWait returns the wait after which a step's wait for a signal may time out.
func (o *Orders) SignalsWait() *control.BacklogWait {
	return o.backlogWait(control.ForSignals, 0, signalsPoll)
}

func (o *Orders) backlogWait(purpose control.Purpose, grace, poll time.Duration) *control.BacklogWait {
	return &control.BacklogWait{
		Client: o.cfg.Progress, Writer: o.writer, Names: o.cfg.Names, View: &o.View, Purpose: purpose, Grace: grace, Poll: poll,
	}
}

// ExpireMarks removes the marks that no job needs until ctx ends, whenever this worker is the one to do so.
func (o *Orders) ExpireMarks(ctx context.Context, isChosen func() bool) {
	backlogs := o.backlogWait(control.ForMarks, expiryGrace, expiryPoll)
	for idle.Sleep(ctx, expiryPoll) {
		if !o.Cancels() || !isChosen() {
			continue
		}
		if err := control.ExpireMarks(ctx, backlogs); err != nil && ctx.Err() == nil {
			o.cfg.Log.Warn("cannot remove old cancel marks, and will try again", "error", err)
		}
	}
}
