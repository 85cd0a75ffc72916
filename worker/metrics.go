package worker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/share"
	"github.com/shareq-go/shareq/internal/timer"
)

// Label values that stand for no name of the user's.
const (
	noKindLabel      = "(none)"
	unknownKindLabel = "(unknown)"

	timersLabel      = "timers"
	retryLabel       = "retry"
	deadLettersLabel = "dead_letters"
)

var reasons = []shareq.Reason{
	shareq.ReasonPermanent, shareq.ReasonExhausted, shareq.ReasonUndecodable, shareq.ReasonMalformed,
	shareq.ReasonExpired, shareq.ReasonCrashed, shareq.ReasonDeliveryLimit, shareq.ReasonWaitTooLong,
}

var secondsBuckets = []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 120, 600, 3600}

// metrics is one worker's series, registered as a single collector.
type metrics struct {
	w          *Worker
	labels     prometheus.Labels
	collectors []prometheus.Collector

	jobs                *prometheus.CounterVec
	duration, wait      *prometheus.HistogramVec
	acks, ackFailures   [share.Renew + 1]prometheus.Counter
	locksLost           prometheus.Counter
	leased              prometheus.Counter
	passedOn, suspected prometheus.Counter
	deadLetters         *prometheus.CounterVec
	writeFailures       *prometheus.CounterVec
	timerLateness       prometheus.Observer
	backlog             *backlog
}

func newMetrics(w *Worker) *metrics {
	m := &metrics{w: w, labels: prometheus.Labels{"queue": w.names.Queue, "group": strings.ToValidUTF8(w.names.Group, "?")}}
	m.jobs = m.counter("jobs_total", "Runs of jobs, by how they ended.", "kind", "outcome")
	m.duration = m.histogram("job_duration_seconds", "How long handlers ran.", "kind")
	m.wait = m.histogram("job_wait_seconds", "How long jobs waited between being due and starting.", "kind")

	acks := m.counter("acknowledgements_total", "Records acknowledged or renewed, as confirmed by the broker.", "type")
	ackFailures := m.counter("acknowledgement_failures_total", "Acknowledgements and renewals that were refused, or whose lock was lost first.", "type")
	for _, ack := range []share.Ack{share.Gap, share.Accept, share.Release, share.Reject, share.Renew} {
		m.acks[ack], m.ackFailures[ack] = acks.WithLabelValues(ack.String()), ackFailures.WithLabelValues(ack.String())
	}
	m.locksLost = m.counter("locks_lost_total", "Locks and leases that ended before their job was settled. Each job is delivered again.").WithLabelValues()
	handoffs := m.counter("handoffs_total", "Jobs moved out of their partition without having failed.", "type")
	m.leased, m.passedOn, m.suspected = handoffs.WithLabelValues("lease"), handoffs.WithLabelValues("pass_on"), handoffs.WithLabelValues("suspect")

	m.deadLetters = m.counter("dead_letters_total", "Jobs that failed for good, with or without a dead-letter topic.", "reason")
	for _, reason := range reasons {
		m.deadLetters.WithLabelValues(string(reason))
	}
	m.writeFailures = m.counter("write_failures_total", "Failed tries at writing a timer, a retry copy or a dead letter.", "target")
	for _, target := range []string{timersLabel, retryLabel, deadLettersLabel} {
		m.writeFailures.WithLabelValues(target)
	}

	m.gauge("slots", "Jobs that the worker can run at once.", func() int { return w.cfg.Concurrency })
	m.gauge("slots_busy", "Jobs that are running.", func() int { return w.pool.snapshot().busy })
	m.gauge("slots_stuck", "Handlers still running five seconds after their context ended.", func() int { return int(w.stuck.Load()) })
	m.gauge("worker_ready", "1 if the worker can take jobs and write what follows them.", func() int {
		if w.unready() != nil {
			return 0
		}
		return 1
	})

	m.timerLateness = m.histogram("timer_lateness_seconds", "How long after their time timers fired.").WithLabelValues()
	m.gauge("timers_waiting", "Jobs that wait for their time, in the timer partitions that this worker owns.", func() int { return w.timerCounts().Waiting })
	m.gauge("timers_due", "Timers past their time and not yet fired, in the timer partitions that this worker owns.", func() int { return w.timerCounts().Due })
	m.gauge("timers_leases", "Long jobs that run under a lease on any worker, in the timer partitions that this worker owns.", func() int { return w.timerCounts().Leases })

	m.backlog = newBacklog(m)
	m.collectors = append(m.collectors, m.backlog)
	return m
}

