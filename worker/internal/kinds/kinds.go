// Package kinds is what a queue's worker knows of each kind of job.
package kinds

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wait/owner"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/metrics"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

const (
	defaultAttempts   = 20
	defaultMaxBackoff = 4 * time.Hour
)

// Kind is what the worker needs for each job of a kind, found by one look-up.
type Kind struct {
	Retry   shareq.RetryPolicy
	Metrics *metrics.Kind
	Bulk    registry.Bulk // zero unless it has a bulk handler
	Direct  bool          // see [registry.Registry.IsDirect]

	KeepStatus time.Duration // 0 unless its jobs have one
	HasSteps   bool
	Rules      []rule.Keyed
}

// IsPlain reports whether the kind's jobs need nothing written, before they run or after they succeed.
func (k *Kind) IsPlain() bool { return len(k.Rules) == 0 && k.KeepStatus == 0 }

// Table holds the registered kinds. All others share one entry, so that they add no series.
type Table struct {
	known   map[string]*Kind
	unknown *Kind
	Names   wire.Kinds
}

// Queue is what a queue adds to the rules of every kind.
type Queue struct{ Ordered, Fair bool }

func (q Queue) rules(own []rule.Keyed) (all []rule.Keyed) {
	if q.Ordered {
		all = append(all, rule.Keyed{Rule: rule.Order()})
	}
	if all = append(all, own...); q.Fair {
		all = append(all, rule.Keyed{Rule: rule.Fairness()})
	}
	return all
}

// New returns the table of a mux.
func New(mux *shareq.Mux, fallback shareq.RetryPolicy, queue Queue, m *metrics.Metrics) Table {
	k := Table{known: map[string]*Kind{}, Names: wire.Kinds{}, unknown: &Kind{Retry: fallback, Metrics: m.UnknownKind(), Rules: queue.rules(nil)}}
	registered := registry.Of(mux)
	for name, own := range registered.Kinds {
		if k.Names[name] = name; own.HasSteps {
			m.AddSteps(name)
		}
		k.known[name] = &Kind{
			Retry:      merge(shareq.RetryPolicy{MaxAttempts: own.MaxAttempts, Backoff: own.Backoff}, fallback),
			Metrics:    m.Kind(name),
			Bulk:       *cmp.Or(own.Bulk, &registry.Bulk{}),
			Direct:     registered.IsDirect(name),
			KeepStatus: own.KeepStatus,
			HasSteps:   own.HasSteps,
			Rules:      queue.rules(own.Rules),
		}
	}
	return k
}

// Find returns a kind, or the entry of the unknown ones.
func (k Table) Find(name string) *Kind { return cmp.Or(k.known[name], k.unknown) }

// EmptyGates has each of the worker's rules, so that their series exist before any job.
func (k Table) EmptyGates() map[rule.ID]owner.Load {
	loads := map[rule.ID]owner.Load{}
	for _, known := range append(slices.Collect(maps.Values(k.known)), k.unknown) {
		for _, r := range known.Rules {
			loads[r.ID] = owner.Load{}
		}
	}
	return loads
}

func merge(own, fallback shareq.RetryPolicy) shareq.RetryPolicy {
	own.MaxAttempts = cmp.Or(own.MaxAttempts, fallback.MaxAttempts)
	if own.Backoff == nil {
		own.Backoff = fallback.Backoff
	}
	return own
}

// Complete fills in the default policy, which depends on the broker if there are
// no timers, and reports a chosen one that cannot be kept.
func (k Table) Complete(p *policy.Policy) error {
	if err := k.unknown.complete(p); err != nil {
		return fmt.Errorf("the worker's retry policy %w", err)
	}
	for name, known := range k.known {
		if err := known.complete(p); err != nil {
			return fmt.Errorf("the retry policy of task %q %w", name, err)
		}
		if most := p.Window / 2; !p.Timers && known.Bulk.Size > most { // no lease makes room for the rest
			return fmt.Errorf("task %q: Bulk.Size %d is more than %d, half of the group's window; lower it or turn timers on", name, known.Bulk.Size, most)
		}
	}
	return nil
}

func (k *Kind) complete(p *policy.Policy) error {
	if p.Timers {
		k.Retry = merge(k.Retry, shareq.RetryPolicy{MaxAttempts: defaultAttempts, Backoff: shareq.Exponential(time.Second, defaultMaxBackoff)})
		return nil
	}
	most := p.DeliveryLimit - 1 // the last delivery is kept for the dead letter
	k.Retry = merge(k.Retry, shareq.RetryPolicy{MaxAttempts: most, Backoff: shareq.Exponential(time.Second, policy.MaxHold)})
	if k.Retry.MaxAttempts > most {
		return fmt.Errorf("allows %d attempts, but without timers a delivery limit of %d leaves %d; lower MaxAttempts or turn timers on", k.Retry.MaxAttempts, p.DeliveryLimit, most)
	}
	for attempt := 1; attempt < k.Retry.MaxAttempts; attempt++ {
		if pause := k.Retry.Backoff(attempt, errors.New("a trial of the backoff")); pause > policy.MaxHold {
			return fmt.Errorf("waits %v after attempt %d, but without timers the longest wait is %v; shorten the backoff or turn timers on", pause, attempt, policy.MaxHold)
		}
	}
	return nil
}

// IsUnknown reports whether the entry is that of the kinds without a handler.
func (k Table) IsUnknown(kind *Kind) bool { return kind == k.unknown }

// LongestStatus returns the longest time for which a task keeps its statuses.
func (k Table) LongestStatus() (longest time.Duration) {
	for _, kind := range k.known {
		longest = max(longest, kind.KeepStatus)
	}
	return longest
}
