package main

import (
	"context"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker"
)

func TestConfirmedLeavesOutHandoffs(t *testing.T) {
	for name, c := range map[string]struct{ accepted, passedOn, leased, succeeded, want float64 }{
		"run but not yet accepted": {accepted: 7, succeeded: 10, want: 7},
		"passed on":                {accepted: 12, passedOn: 3, succeeded: 10, want: 9},
		"leased and running":       {accepted: 10, leased: 2, succeeded: 8, want: 8},
		"leased and finished":      {accepted: 10, leased: 2, succeeded: 10, want: 10},
	} {
		registry := &tap{Registerer: prometheus.NewRegistry()}
		for metric, series := range map[string]map[string]float64{
			"shareq_acknowledgements_total": {"accept": c.accepted, "renew": 50},
			"shareq_handoffs_total":         {"pass_on": c.passedOn, "lease": c.leased, "suspect": 0},
			"shareq_jobs_total":             {"succeeded": c.succeeded, "failed": 50},
		} {
			counters := prometheus.NewCounterVec(prometheus.CounterOpts{Name: metric}, []string{"type"})
			for label, value := range series {
				counters.WithLabelValues(label).Add(value)
			}
			if err := registry.Register(counters); err != nil {
				t.Fatal(err)
			}
		}
		counts, err := registry.tally()
		if err != nil {
			t.Fatal(err)
		}
		if got := counts.confirmed(); got != int64(c.want) {
			t.Errorf("%s: %d confirmed, want %v", name, got, c.want)
		}
	}
}

func TestAWorkerHasTheCountersBeforeItRuns(t *testing.T) {
	registry := &tap{Registerer: prometheus.NewRegistry()}
	mux := shareq.NewMux()
	shareq.NewTask[int]("count").Handle(mux, func(context.Context, shareq.Job[int]) error { return nil })
	if _, err := worker.New(worker.Config{Brokers: []string{"127.0.0.1:1"}, Queue: "jobs", Metrics: registry}, mux); err != nil {
		t.Fatal(err)
	}
	if _, err := registry.tally(); err != nil {
		t.Error(err)
	}
}
