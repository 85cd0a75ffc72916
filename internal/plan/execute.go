package plan

import (
	"time"

	"github.com/shareq-go/shareq/internal/produce"
	"github.com/shareq-go/shareq/internal/wire"
)

// Pause returns how long to wait before the next try, after so many have failed.
func Pause(failures int) time.Duration { return 250 * time.Millisecond << min(max(failures-1, 0), 2) }

// Host carries out the tries of one plan. It must make the executor's callbacks one at a time,
// and never from within the method that was given them.
type Host interface {
	// Start makes one try, and calls done when that is over. It must not fail a try that may still land.
	Start(w *Write, done func(wire.Position, error))

	// Finished is told of each write that needs no more tries. It has an error if it is optional, and was left out.
	Finished(w *Write, at wire.Position, err error)

	// Retries is asked once all of a stage's tries are over, and some have failed. It gets the first of
	// those. If it says yes, it must call again after a pause, or else give the plan up by itself.
	Retries(w *Write, err error, again func()) bool

	// Done ends the plan. failed is nil if all was written.
	Done(failed *Write, err error)
}

// Execute starts a plan, which it takes over. It repeats only the writes that have failed, and never one
// that has a try under way.
func Execute(p Plan, host Host) { (&execution{host: host, stages: p.Stages}).nextStage() }

type execution struct {
	host   Host
	stages [][]Write // that have yet to begin

	trying  int      // writes of the present stage
	failed  []*Write // those whose last try has failed
	problem error    // of the first of them
}

func (x *execution) nextStage() {
	if len(x.stages) == 0 {
		x.host.Done(nil, nil)
		return
	}
	stage := x.stages[0]
	x.stages, x.trying = x.stages[1:], len(stage)
	for i := range stage {
		x.try(&stage[i])
	}
}

func (x *execution) tryFailed() {
	failed := x.failed
	x.failed, x.problem, x.trying = nil, nil, len(failed)
	for _, w := range failed {
		x.try(w)
	}
}

func (x *execution) try(w *Write) {
	x.host.Start(w, func(at wire.Position, err error) { x.answered(w, at, err) })
}

func (x *execution) answered(w *Write, at wire.Position, err error) {
	switch tooLarge := produce.TooLarge(err); {
	case tooLarge && w.Smaller != nil:
		w.Record, w.Smaller = w.Smaller, nil
		x.try(w)
		return
	case err == nil, tooLarge && w.Optional:
		x.host.Finished(w, at, err)
	case len(x.failed) == 0:
		x.failed, x.problem = []*Write{w}, err
	default:
		x.failed = append(x.failed, w)
	}
	x.trying--
	switch {
	case x.trying > 0:
	case len(x.failed) == 0:
		x.nextStage()
	case !x.host.Retries(x.failed[0], x.problem, x.tryFailed):
		x.host.Done(x.failed[0], x.problem)
	}
}
