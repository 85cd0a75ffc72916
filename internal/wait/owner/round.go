package owner

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wait"
)

// stepOverhead is what a job that is being sent costs beside its bytes.
const stepOverhead = 512

// round carries out the steps of one decision. It gives up only if the machine is of no more
// use: its partition is being given up, or read again.
//
// A step takes a place in the partition's window and its cost in the owner's bytes. It never waits long
// for the first while it has the second, so a partition that does not answer holds up no other.
type round struct {
	*partition
	ctx     context.Context
	decider *wait.Machine
}

func (p *partition) runRound(ctx context.Context) {
	r := &round{partition: p, ctx: ctx}
	var unread, checks []*wait.Step
	steps := r.decide()
	for i := range steps {
		switch s := &steps[i]; {
		case s.IsCheck():
			checks = append(checks, s)
		case !s.NeedsRecord():
			r.runWithoutRecord(s)
		case !r.runCached(s):
			unread = append(unread, s)
		}
	}
	r.runUnread(unread)
	r.check(checks)
}

// decide returns no steps if the round's context ends first.
func (r *round) decide() (steps []wait.Step) {
	now := time.Now()
	var hasLapsed bool
	r.locked(func(m *wait.Machine) { hasLapsed = m.HasLapsedLease(now) })
	if hasLapsed && r.log.Probe(r.ctx, wait.ProbeKey()) != nil {
		return nil
	}
	decide := func(now time.Time) {
		r.locked(func(m *wait.Machine) {
			if hasLapsed {
				m.NoteRead(now)
			}
			m.NoteOutage(r.log.TroubledAt())
			r.turn.begin()
			r.decider, steps = m, m.Decide(now, r.turn)
			r.turn.pass()
			r.setDueGates(m.DueGates())
			if m.AwaitsSignals() {
				r.owner.timeouts.Send()
			}
		})
	}
	if r.owner.cfg.Holds == wait.Timers || hasLapsed {
		// Every extension that was confirmed before now lies before the end that is read next.
		_ = r.log.AtEnd(r.ctx, func() { decide(now) })
	} else {
		_ = r.log.NearEnd(r.ctx, func() { decide(time.Now()) })
	}
	return steps
}

// maxCost leaves a quarter of the bytes to others. Two steps that are over it never fit together.
func (o *Owner) maxCost() int64 { return o.sendBytes / 4 * 3 }

func (o *Owner) cost(s *wait.Step) int64 { return min(s.Ref.Bytes()+stepOverhead, o.maxCost()) }

func (r *round) runWithoutRecord(s *wait.Step) {
	if s.Ref != 0 {
		r.owner.cache.take(r.log.Number, s.Ref)
	}
	if r.window.Acquire(r.ctx, 1) != nil {
		r.drop(s)
		return
	}
	r.execute(s, nil, 0)
}

// runCached reports false if the step's record must be read.
func (r *round) runCached(s *wait.Step) bool {
	o := r.owner
	if !o.cache.has(r.log.Number, s.Ref) || r.window.Acquire(r.ctx, 1) != nil {
		return false
	}
	if o.sendRoom.Acquire(r.ctx, o.cost(s)) == nil {
		if raw := o.cache.take(r.log.Number, s.Ref); raw != nil {
			r.execute(s, raw, o.cost(s))
			return true
		}
		o.sendRoom.Release(o.cost(s))
	}
	r.window.Release(1)
	return false
}

func (r *round) runUnread(steps []*wait.Step) {
	sortByOffset(steps)
	for len(steps) > 0 && r.window.Acquire(r.ctx, 1) == nil {
		r.window.Release(1)
		records := r.readLeading(steps)
		if records == nil {
			break
		}
		steps = steps[r.runRead(steps, records):]
	}
	for _, s := range steps {
		r.drop(s)
	}
}

// runRead starts the leading steps, whose records have been read, and returns how many it has dealt with.
func (r *round) runRead(steps []*wait.Step, records []*kgo.Record) (started int) {
	patience, cancel := context.WithTimeout(r.ctx, partlog.RetryPause)
	defer cancel()
	for i, raw := range records {
		switch cost := r.owner.cost(steps[i]); {
		case raw == nil && started == i: // compacted, so a later record has replaced or deleted it
			r.drop(steps[i])
			started++
		case raw == nil:
		case started == i && r.window.Acquire(patience, 1) == nil:
			records[i] = nil
			r.execute(steps[i], raw, cost)
			started++
		default:
			r.owner.sendRoom.Release(cost)
		}
	}
	return started
}

// check finds out whether holders are cancelled.
func (r *round) check(steps []*wait.Step) {
	cfg := &r.owner.cfg
	if len(steps) == 0 || !r.retry(func() error { return cfg.SyncOrders(r.ctx) }) {
		return
	}
	sortByOffset(steps)
	for len(steps) > 0 {
		records := make([]*kgo.Record, len(steps))
		if cfg.Orders.Cancels() {
			if records = r.readLeading(steps); records == nil {
				return
			}
		}
		for i, raw := range records {
			r.locked(func(*wait.Machine) { r.decider.Checked(steps[i], raw) })
			if raw != nil {
				r.owner.sendRoom.Release(r.owner.cost(steps[i]))
			}
		}
		steps = steps[len(records):]
	}
}

// drop ends a step that has written nothing.
func (r *round) drop(s *wait.Step) {
	r.turn.arrived(s)
	r.locked(func(*wait.Machine) { r.decider.Done(s, false, time.Now()) })
}

func (r *round) stands(s *wait.Step) (stands bool) {
	r.locked(func(m *wait.Machine) { stands = m == r.decider && m.Stands(s) })
	return stands
}

// retry reports whether an attempt succeeded before the round was given up.
func (r *round) retry(attempt func() error) bool {
	for {
		err := attempt()
		if err == nil || r.ctx.Err() != nil {
			return err == nil
		}
		r.log.Report(err)
		var isCurrent bool
		r.locked(func(m *wait.Machine) { isCurrent = m == r.decider })
		if !isCurrent || !idle.Sleep(r.ctx, partlog.RetryPause) {
			return false
		}
	}
}
