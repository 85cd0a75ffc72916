package runner

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/gate"
	"github.com/shareq-go/shareq/internal/registry"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/metrics"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

const (
	defaultAttempts   = 20
	defaultMaxBackoff = 4 * time.Hour
)

// kind is what the worker needs for each job of a kind, found by one look-up.
type kind struct {
	retry   shareq.RetryPolicy
	metrics *metrics.Kind
	bulk    registry.Bulk // zero unless it has a bulk handler
	direct  bool          // see [registry.Registry.IsDirect]

	keepStatus time.Duration // 0 unless its jobs have one
	rules      []rule.Keyed
}

// kinds holds the registered kinds. All others share one entry, so that they add no series.
type kinds struct {
	known   map[string]*kind
	unknown *kind
	names   wire.Kinds
}

func newKinds(mux *shareq.Mux, fallback shareq.RetryPolicy, ordered bool, m *metrics.Metrics) kinds {
	var ofAll []rule.Keyed
	if ordered {
		ofAll = []rule.Keyed{{Rule: rule.Order()}}
	}
	k := kinds{known: map[string]*kind{}, names: wire.Kinds{}, unknown: &kind{retry: fallback, metrics: m.UnknownKind(), rules: ofAll}}
	registered := registry.Of(mux)
	for name, own := range registered.Kinds {
		k.names[name] = name
		k.known[name] = &kind{
			retry:      merge(shareq.RetryPolicy{MaxAttempts: own.MaxAttempts, Backoff: own.Backoff}, fallback),
			metrics:    m.Kind(name),
			bulk:       *cmp.Or(own.Bulk, &registry.Bulk{}),
			direct:     registered.IsDirect(name),
			keepStatus: own.KeepStatus,
			rules:      slices.Concat(ofAll, own.Rules),
		}
	}
	return k
}

func (k kinds) find(name string) *kind { return cmp.Or(k.known[name], k.unknown) }

// emptyGates has each of the worker's rules, so that their series exist before any job.
func (k kinds) emptyGates() map[rule.ID]gate.Load {
	loads := map[rule.ID]gate.Load{}
	for _, known := range append(slices.Collect(maps.Values(k.known)), k.unknown) {
		for _, r := range known.rules {
			loads[r.ID] = gate.Load{}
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

// complete fills in the default policy, which depends on the broker if there are
// no timers, and reports a chosen one that cannot be kept.
func (k kinds) complete(p *policy.Policy) error {
	if err := k.unknown.complete(p); err != nil {
		return fmt.Errorf("the worker's retry policy %w", err)
	}
	for name, known := range k.known {
		if err := known.complete(p); err != nil {
			return fmt.Errorf("the retry policy of task %q %w", name, err)
		}
		if most := p.Window / 2; !p.Timers && known.bulk.Size > most { // no lease makes room for the rest
			return fmt.Errorf("task %q: Bulk.Size %d is more than %d, half of the group's window; lower it or turn timers on", name, known.bulk.Size, most)
		}
	}
	return nil
}

func (k *kind) complete(p *policy.Policy) error {
	if p.Timers {
		k.retry = merge(k.retry, shareq.RetryPolicy{MaxAttempts: defaultAttempts, Backoff: shareq.Exponential(time.Second, defaultMaxBackoff)})
		return nil
	}
	most := p.DeliveryLimit - 1 // the last delivery is kept for the dead letter
	k.retry = merge(k.retry, shareq.RetryPolicy{MaxAttempts: most, Backoff: shareq.Exponential(time.Second, policy.MaxHold)})
	if k.retry.MaxAttempts > most {
		return fmt.Errorf("allows %d attempts, but without timers a delivery limit of %d leaves %d; lower MaxAttempts or turn timers on", k.retry.MaxAttempts, p.DeliveryLimit, most)
	}
	for attempt := 1; attempt < k.retry.MaxAttempts; attempt++ {
		if pause := k.retry.Backoff(attempt, errors.New("a trial of the backoff")); pause > policy.MaxHold {
			return fmt.Errorf("waits %v after attempt %d, but without timers the longest wait is %v; shorten the backoff or turn timers on", pause, attempt, policy.MaxHold)
		}
	}
	return nil
}
