package owner

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/wait"
	"github.com/shareq-go/shareq/internal/wire"
)

// refusedPause is how long a job waits that the retry topic has refused for its size. It holds up no other meanwhile.
const refusedPause = 5 * time.Second

// execution is the [plan.Host] of one step. Each stage of its plan has one write, so its methods are called one at a time.
type execution struct {
	*round
	step       *wait.Step
	cost       int64
	hasArrived bool // its job is in the retry topic, or is given up
}

// execute starts a step's plan. It takes over the step's place in the window, and its cost.
func (r *round) execute(s *wait.Step, raw *kgo.Record, cost int64) {
	if raw != nil && !r.stands(s) {
		r.owner.sendRoom.Release(cost)
		r.drop(s)
		r.window.Release(1)
		return
	}
	r.underWay.Add(1)
	plan.Execute(s.Plan(raw), &execution{round: r, step: s, cost: cost})
}

// Start implements [plan.Host].
func (x *execution) Start(w *plan.Write, done func(wire.Position, error)) {
	to := x.owner.log.Target()
	if w.Target != plan.Retry {
		to = x.owner.log.Log()
		x.releaseJob()
	}
	write, _ := w.Record.Encode(0) // a raw record always encodes
	write.Done = func(err error) { done(wire.Position{}, err) }
	to.Start(x.log.Writes, write)
}

// releaseJob gives back what the step has for its job's sake.
func (x *execution) releaseJob() {
	if !x.hasArrived {
		x.hasArrived = true
		x.owner.sendRoom.Release(x.cost)
		x.turn.arrived(x.step)
	}
}

// Finished implements [plan.Host].
func (x *execution) Finished(w *plan.Write, _ wire.Position, _ error) {
	if x.step.DropsSignal() {
		x.owner.cfg.OnSignalDropped()
	}
	if w.Target != plan.Retry {
		return
	}
	w.Record = nil // the rest of the plan may take long
	if late, byTime := x.step.Lateness(time.Now()); byTime {
		x.owner.cfg.OnFire(late)
	}
	if x.step.SendsCallback() {
		x.owner.cfg.OnBatchDone()
	}
}

// Retries implements [plan.Host]. What follows a job that has been sent is tried for as long as there is time to write.
func (x *execution) Retries(w *plan.Write, err error, again func()) bool {
	x.log.Report(err)
	ctx := x.log.Writes
	if w.Target == plan.Retry {
		if ctx = x.ctx; produce.TooLarge(err) || !x.stands(x.step) {
			return false
		}
	}
	if ctx.Err() != nil || x.step.IsRepeated() {
		return false
	}
	partlog.AfterPause(ctx, again)
	return true
}

// Done implements [plan.Host].
func (x *execution) Done(failed *plan.Write, err error) {
	x.releaseJob()
	x.change(func(*wait.Machine) {
		if produce.TooLarge(err) {
			x.decider.Postpone(x.step, time.Now().Add(refusedPause))
			return
		}
		x.decider.Done(x.step, failed == nil, time.Now())
		if x.decider.HasUnmarked() {
			x.sent.Send()
		}
	})
	x.window.Release(1)
	x.underWay.Done()
}
