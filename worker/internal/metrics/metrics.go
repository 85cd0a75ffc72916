// Package metrics is the Prometheus series of one queue and group.
//
// Counters and histograms are fed by events, from any goroutine. Gauges are a [Sample],
// taken once for each scrape on the scraper's goroutine.
package metrics

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/wire"
)

// Target is a topic that the worker writes, as a label's value.
type Target string

// The targets.
const (
	Timers      Target = "timers"
	Retry       Target = "retry"
	DeadLetters Target = "dead_letters"
	Status      Target = "status"
	Gates       Target = "gates"
)

var reasons = []shareq.Reason{
	shareq.ReasonPermanent, shareq.ReasonExhausted, shareq.ReasonUndecodable, shareq.ReasonMalformed,
	shareq.ReasonExpired, shareq.ReasonCrashed, shareq.ReasonDeliveryLimit, shareq.ReasonWaitTooLong, shareq.ReasonBadKey,
	shareq.ReasonBadCost, shareq.ReasonBadSeal,
}

var (
	secondsBuckets = []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 120, 600, 3600}
	sizeBuckets    = []float64{1, 10, 100, 1000}
)

// Metrics is one queue's series, registered as a single collector.
type Metrics struct {
	labels     prometheus.Labels
	collectors []prometheus.Collector
	stopped    atomic.Bool

	jobs                  *prometheus.CounterVec
	duration, wait        *prometheus.HistogramVec
	bulkSize              *prometheus.HistogramVec
	acks, ackFailures     [share.Renew + 1]prometheus.Counter
	locksLost             prometheus.Counter
	leased, checkpoints   prometheus.Counter
	passedOn, suspected   prometheus.Counter
	deadLetters           *prometheus.CounterVec
	skipped               *prometheus.CounterVec
	hookFailures, batches prometheus.Counter
	writeFailures         *prometheus.CounterVec
	timerLateness         prometheus.Observer
	deleted, cancelled    prometheus.Counter
	keyWaits              prometheus.Counter
	steps                 stepSeries
}

// New returns the series, whose gauges come from sample.
func New(queue, group string, sample func() Sample) *Metrics {
	m := &Metrics{labels: prometheus.Labels{"queue": queue, "group": strings.ToValidUTF8(group, "?")}}
	m.collectors = append(m.collectors, newGauges(m.labels, sample)) // first, since taking a sample can count deleted jobs
	m.jobs = m.counter("jobs_total", "Runs of jobs, by how they ended.", "kind", "outcome")
	m.duration = m.histogram("job_duration_seconds", "How long handlers ran.", "kind")
	m.wait = m.histogram("job_wait_seconds", "How long jobs waited between being due and starting.", "kind")
	m.bulkSize = m.histogramOf(sizeBuckets, "bulk_size", "How many jobs the calls of bulk handlers had.", "kind")

	acks := m.counter("acknowledgements_total", "Records acknowledged or renewed, as confirmed by the broker.", "type")
	ackFailures := m.counter("acknowledgement_failures_total", "Acknowledgements and renewals that were refused, or whose lock was lost first.", "type")
	for _, ack := range []share.Ack{share.Gap, share.Accept, share.Release, share.Reject, share.Renew} {
		m.acks[ack], m.ackFailures[ack] = acks.WithLabelValues(ack.String()), ackFailures.WithLabelValues(ack.String())
	}
	m.locksLost = m.counter("locks_lost_total", "Locks and leases that ended before their job was settled. Each job is delivered again.").WithLabelValues()
	handoffs := m.counter("handoffs_total", "Jobs moved out of their partition without having failed.", "type")
	m.leased, m.passedOn, m.suspected = handoffs.WithLabelValues("lease"), handoffs.WithLabelValues("pass_on"), handoffs.WithLabelValues("suspect")
	m.checkpoints = m.counter("checkpoints_total", "Checkpoints that handlers have stored.").WithLabelValues()

	m.deadLetters = m.counter("dead_letters_total", "Jobs that failed for good, with or without a dead-letter topic.", "reason")
	for _, reason := range reasons {
		m.deadLetters.WithLabelValues(string(reason))
	}
	m.cancelled = m.counter("cancelled_jobs_total", "Jobs that ended because they were cancelled, running or not.").WithLabelValues()
	m.skipped = m.counter("skipped_jobs_total", "Jobs that a unique rule skipped as duplicates, or that a debounce replaced.", "reason")
	m.skipped.WithLabelValues(wire.VerdictDuplicate)
	m.skipped.WithLabelValues(wire.VerdictReplaced)
	m.skipped.WithLabelValues(wire.VerdictResent)
	m.batches = m.counter("batches_done_total", "Batches whose callback this worker has let through.").WithLabelValues()
	m.hookFailures = m.counter("dead_letter_hook_failures_total", "Calls of HandleDeadLetter that failed, and will be repeated.").WithLabelValues()
	m.writeFailures = m.counter("write_failures_total", "Failed tries at writing a timer, a retry copy, a dead letter, a status, or to a gate.", "target")
	for _, target := range []Target{Timers, Retry, DeadLetters, Status, Gates} {
		m.writeFailures.WithLabelValues(string(target))
	}
	m.timerLateness = m.histogram("timer_lateness_seconds", "How long after their time timers fired.").WithLabelValues()
	m.deleted = m.counter("stats_deleted_jobs_total", "Unfinished jobs that this worker found removed from their topic, as by retention.").WithLabelValues()
	m.keyWaits = m.counter("key_waits_total", "Times that a sealed job was put off, since its key could not be had.").WithLabelValues()
	m.steps = m.newStepSeries()
	return m
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	c := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "shareq", Name: name, Help: help, ConstLabels: m.labels}, labels)
	m.collectors = append(m.collectors, c)
	return c
}

