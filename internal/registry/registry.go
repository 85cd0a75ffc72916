// Package registry is what a shareq.Mux has been given. The mux fills it in and the worker
// reads it, so the mux needs no exported method that only the worker would call.
package registry

import (
	"time"

	"github.com/shareq-go/shareq/internal/rule"
)

// Registry is the kinds and schedules of one mux. It does not change once a worker has the mux.
type Registry struct {
	Kinds                      map[string]*Kind
	Schedules                  []Schedule
	HasMiddleware, HasFallback bool
}

// Kind is what a worker needs to know of one kind's task and handler.
type Kind struct {
	// MaxAttempts and Backoff are the task's shareq.RetryPolicy, so either may be zero.
	MaxAttempts int
	Backoff     func(attempt int, err error) time.Duration

	KeepStatus time.Duration // zero unless the task is tracked
	HasSteps   bool
	Rules      []rule.Keyed // in the order of their gates
	Bulk       *Bulk        // nil unless the handler takes many jobs in a call
	Unwrapped  bool         // the handler is typed, and has no middleware of its own
}

// Bulk has the fields of shareq.Bulk.
type Bulk struct {
	Size int
	Wait time.Duration
}

// Schedule is a job that a worker enqueues at every tick.
type Schedule struct {
	Name  string // unique in its mux; the id of each job is made from it and the tick
	Kind  string
	Value []byte
	Next  func(after time.Time) time.Time // the first tick later than after; zero if there is none
	Queue string                          // empty for the first of a worker's queues
}

// Holder is embedded in shareq.Mux. Its one method is unexported, so users see no new name.
type Holder struct{ held Registry }

func (h *Holder) registry() *Registry { return &h.held }

// Of returns the registry of a mux.
func Of(mux interface{ registry() *Registry }) *Registry { return mux.registry() }

// Rules returns the rules of each kind. A kind that has none is there too.
func (r *Registry) Rules() rule.Table {
	table := rule.Table{}
	for name, kind := range r.Kinds {
		table[name] = kind.Rules
	}
	return table
}

// UsesGates reports whether any kind has a rule, or steps.
func (r *Registry) UsesGates() bool {
	for _, kind := range r.Kinds {
		if len(kind.Rules) > 0 || kind.HasSteps {
			return true
		}
	}
	return false
}

// Stepped returns the kinds that have steps.
func (r *Registry) Stepped() map[string]bool {
	stepped := map[string]bool{}
	for name, kind := range r.Kinds {
		if kind.HasSteps {
			stepped[name] = true
		}
	}
	return stepped
}

// IsDirect reports whether no code of the user's gets the *Message of a kind's jobs, or
// waits for one of them to join a bulk handler's call.
func (r *Registry) IsDirect(name string) bool {
	kind := r.Kinds[name]
	return !r.HasMiddleware && kind != nil && kind.Unwrapped
}
