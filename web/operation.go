package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shareq-go/shareq/inspect"
)

const (
	maxOpenOperations, keptOperations = 16, 100

	// confirmWithin bounds the count and the wait for an answer.
	confirmWithin = 10 * time.Minute

	// stepWait is how long a request waits for an operation's next step, to spare a quick one a page of waiting.
	stepWait = 500 * time.Millisecond

	shownKinds = 20
)

type step string

const (
	stepCounting step = "counting"
	stepAsking   step = "asking"
	stepRunning  step = "running"
	stepDone     step = "done"
	stepDeclined step = "declined" // before any change
	stepStopped  step = "stopped"
	stepFailed   step = "failed"
)

// operation is one use of an action. It outlives its requests, so that leaving the page does not leave it half done.
type operation struct {
	ID      string
	Action  *action
	Queue   *queue
	Listing *listing
	Search  search
	Batch   string

	stop      context.CancelFunc
	confirmed chan User     // has room for the first
	asked     chan struct{} // closed at stepAsking
	ended     chan struct{}

	mu       sync.Mutex
	progress operationProgress
}

type operationProgress struct {
	Step      step
	Selection inspect.Selection
	AtLeast   bool // the count was cut short
	Result    inspect.ChangeResult
	By        User // who confirmed
	Trouble   *problem
}

// IsOpen reports whether the operation has yet to end.
func (p operationProgress) IsOpen() bool {
	return p.Step == stepCounting || p.Step == stepAsking || p.Step == stepRunning
}

// Amount words a number of jobs that may be only a lower bound.
func (p operationProgress) Amount(jobs int) string {
	switch {
	case !p.AtLeast:
		return count(jobs, "job")
	case jobs == 0:
		return "all remaining jobs"
	}
	return "at least " + count(jobs, "job")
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

func (o *operation) target() string {
	if o.Batch != "" {
		return "batch " + o.Batch
	}
	return o.Listing.Name + ": " + o.Search.logged()
}

func (o *operation) run(ctx context.Context, logger *slog.Logger) {
	defer close(o.ended)
	defer o.stop()
	unanswered := time.AfterFunc(confirmWithin, o.stop)
	defer unanswered.Stop()
	var by *User
	result, err := o.Action.run(ctx, o, inspect.ChangeOptions{
		Preview:  func(s inspect.Selection) { o.update(func(p *operationProgress) { p.Selection = s }) },
		Progress: func(sofar inspect.ChangeResult) { o.update(func(p *operationProgress) { p.Result = sofar }) },
		Confirm: func(jobs int) bool {
			o.update(func(p *operationProgress) { p.Step = stepAsking })
			close(o.asked)
			select {
			case user := <-o.confirmed:
				unanswered.Stop()
				by = &user
				o.update(func(p *operationProgress) { p.Step, p.By = stepRunning, user })
				logChange(logger, user, o.Queue, o.Action.Name, o.target(), nil, slog.String("step", "started"), slog.Int("jobs", jobs))
			case <-ctx.Done():
			}
			return by != nil
		},
	})
	last := stepDone
	switch {
	case err == nil:
	case by == nil && (ctx.Err() != nil || errors.Is(err, inspect.ErrDeclined)):
		last, err = stepDeclined, nil
	case ctx.Err() != nil:
		last, err = stepStopped, nil
	default:
		last = stepFailed
	}
	if by != nil {
		logChange(logger, *by, o.Queue, o.Action.Name, o.target(), err, slog.String("step", string(last)), slog.Int("jobs", result.Done))
		o.Queue.resample(ctx)
	}
	o.update(func(p *operationProgress) { p.Step, p.Result, p.Trouble = last, result, problemOf(err) })
}

// await returns once the operation has ended or reached is closed, or else soon.
func (o *operation) await(reached <-chan struct{}) {
	select {
	case <-reached:
	case <-o.ended:
	case <-time.After(stepWait):
	}
}

// operations is the open ones and the last that ended, the oldest first.
type operations struct {
	mu   sync.Mutex
	list []*operation
}

func (s *operations) add(o *operation) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := slices.DeleteFunc(slices.Clone(s.list), func(o *operation) bool { return !o.Progress().IsOpen() })
	if len(open) >= maxOpenOperations {
		unanswered := slices.IndexFunc(open, func(o *operation) bool { return o.Progress().Step == stepAsking })
		if unanswered < 0 {
			return refuse(http.StatusTooManyRequests, "Too many actions are under way.", "Wait for one to end, or stop one in the overview.")
		}
		open[unanswered].stop() // most likely its page was left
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
	return r.handler.operations.where(func(o *operation) bool { return o.Progress().Step == stepRunning || o.Progress().Step == stepCounting })
}

func prepareOperation(_ context.Context, r *request) (next string, err error) {
	o := &operation{
		ID: rand.Text(), Queue: r.Queue, Batch: r.param("batch"), progress: operationProgress{Step: stepCounting},
		confirmed: make(chan User, 1), asked: make(chan struct{}), ended: make(chan struct{}),
	}
	if o.Listing, err = r.listing(); err != nil {
		return "", err
	}
	if o.Search, err = r.search(); err != nil {
		return "", err
	}
	i := slices.IndexFunc(o.Listing.Actions, func(a *action) bool { return a.Name == r.param("action") })
	if i < 0 || len(o.Batch) > maxTermBytes || (o.Batch != "" && (o.Listing.Actions[i] != cancelAction || o.Search.IsSet())) {
		return "", badInput("There is no such action for these jobs.")
	}
	if o.Batch == "" {
		if err := r.checkForChange(o.Search); err != nil {
			return "", err
		}
	}
	o.Action = o.Listing.Actions[i]
	ctx, stop := context.WithCancel(r.handler.life)
	o.stop = stop
	if err := r.handler.operations.add(o); err != nil {
		stop()
		return "", err
	}
	r.handler.background.Go(func() { o.run(ctx, r.handler.cfg.Logger) })
	o.await(o.asked)
	return o.Link("operation"), nil
}

func loadOperation(_ context.Context, r *request) (*operation, error) {
	found := r.handler.operations.where(func(o *operation) bool { return o.ID == r.param("operation") })
	if len(found) == 0 {
		return nil, refuse(http.StatusNotFound, "This server does not know that action. It may have restarted, or be another than the one that began it.",
			"Look at the jobs, and begin again with those that are left.")
	}
	r.Queue = found[0].Queue
	return found[0], nil
}

func confirmOperation(ctx context.Context, r *request) (string, error) {
	o, err := loadOperation(ctx, r)
	if err != nil {
		return "", err
	}
	if o.Progress().Step == stepAsking { // so never before the count could be seen
		select {
		case o.confirmed <- r.User:
		default:
		}
		o.await(nil)
	}
	return o.Link("operation"), nil
}

func stopOperation(ctx context.Context, r *request) (string, error) {
	o, err := loadOperation(ctx, r)
	if err != nil {
		return "", err
	}
	if o.Progress().Step == stepRunning {
		r.logChange("stop", o.Action.Name+" of "+o.target(), nil)
	}
	o.stop()
	o.await(nil)
	return o.Link("operation"), nil
}
