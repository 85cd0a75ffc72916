// Command shareq is a shareq worker with its defaults, apart from concurrency and metrics.
package main

import (
	"context"
	"log/slog"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/probe"
	"github.com/shareq-go/shareq/worker"
)

// startProfile is replaced under the build tag "profile", so that the measured binary links no profiler.
var startProfile = func(string) (func() error, error) { return func() error { return nil }, nil }

func main() {
	p := probe.New()
	stopProfile, err := startProfile(p.Profile)
	probe.Check(err)
	slog.SetLogLoggerLevel(slog.LevelWarn)

	mux := shareq.NewMux()
	shareq.NewTask[job.Args](job.Kind).Handle(mux, func(_ context.Context, j shareq.Job[job.Args]) error {
		p.Work(j.Args)
		return nil
	})
	registry := prometheus.NewRegistry()
	w, err := worker.New(worker.Config{Brokers: strings.Split(p.Address, ","), Queue: p.Topic, Group: p.Group, Concurrency: p.Slots, Metrics: registry}, mux)
	probe.Check(err)
	go func() { probe.Check(w.Run(context.Background())) }()

	p.Serve(func() int64 { return confirmed(registry) })
	probe.Check(stopProfile())
}

// confirmed counts the jobs that are both run and accepted. A job that is passed on
// is accepted once more than it runs, and a leased one is accepted before it ends.
func confirmed(registry prometheus.Gatherer) int64 {
	families, err := registry.Gather()
	probe.Check(err)
	total := func(name, label string) (sum int64) {
		for _, family := range families {
			if family.GetName() != name {
				continue
			}
			for _, series := range family.GetMetric() {
				for _, pair := range series.GetLabel() {
					if pair.GetValue() == label {
						sum += int64(series.GetCounter().GetValue())
					}
				}
			}
		}
		return sum
	}
	copied := total("shareq_handoffs_total", "pass_on") + total("shareq_handoffs_total", "suspect")
	return min(total("shareq_acknowledgements_total", "accept")-copied, total("shareq_jobs_total", shareq.Succeeded.String()))
}
