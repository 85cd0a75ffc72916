// Package steprun is one call of the handler of a job with steps: which steps it has begun, and the error that has
// stopped it. Package shareq opens and closes a run around the handler, and package step does the rest.
package steprun

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/sealing"
)

// Worker is the part of a runctx.Run that keeps a job's steps.
type Worker interface {
	// Journal returns a copy of what the job has recorded.
	Journal() (journal.Journal, error)
	// Record returns once any later run is sure to have a step that has ended, or the worker has interrupted the run. No timeout ends the wait.
	Record(step journal.Step) error
	// Ancestors returns the ids of the jobs that have led to this one by their calls.
	Ancestors() []string
	// IsOrdered reports whether the job's queue is.
	IsOrdered() bool
}

// Suspension is in the error of a handler that has come to a wait.
type Suspension struct{ Step journal.Step }

func (s *Suspension) Error() string { return fmt.Sprintf("the job waits in step %q", s.Step.Name) }

// Job is what a run needs to know of its job.
type Job struct {
	ID                   string
	Key                  []byte
	Headers              []kgo.RecordHeader
	Attempt, MaxAttempts int
}

// Run is safe for concurrent use.
type Run struct {
	Worker  Worker
	Sealing *sealing.Job
	Job     Job // its Attempt is under the lock

	// Context is the handler's. A step's may be one that the handler has cancelled.
	Context context.Context

	mu       sync.Mutex
	journal  journal.Journal // as the run found it; its own steps cannot be begun again, so they are only counted
	steps    int
	lastCall time.Time
	bytes    int
	begun    map[string]bool
	unended  int // steps that are new, and so count against the limit before they are in the journal
	running  int
	idle     chan struct{} // nil unless Close waits
	latched  error
	closed   bool
	hasGotOn bool // it has recorded a step
}

type key struct{}

// Open returns the context for a handler. The run is nil if no worker runs the job.
func Open(ctx context.Context, job Job) (context.Context, *Run, error) {
	worker, ok := ctx.Value(runctx.Key{}).(Worker)
	if !ok {
		return ctx, nil, nil
	}
	steps, err := worker.Journal()
	r := &Run{Worker: worker, Sealing: runctx.Sealing(ctx), Job: job, Context: ctx, journal: steps, bytes: steps.Bytes(), begun: map[string]bool{}}
	for i := range steps.Steps {
		r.count(&steps.Steps[i])
	}
	return context.WithValue(ctx, key{}, r), r, err
}

// From returns the run that ctx belongs to, or nil.
func From(ctx context.Context) *Run {
	r, _ := ctx.Value(key{}).(*Run)
	return r
}

// Close waits for the steps that are running, and returns the error that has latched, or nil. It may be called on nil, and again.
func (r *Run) Close() error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed = true; r.running > 0 {
		idle := make(chan struct{})
		r.idle = idle
		r.mu.Unlock()
		<-idle
		r.mu.Lock()
	}
	return r.latched
}

// Origin returns what stands for the job in its steps' keys.
func (r *Run) Origin() string { return r.journal.Origin }

// Latch stops the run with an error, unless an earlier one has that it does not outrank. It returns the one that counts.
func (r *Run) Latch(err error, outranks func(err, earlier error) bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latched == nil || outranks(err, r.latched) {
		r.latched = err
	}
	return r.latched
}

// Latched returns the error that has stopped the run, or nil.
func (r *Run) Latched() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latched
}

// Start is the state of a run as one of its steps begins.
type Start struct {
	Recorded  *journal.Step // nil if the step is new
	Steps     int           // in the journal
	LastCall  time.Time     // when that began; zero if there is none
	IsLastTry bool
	HasGotOn  bool // this run has recorded a step
}

// Refusal is why a step may not begin, if that is the handler's mistake.
type Refusal string

func (e Refusal) Error() string { return string(e) }

// Begin returns the latched error or a [Refusal], or else must be followed by [Run.End].
func (r *Run) Begin(name string) (start Start, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	recorded := r.journal.Find(name)
	switch {
	case r.latched != nil:
		return start, r.latched
	case r.closed && r.running == 0: // a step that is still running may begin others
		return start, Refusal("it began after its handler had returned")
	case r.begun[name]:
		return start, Refusal("its name is used twice; in a loop, put the round's number in it")
	case recorded == nil && r.steps+r.unended >= journal.MaxSteps:
		return start, Refusal(fmt.Sprintf("the job has %d steps, which is the limit; go on in a new job", journal.MaxSteps))
	case recorded == nil:
		r.unended++
	default:
		start.Recorded = new(*recorded)
	}
	r.begun[name] = true
	r.running++
	start.Steps, start.IsLastTry, start.HasGotOn = r.steps, r.Job.Attempt >= r.Job.MaxAttempts, r.hasGotOn
	start.LastCall = r.lastCall
	return start, nil
}

// End follows a step, whatever has become of it.
func (r *Run) End(start Start) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if start.Recorded == nil {
		r.unended--
	}
	if r.running--; r.running == 0 && r.idle != nil {
		close(r.idle)
		r.idle = nil
	}
}

// Reserve returns a [Refusal] if the journal has no room for a step, and otherwise counts it in.
func (r *Run) Reserve(step *journal.Step) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if bytes := r.bytes + step.Bytes(); bytes > journal.MaxBytes {
		return Refusal(fmt.Sprintf("with it the job's steps would have %d bytes, over the limit of %d; keep large data elsewhere", bytes, journal.MaxBytes))
	}
	r.bytes += step.Bytes()
	return nil
}

// Record stores a step that has ended, after which the job's attempts count anew.
func (r *Run) Record(step journal.Step) error {
	if err := r.Worker.Record(step); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.journal.Find(step.Name) != nil {
		r.steps--
	}
	r.count(&step)
	r.Job.Attempt, r.hasGotOn = 1, true
	return nil
}

func (r *Run) count(step *journal.Step) {
	if r.steps++; step.Type == journal.Call && step.StartedAt.After(r.lastCall) {
		r.lastCall = step.StartedAt
	}
}
