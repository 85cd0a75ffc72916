package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/singleflight"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
)

const scrapeTimeout = 30 * time.Second

// gauges are figures of the whole group. Those that workers report too have the same names.
var gauges = []struct {
	name, help string
	value      func(inspect.Stats) float64
}{
	{"workers", "Members of the queue's group.", func(s inspect.Stats) float64 { return float64(s.Workers) }},
	{"backlog", "Jobs in the queue's topic that are waiting or running.", func(s inspect.Stats) float64 { return float64(s.Backlog) }},
	{"retry_backlog", "Due retries and replays that are waiting or running.", func(s inspect.Stats) float64 { return float64(s.RetryBacklog) }},
	{"oldest_age_seconds", "Age of the oldest job of either backlog.", func(s inspect.Stats) float64 { return s.OldestAge.Seconds() }},
	{"waiting_timers", "Jobs that wait for their time.", func(s inspect.Stats) float64 { return float64(s.WaitingTimers) }},
	{"retrying_timers", "Those of the waiting timers whose jobs have failed.", func(s inspect.Stats) float64 { return float64(s.RetryingTimers) }},
	{"due_timers", "Timers past their time, resumed or cancelled, that wait only for a worker.", func(s inspect.Stats) float64 { return float64(s.DueTimers) }},
	{"leases", "Long jobs that run under a lease.", func(s inspect.Stats) float64 { return float64(s.Leases) }},
	{"due_at_gates", "Jobs whose turn at a gate has come, and that wait only for a worker.", func(s inspect.Stats) float64 { return float64(s.DueAtGates) }},
	{"waiting_at_gates", "Jobs that a rule or the queue's order holds back.", func(s inspect.Stats) float64 { return float64(s.WaitingAtGates) }},
	{"steps_suspended", "Jobs with steps that wait for a time, a signal or children.", func(s inspect.Stats) float64 { return float64(s.Steps.Waiting + s.Steps.Asleep + s.Steps.Retrying) }},
	{"dead_letters", "Dead letters that are neither replayed nor purged.", func(s inspect.Stats) float64 { return float64(s.DeadLetters) }},
	{"paused", "1 if the whole queue is paused.", func(s inspect.Stats) float64 { return map[bool]float64{true: 1}[s.Paused] }},
	{"paused_jobs", "Jobs that wait among the timers for the end of a pause.", func(s inspect.Stats) float64 { return float64(s.PausedJobs) }},
	{"paused_retention_used_ratio", "While the queue is paused, the age of its oldest job as a part of its topic's retention.", func(s inspect.Stats) float64 { return s.RetentionUsed }},
	{"cancel_marks", "Cancellations that may still cover a job.", func(s inspect.Stats) float64 { return float64(s.CancelMarks) }},
}

// collector reads the stats at each scrape. When it cannot, it leaves the gauges
// out, because an autoscaler would take a zero or a stale value for the truth.
type collector struct {
	read   func() (inspect.Health, error)
	labels prometheus.Labels
}

// Describe sends nothing, which lets the gauges come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect sends the gauges.
func (c collector) Collect(metrics chan<- prometheus.Metric) {
	send := func(name, help string, value float64) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("shareq_stats_"+name, help, nil, c.labels), prometheus.GaugeValue, value)
	}
	const upHelp = "Whether this scrape could read the queue."
	health, err := c.read()
	if err != nil {
		send("up", upHelp, 0)
		return
	}
	send("up", upHelp, 1)
	for _, gauge := range gauges {
		if value := gauge.value(health.Stats); value >= 0 { // or else unknown
			send(gauge.name, gauge.help, value)
		}
	}
	findings := map[[2]string]float64{} // by severity and harm
	for _, f := range health.Findings {
		findings[[2]string{string(f.Severity), f.Harm}]++
	}
	desc := prometheus.NewDesc("shareq_stats_findings", "What the doctor and the web interface find amiss with the jobs.", []string{"severity", "harm"}, c.labels)
	for labels, count := range findings {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, count, labels[:]...)
	}
}

func (a *app) serveMetrics(ctx context.Context, in *inspect.Inspector, first inspect.Stats, address string) error {
	var scrapes singleflight.Group // scrapes that overlap share one reading
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{
		labels: prometheus.Labels{"queue": first.Queue, "group": display.Printable(first.Group)},
		read: func() (inspect.Health, error) {
			health, err, _ := scrapes.Do("", func() (any, error) {
				ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
				defer cancel()
				health, err := in.Health(ctx)
				if err != nil {
					a.reportError(err)
				}
				return health, err
			})
			return health.(inspect.Health), err
		},
	})
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	a.notef("Serving http://%s/metrics", listener.Addr())
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
