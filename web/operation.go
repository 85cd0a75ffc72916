package web

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/idle"
)

const (
	maxOpenOperations, keptOperations = 16, 100

	// confirmWithin bounds the count and the wait for an answer.
	confirmWithin = 10 * time.Minute

	// stageWait is how long a request waits for an operation's next stage, to spare a quick one a page of waiting.
	stageWait = 500 * time.Millisecond

	shownKinds = 20
)

type stage string

const (
	stageCounting stage = "counting"
	stageAsking   stage = "asking"
	stageRunning  stage = "running"
	stageDone     stage = "done"
	stageDeclined stage = "declined" // before any change
	stageExpired  stage = "expired"  // or made way for others, before any change
	stageStopped  stage = "stopped"
	stageFailed   stage = "failed"
)

// operation is one use of an action. It outlives its requests, so that leaving the page does not leave it half done.
type operation struct {
	ID      string
	Action  *action
	Queue   *queue
	Listing *listing
	Search  search
	User    User // who has begun it, and alone may confirm it

	stop      context.CancelCauseFunc
	confirmed idle.Signal
	asked     chan struct{} // closed at stageAsking
	ended     chan struct{}

	mu       sync.Mutex
	progress operationProgress
}

type operationProgress struct {
	Stage     stage
	Selection inspect.Selection
	AtLeast   bool // the count was cut short
	TakesAll  bool // of the search, counted or not
	Result    inspect.ChangeResult
	Confirmed bool
	Trouble   *problem

	InOtherStates int    // unfinished jobs of the search, which a cancellation leaves
	CannotResume  string // why a replay has left out jobs with steps

	counted countedJobs // that a cancellation was confirmed for
}

// IsOpen reports whether the operation has yet to end.
func (p operationProgress) IsOpen() bool {
	return p.Stage == stageCounting || p.Stage == stageAsking || p.Stage == stageRunning
}

// Amount words a number of jobs that may be only a lower bound.
func (p operationProgress) Amount(jobs int) string {
	if p.AtLeast {
		return "over " + display.Count(jobs, "job")
	}
	return display.Count(jobs, "job")
}

// Kinds returns the most frequent of the selection.
func (p operationProgress) Kinds() []string {
	counts := p.Selection.Kinds
	kinds := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), strings.Compare(a, b)) })
	return kinds[:min(len(kinds), shownKinds)]
}

// Progress returns a copy.
func (o *operation) Progress() operationProgress {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.progress
}

func (o *operation) update(change func(*operationProgress)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.progress)
}

// Link returns the address of one of the operation's routes.
func (o *operation) Link(route string) string { return link(route, "operation", o.ID) }

func (o *operation) filter() inspect.Filter { return o.Search.filter(o.Listing.states) }

func (o *operation) target() string { return o.Listing.Name + ": " + o.Search.logged() }

var errUnanswered = errors.New("no one has answered the question in time")

func (o *operation) run(ctx context.Context, logger *slog.Logger, confirmWithin time.Duration) {
	defer close(o.ended)
	defer o.stop(nil)
	unanswered := time.AfterFunc(confirmWithin, func() { o.stop(errUnanswered) })
	defer unanswered.Stop()
	confirmed := false
	result, err := o.Action.run(inspect.WithUser(ctx, o.User.Name), o, inspect.ChangeOptions{
		Preview:  func(s inspect.Selection) { o.update(func(p *operationProgress) { p.Selection = s }) },
		Progress: func(sofar inspect.ChangeResult) { o.update(func(p *operationProgress) { p.Result = sofar }) },
		Confirm: func(jobs int) bool {
			o.update(func(p *operationProgress) { p.Stage = stageAsking })
			close(o.asked)
			select {
			case <-o.confirmed:
				unanswered.Stop()
				confirmed = true
				o.update(func(p *operationProgress) { p.Stage, p.Confirmed = stageRunning, true })
				logChange(logger, o.User, o.Queue, o.Action.Name, o.target(), nil, slog.String("step", "started"), slog.Int("jobs", jobs))
			case <-ctx.Done():
			}
			return confirmed
		},
	})
	last := stageDone
	switch {
	case err == nil:
	case !confirmed && errors.Is(context.Cause(ctx), errUnanswered):
		last, err = stageExpired, nil
	case !confirmed && (ctx.Err() != nil || errors.Is(err, inspect.ErrDeclined)):
		last, err = stageDeclined, nil
	case ctx.Err() != nil:
		last, err = stageStopped, nil
	default:
		last = stageFailed
	}
	if confirmed {
		logChange(logger, o.User, o.Queue, o.Action.Name, o.target(), err, slog.String("step", string(last)), slog.Int("jobs", cmp.Or(result.Done, len(o.Progress().counted))))
		o.Queue.resample(ctx)
	}
	o.update(func(p *operationProgress) { p.Stage, p.Result, p.Trouble = last, result, problemOf(err) })
}

// await returns once the operation has ended or reached is closed, or else soon.
func (o *operation) await(reached <-chan struct{}) {
	select {
	case <-reached:
	case <-o.ended:
	case <-time.After(stageWait):
	}
}

// operations is the open ones and the last that ended, the oldest first.
type operations struct {
	mu   sync.Mutex
	list []*operation

	confirmWithin time.Duration
}

func (s *operations) add(o *operation) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := slices.DeleteFunc(slices.Clone(s.list), func(o *operation) bool { return !o.Progress().IsOpen() })
	if len(open) >= maxOpenOperations {
		unanswered := slices.IndexFunc(open, func(o *operation) bool { return o.Progress().Stage == stageAsking })
		if unanswered < 0 {
			return refuse(http.StatusTooManyRequests, "Too many actions are under way.", "Wait for one to end, or stop one in the overview.")
		}
		open[unanswered].stop(errUnanswered) // most likely its page was left
	}
	if i := slices.IndexFunc(s.list, func(o *operation) bool { return !o.Progress().IsOpen() }); len(s.list) >= keptOperations && i >= 0 {
		s.list = slices.Delete(s.list, i, i+1)
	}
	s.list = append(s.list, o)
	return nil
}

func (s *operations) where(wanted func(*operation) bool) []*operation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.list), func(o *operation) bool { return !wanted(o) })
}

// Running returns the operations that are at work, so that one whose page was left can be found.
func (r *request) Running() []*operation {
	return r.handler.operations.where(func(o *operation) bool {
		return o.Progress().Stage == stageRunning || o.Progress().Stage == stageCounting
	})
}