func (w *Worker) timerCounts() timer.Counts {
	if w.phase.Load() != working || w.owner == nil {
		return timer.Counts{}
	}
	return w.owner.Counts()
}

func (m *metrics) opts(name, help string) prometheus.Opts {
	return prometheus.Opts{Namespace: "shareq", Name: name, Help: help, ConstLabels: m.labels}
}

func (m *metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	c := prometheus.NewCounterVec(prometheus.CounterOpts(m.opts(name, help)), labels)
	m.collectors = append(m.collectors, c)
	return c
}

func (m *metrics) histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	h := prometheus.NewHistogramVec(prometheus.HistogramOpts{Namespace: "shareq", Name: name, Help: help, ConstLabels: m.labels, Buckets: secondsBuckets}, labels)
	m.collectors = append(m.collectors, h)
	return h
}

func (m *metrics) gauge(name, help string, value func() int) {
	m.collectors = append(m.collectors, prometheus.NewGaugeFunc(prometheus.GaugeOpts(m.opts(name, help)), func() float64 { return float64(value()) }))
}

func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, c := range m.collectors {
		c.Describe(descs)
	}
}

func (m *metrics) Collect(series chan<- prometheus.Metric) {
	for _, c := range m.collectors {
		c.Collect(series)
	}
}

// register takes the place of a worker of the same queue and group that has stopped.
func (m *metrics) register(registry prometheus.Registerer) error {
	if registry == nil {
		return nil
	}
	err := registry.Register(m)
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if earlier, ok := taken.ExistingCollector.(*metrics); !ok || earlier.w.phase.Load() != stopped {
			return fmt.Errorf("another worker of queue %q and group %q has its metrics on this registry", m.w.names.Queue, m.w.names.Group)
		}
		registry.Unregister(m)
		err = registry.Register(m)
	}
	return err
}

func (m *metrics) tally(t share.Tally) {
	for ack := range m.acks {
		m.acks[ack].Add(float64(t.Confirmed[ack]))
		m.ackFailures[ack].Add(float64(t.Failed[ack]))
	}
	m.locksLost.Add(float64(t.Lost))
}

func (m *metrics) requeued(asSuspect bool) {
	if asSuspect {
		m.suspected.Inc()
	} else {
		m.passedOn.Inc()
	}
}

func (m *metrics) deadLetter(reason shareq.Reason) {
	if !slices.Contains(reasons, reason) { // it came from a record
		reason = shareq.ReasonMalformed
	}
	m.deadLetters.WithLabelValues(string(reason)).Inc()
}

// kindMetrics is one kind's series, looked up once.
type kindMetrics struct {
	outcomes         [shareq.Rejected + 1]prometheus.Counter
	interrupted      prometheus.Counter
	duration, waited prometheus.Observer
}

func (m *metrics) forKind(kind string) kindMetrics {
	kind = strings.ToValidUTF8(kind, "?")
	k := kindMetrics{interrupted: m.jobs.WithLabelValues(kind, "interrupted"), duration: m.duration.WithLabelValues(kind), waited: m.wait.WithLabelValues(kind)}
	for outcome := range k.outcomes {
		k.outcomes[outcome] = m.jobs.WithLabelValues(kind, shareq.Outcome(outcome).String())
	}
	return k
}

// started leaves out a record's later deliveries: nothing says when they became due.
func (k *kindMetrics) started(d *delivery, now time.Time) {
	if d.deliveries == 1 {
		k.waited.Observe(max(now.Sub(later(d.EnqueuedAt, d.Due)), 0).Seconds())
	}
}

func (k *kindMetrics) ran(res result, took time.Duration) {
	k.duration.Observe(took.Seconds())
	if res.interrupted != nil && res.outcome != shareq.Succeeded {
		k.interrupted.Inc()
	} else {
		k.outcomes[res.outcome].Inc()
	}
}
