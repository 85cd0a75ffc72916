package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/shareq-go/shareq/internal/journal"
)

// stepSeries have no label for a step's name, which may hold a loop's number or an id.
type stepSeries struct {
	kinds map[string]bool // that have series; it does not change once a worker runs

	ended              *prometheus.CounterVec
	duration           *prometheus.HistogramVec
	delivered, dropped prometheus.Counter
	readBack           prometheus.Counter
}

func (m *Metrics) newStepSeries() stepSeries {
	signals := m.counter("signals_total", "Signals that have reached their job's home, and those that were dropped there since no wait took them.", "outcome")
	return stepSeries{
		kinds:     map[string]bool{},
		ended:     m.counter("steps_total", "Steps that have ended, waits too.", "kind", "type", "outcome"),
		duration:  m.histogram("step_duration_seconds", "How long the functions of recorded steps ran.", "kind"),
		delivered: signals.WithLabelValues("delivered"), dropped: signals.WithLabelValues("dropped"),
		readBack: m.counter("steps_read_back_bytes_total", "Bytes of the gates topic that were read to learn whether a run was the first.").WithLabelValues(),
	}
}

// AddSteps gives a registered kind its series of steps.
func (m *Metrics) AddSteps(kind string) {
	m.steps.kinds[kind] = true
	for _, state := range []journal.State{journal.Succeeded, journal.Failed} {
		m.steps.ended.WithLabelValues(kindLabel(kind), string(journal.Do), string(state))
	}
	m.steps.duration.WithLabelValues(kindLabel(kind))
}

// StepEnded counts a step that is recorded, or a wait that is over.
func (m *Metrics) StepEnded(kind string, step *journal.Step) {
	label := unknownKindLabel
	if m.steps.kinds[kind] {
		label = kindLabel(kind)
	}
	m.steps.ended.WithLabelValues(label, string(step.Type), string(step.State)).Inc()
	if step.Type == journal.Do {
		m.steps.duration.WithLabelValues(label).Observe(step.EndedAt.Sub(step.StartedAt).Seconds())
	}
}

// SignalDelivered counts a signal that has reached its home.
func (m *Metrics) SignalDelivered() { m.steps.delivered.Inc() }

// SignalDropped counts one that was deleted there, since no wait had taken it.
func (m *Metrics) SignalDropped() { m.steps.dropped.Inc() }

// ReadBack counts what was read for the sake of bids.
func (m *Metrics) ReadBack(bytes int) { m.steps.readBack.Add(float64(bytes)) }