func (m *Metrics) histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	return m.histogramOf(secondsBuckets, name, help, labels...)
}

func (m *Metrics) histogramOf(buckets []float64, name, help string, labels ...string) *prometheus.HistogramVec {
	h := prometheus.NewHistogramVec(prometheus.HistogramOpts{Namespace: "shareq", Name: name, Help: help, ConstLabels: m.labels, Buckets: buckets}, labels)
	m.collectors = append(m.collectors, h)
	return h
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, c := range m.collectors {
		c.Describe(descs)
	}
}

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(series chan<- prometheus.Metric) {
	for _, c := range m.collectors {
		c.Collect(series)
	}
}

// Register takes the place of a worker of the same queue and group that has stopped.
func (m *Metrics) Register(registry prometheus.Registerer) error {
	if registry == nil {
		return nil
	}
	err := registry.Register(m)
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if earlier, ok := taken.ExistingCollector.(*Metrics); !ok || !earlier.stopped.Load() {
			return fmt.Errorf("another worker of queue %q and group %q has its metrics on this registry", m.labels["queue"], m.labels["group"])
		}
		registry.Unregister(m)
		err = registry.Register(m)
	}
	return err
}

// Unregister removes the series, which must be those that the registry has.
func (m *Metrics) Unregister(registry prometheus.Registerer) {
	if registry != nil {
		registry.Unregister(m)
	}
}

// Stopped lets a later worker of the same queue and group take this one's place in a registry.
func (m *Metrics) Stopped() { m.stopped.Store(true) }

// Acknowledged counts what a consumer reports.
func (m *Metrics) Acknowledged(t share.Tally) {
	for ack := range m.acks {
		m.acks[ack].Add(float64(t.Confirmed[ack]))
		m.ackFailures[ack].Add(float64(t.Failed[ack]))
	}
	m.locksLost.Add(float64(t.Lost))
}

// Leased counts a lock that was traded for a lease.
func (m *Metrics) Leased() { m.leased.Inc() }

// Checkpointed counts a checkpoint that is stored.
func (m *Metrics) Checkpointed() { m.checkpoints.Inc() }

// LeaseLost counts a lease that ran out under a running job. Consumers count the locks.
func (m *Metrics) LeaseLost() { m.locksLost.Inc() }

// Requeued counts a job that was copied to the retry topic without having failed.
func (m *Metrics) Requeued(asSuspect bool) {
	if asSuspect {
		m.suspected.Inc()
	} else {
		m.passedOn.Inc()
	}
}

// DeadLettered counts a job that failed for good.
func (m *Metrics) DeadLettered(reason shareq.Reason) {
	if !slices.Contains(reasons, reason) { // it came from a record
		reason = shareq.ReasonMalformed
	}
	m.deadLetters.WithLabelValues(string(reason)).Inc()
}

// Cancelled counts a job that a cancellation has ended.
func (m *Metrics) Cancelled() { m.cancelled.Inc() }

// Skipped counts a job that a rule has ended, by one of the verdicts that wire.Skips knows.
func (m *Metrics) Skipped(verdict string) { m.skipped.WithLabelValues(verdict).Inc() }

// BatchDone counts a callback that was let through.
func (m *Metrics) BatchDone() { m.batches.Inc() }

// KeyMissed counts a job that must wait for its key.
func (m *Metrics) KeyMissed() { m.keyWaits.Inc() }

// HookFailed counts a call of HandleDeadLetter that must be repeated.
func (m *Metrics) HookFailed() { m.hookFailures.Inc() }

// WriteFailed counts a failed try at a write.
func (m *Metrics) WriteFailed(target Target) { m.writeFailures.WithLabelValues(string(target)).Inc() }

// TimerFired takes how late a timer was.
func (m *Metrics) TimerFired(late time.Duration) { m.timerLateness.Observe(late.Seconds()) }

// JobsDeleted counts unfinished jobs that are gone from their topic.
func (m *Metrics) JobsDeleted(jobs int64) { m.deleted.Add(float64(jobs)) }
