// Command shareq is a shareq worker with its defaults, apart from concurrency and metrics.
package main

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	gojson "github.com/goccy/go-json"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/keys"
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

	registry := &tap{Registerer: prometheus.NewRegistry()}
	cfg := worker.Config{Brokers: strings.Split(p.Address, ","), Group: p.Group, Concurrency: p.Slots, Metrics: registry, DisableDeadLetters: true}
	for _, topic := range append([]string{p.Topic}, p.MoreTopics...) {
		cfg.Queues = append(cfg.Queues, worker.Queue{Name: topic, Fair: p.Feature == job.Fair})
	}
	cfg.Seal = keys.Fixed{}
	w, err := worker.New(cfg, newMux(p))
	probe.Check(err)
	counts, err := registry.tally()
	probe.Check(err)
	counts.waitsOnce = slices.Contains([]job.Feature{job.Limit, job.Fair, job.FailOnce, job.Delay, job.Unique}, p.Feature)
	confirmed := counts.confirmed
	if p.Feature.HasSteps() {
		confirmed, p.ReadBack = registry.stepCounts(p.Feature)
	}
	go func() { probe.Check(w.Run(context.Background())) }()

	p.Serve(confirmed)
	probe.Check(stopProfile())
}

func newMux(p *probe.Probe) *shareq.Mux {
	mux := shareq.NewMux()
	var opts []shareq.TaskOption
	if p.FastJSON {
		opts = append(opts, shareq.WithCodec(gojson.Marshal, gojson.Unmarshal))
	}
	if p.Wrapped {
		mux.Use(func(next shareq.Handler) shareq.Handler { return shareq.HandlerFunc(next.Handle) })
	}
	if p.Feature.HasSteps() {
		handleSteps(mux, p)
		return mux
	}
	switch p.Feature {
	case job.Raw:
		shareq.NewTask[[]byte](job.Kind).HandleMany(mux, shareq.Bulk{Size: 500, Wait: 10 * time.Millisecond}, func(context.Context, []shareq.Job[[]byte]) error {
			p.Work(job.Args{})
			return nil
		})
		return mux
	case job.Limit:
		opts = append(opts, shareq.WithConcurrency("tenant", func(args job.Args) string { return strconv.Itoa(args.Seq % 1000) }, 1000))
	case job.FailOnce:
		opts = append(opts, shareq.WithRetry(shareq.RetryPolicy{Backoff: func(int, error) time.Duration { return job.Backoff }}))
	case job.Unique:
		opts = append(opts, shareq.WithUnique(func(args job.Args) string { return strconv.Itoa(args.Seq) }, 0))
	case job.Status:
		opts = append(opts, shareq.WithStatus(time.Hour))
	}
	shareq.NewTask[job.Args](job.Kind, opts...).Handle(mux, func(_ context.Context, j shareq.Job[job.Args]) error {
		return p.Attempt(j.Args, j.Attempt)
	})
	return mux
}
