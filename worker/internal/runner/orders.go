package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/tail"
	"github.com/shareq-go/shareq/worker/internal/claim"
)

const (
	// A mark stays for expiryGrace at least. The worker that owns the first partition of
	// the timers removes those that no job needs, and looks once in expiryPoll.
	expiryGrace = 10 * time.Minute
	expiryPoll  = time.Minute

	firstReadTimeout = time.Minute
)

// orders is the queue's cancellations and pauses, and what the runner has done about them.
type orders struct {
	topic string
	view  control.View
	tail  *tail.Tail // nil without timers

	resume []func() // of the lists, while the queue is halted; once it runs, followOrders alone has it
}

// halted reports whether no job may start: the queue is paused, or may be.
func (o *orders) halted(now time.Time) bool {
	// A view is stale before it is reset, so that is asked last.
	return o.tail != nil && (o.view.QueuePaused() || !o.tail.Current(now) || o.tail.Lost())
}

// problem returns why the view is stale, or nil.
func (o *orders) problem() error {
	if o.tail != nil && o.tail.Lost() {
		return fmt.Errorf("topic %q was deleted, and its cancellations and pauses are lost, so no job starts; %w, which creates it again",
			o.topic, partlog.ErrNeedsRestart)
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

// readOrders returns once the view is current, which must be before the first fetch.
func (r *Runner) readOrders(ctx context.Context, follower *tail.Follower) error {
	o := &r.orders
	o.topic = r.cfg.Names.Control
	o.tail = follower.Follow(o.topic, control.Orders, &o.view)
	for changed := o.tail.Changed(); !o.tail.Current(time.Now()); changed = o.tail.Changed() {
		select {
		case <-changed:
		case <-time.After(firstReadTimeout):
			return o.problem()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// followOrders acts on each change of the view until ctx ends.
func (r *Runner) followOrders(ctx context.Context) {
	o := &r.orders
	var answering sync.WaitGroup
	defer answering.Wait()
	rollCalls := newSignal()
	answering.Go(func() { r.answerRollCalls(ctx, rollCalls) })
	seen, paused := o.view.Progress(), false
	for ctx.Err() == nil {
		changed := o.tail.Changed()
		r.applyHalt()
		if now := o.view.QueuePaused(); now != paused && o.tail.Current(time.Now()) {
			paused = now
			r.cfg.Log.Info(map[bool]string{true: "the queue is paused", false: "the queue is resumed"}[paused])
		}
		read := o.view.Progress()
		if read.Release != seen.Release {
			r.eachRunning(r.stopIfCancelled)
			r.owner.Review()
			r.gateOwner.Review()
		}
		if read.RollCall > seen.RollCall {
			rollCalls.send()
		}
		seen = read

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

// applyHalt stops or resumes the lists, and so the fetches, and the owners.
func (r *Runner) applyHalt() {
	o := &r.orders
	halted := o.halted(time.Now())
	if halted == (o.resume != nil) {
		return
	}
	r.owner.SetHalted(halted)
	r.gateOwner.SetHalted(halted)
	if halted {
		o.resume = []func(){r.suspectList.Pause(), r.readyList.Pause()}
		r.cfg.Pool.leaveScan(r)
		r.nudge.send()
		return
	}
	for _, resume := range o.resume {
		resume()
	}
	o.resume = nil
	r.scheduler.Wake()
}

func (r *Runner) stopIfCancelled(s *slot, c *claim.Claim) {
	if cancelled, _ := r.orders.view.Check(&c.Job); cancelled {
		s.run.interrupt(shareq.ErrCancelled)
	}
}

func (r *Runner) backlogWait(purpose control.Purpose, grace, poll time.Duration) *control.BacklogWait {
	return &control.BacklogWait{
		Client: r.control, Writer: r.store.orders, Names: r.cfg.Names, View: &r.orders.view, Purpose: purpose, Grace: grace, Poll: poll,
	}
}

// expireMarks removes the marks that no job needs, until ctx ends.
func (r *Runner) expireMarks(ctx context.Context) {
	wait := r.backlogWait(control.ForMarks, expiryGrace, expiryPoll)
	for sleep(ctx, expiryPoll) {
		if !r.orders.view.Cancels() || !r.owner.Owns(0) {
			continue
		}
		if err := control.ExpireMarks(ctx, wait); err != nil && ctx.Err() == nil {
			r.cfg.Log.Warn("cannot remove old cancel marks, and will try again", "error", err)
		}
	}
}
