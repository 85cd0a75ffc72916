// Command shareq is a shareq worker with its defaults, apart from concurrency and metrics.
package main

import (
	"context"
	"log/slog"
	"strconv"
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
	var rules []shareq.TaskOption
	if p.Limited {
		tenant := func(args job.Args) string { return strconv.Itoa(args.Seq % 1000) }
		rules = append(rules, shareq.WithConcurrency("tenant", tenant, 1000))
	}
	shareq.NewTask[job.Args](job.Kind, rules...).Handle(mux, func(_ context.Context, j shareq.Job[job.Args]) error {
		p.Work(j.Args)
		return nil
	})
	registry := &tap{Registerer: prometheus.NewRegistry()}
	w, err := worker.New(worker.Config{Brokers: strings.Split(p.Address, ","), Queue: p.Topic, Group: p.Group, Concurrency: p.Slots, Metrics: registry}, mux)
	probe.Check(err)
	counts, err := registry.tally()
	probe.Check(err)
	counts.gated = p.Limited
	go func() { probe.Check(w.Run(context.Background())) }()

	p.Serve(counts.confirmed)
	probe.Check(stopProfile())
}
