package metrics

import (
	"cmp"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shareq-go/shareq"
)

// Label values that stand for no name of the user's.
const (
	noKindLabel      = "(none)"
	unknownKindLabel = "(unknown)"
)

// Kind is one kind's series, looked up once.
type Kind struct {
	outcomes         [shareq.Rejected + 1]prometheus.Counter
	interrupted      prometheus.Counter
	duration, waited prometheus.Observer
}

// Kind returns the series of a registered kind.
func (m *Metrics) Kind(name string) *Kind {
	name = kindLabel(name)
	k := &Kind{interrupted: m.jobs.WithLabelValues(name, "interrupted"), duration: m.duration.WithLabelValues(name), waited: m.wait.WithLabelValues(name)}
	for outcome := range k.outcomes {
		k.outcomes[outcome] = m.jobs.WithLabelValues(name, shareq.Outcome(outcome).String())
	}
	return k
}

func kindLabel(name string) string { return strings.ToValidUTF8(cmp.Or(name, noKindLabel), "?") }

// BulkCalled takes the size of a call of a registered kind's bulk handler.
func (m *Metrics) BulkCalled(kind string, jobs int) {
	m.bulkSize.WithLabelValues(kindLabel(kind)).Observe(float64(jobs))
}

// UnknownKind returns the series that all other kinds share.
func (m *Metrics) UnknownKind() *Kind { return m.Kind(unknownKindLabel) }

// Started takes how long a job waited after it was due.
func (k *Kind) Started(waited time.Duration) { k.waited.Observe(max(waited, 0).Seconds()) }

// Ran counts a run. One that succeeded counts as that even if it was interrupted.
func (k *Kind) Ran(outcome shareq.Outcome, interrupted bool, took time.Duration) {
	k.duration.Observe(took.Seconds())
	if interrupted && outcome != shareq.Succeeded {
		k.interrupted.Inc()
	} else {
		k.outcomes[outcome].Inc()
	}
}
