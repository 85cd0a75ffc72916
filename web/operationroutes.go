package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"

	"github.com/shareq-go/shareq/internal/idle"
)

func prepareOperation(_ context.Context, r *request) (next string, err error) {
	o := &operation{
		ID: rand.Text(), Queue: r.Queue, User: r.User, progress: operationProgress{Stage: stageCounting},
		confirmed: idle.NewSignal(), asked: make(chan struct{}), ended: make(chan struct{}),
	}
	if o.Listing, err = r.listing(); err != nil {
		return "", err
	}
	if o.Search, err = r.search(); err != nil {
		return "", err
	}
	actions := o.Listing.actionsIn(r.Queue)
	if slices.Contains(actions, replayAction) && r.Queue.HasTimers { // which no list offers, since few jobs need it
		actions = append(actions, startOverAction)
	}
	i := slices.IndexFunc(actions, func(a *action) bool { return a.Name == r.param("action") })
	if i < 0 {
		return "", badInput("There is no such action for these jobs.")
	}
	if err := r.checkForChange(o.Search); err != nil {
		return "", err
	}
	o.Action = actions[i]
	ctx, stop := context.WithCancelCause(r.handler.life)
	o.stop = stop
	if err := r.handler.operations.add(o); err != nil {
		stop(nil)
		return "", err
	}
	r.handler.background.Go(func() { o.run(ctx, r.handler.cfg.Logger, r.handler.operations.confirmWithin) })
	o.await(o.asked)
	return o.Link("operation"), nil
}

func (r *request) operation() (*operation, error) {
	found := r.handler.operations.where(func(o *operation) bool { return o.ID == r.param("operation") })
	if len(found) == 0 {
		return nil, refuse(http.StatusNotFound, "This server does not know that action. It may have restarted, or be another than the one that began it.",
			"Look at the jobs, and begin again with those that are left.")
	}
	r.Queue = found[0].Queue
	r.handler.watch(r.Queue)
	return found[0], nil
}

func confirmOperation(_ context.Context, r *request) (string, error) {
	o, err := r.operation()
	if err != nil {
		return "", err
	}
	if o.Progress().Stage == stageAsking { // so never before the count could be seen
		if r.User.Name != o.User.Name {
			return "", refuse(http.StatusForbidden, "This action is made in the name of "+o.User.Name+", who has begun it.", "Begin it yourself from the list of jobs.")
		}
		o.confirmed.Send()
		o.await(nil)
	}
	return o.Link("operation"), nil
}

func stopOperation(_ context.Context, r *request) (string, error) {
	o, err := r.operation()
	if err != nil {
		return "", err
	}
	if o.Progress().Stage == stageRunning {
		r.logChange("stop", o.Action.Name+" of "+o.target(), nil)
	}
	o.stop(nil)
	o.await(nil)
	return o.Link("operation"), nil
}

// operationPage is an operation at one moment.
type operationPage struct {
	*operation
	operationProgress
	Search search // as the reader may see it

	Outcomes []outcome // of a cancellation that has been made
	Chosen   string    // the words of the outcome whose jobs are all listed
}

func loadOperation(ctx context.Context, r *request) (page operationPage, err error) {
	if page.operation, err = r.operation(); err != nil {
		return page, err
	}
	page.operationProgress, page.Chosen = page.Progress(), r.param("outcome")
	if page.Search = page.operation.Search; r.User.Name != page.User.Name {
		page.Search = page.Search.masked()
	}
	if !page.IsOpen() && page.counted != nil {
		page.Outcomes, err = readOutcomes(ctx, page.Queue.inspector, page.counted)
		page.Trouble = cmp.Or(page.Trouble, problemOf(err))
	}
	return page, nil
}

// ListLink returns the address of the search that the operation was begun from, in its own listing or another.
func (p operationPage) ListLink(state string) string {
	if p.Search != p.operation.Search {
		return p.Queue.Link("jobs", "state", state)
	}
	return p.Queue.Link("jobs", append(p.Search.pairs(), "state", state)...)
}

// StartOverLink returns the address that prepares to start the search's jobs over, or "" if the reader may not see the search.
func (p operationPage) StartOverLink() string {
	if p.Search != p.operation.Search {
		return ""
	}
	pairs := append(p.Search.pairs(), "action", startOverAction.Name, "state", p.Listing.Name)
	if !p.Search.IsSet() {
		pairs = append(pairs, "all", "jobs")
	}
	return p.Queue.Link("prepare", pairs...)
}

// IsCancellation reports whether the outcomes say what the operation has done, and not its result.
func (p operationPage) IsCancellation() bool { return p.counted != nil }

// IsSettling reports whether the outcomes may yet change.
func (p operationPage) IsSettling() bool {
	return p.IsCancellation() && (p.Outcomes == nil || slices.ContainsFunc(p.Outcomes, func(o outcome) bool { return o.Words == beingCancelled }))
}

// Listed returns the ids of an outcome that the page has room for.
func (p operationPage) Listed(o outcome) []string {
	const few = 10
	if o.Words == p.Chosen {
		return o.IDs
	}
	return o.IDs[:min(len(o.IDs), few)]
}
