package main

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestConfirmedLeavesOutHandoffs(t *testing.T) {
	for name, c := range map[string]struct{ accepted, passedOn, leased, succeeded, want float64 }{
		"run but not yet accepted": {accepted: 7, succeeded: 10, want: 7},
		"passed on":                {accepted: 12, passedOn: 3, succeeded: 10, want: 9},
		"leased and running":       {accepted: 10, leased: 2, succeeded: 8, want: 8},
		"leased and finished":      {accepted: 10, leased: 2, succeeded: 10, want: 10},
	} {
		registry := prometheus.NewRegistry()
		for metric, series := range map[string]map[string]float64{
			"shareq_acknowledgements_total": {"accept": c.accepted, "renew": 50},
			"shareq_handoffs_total":         {"pass_on": c.passedOn, "lease": c.leased},
			"shareq_jobs_total":             {"succeeded": c.succeeded, "failed": 50},
		} {
			counters := prometheus.NewCounterVec(prometheus.CounterOpts{Name: metric}, []string{"type"})
			registry.MustRegister(counters)
			for label, value := range series {
				counters.WithLabelValues(label).Add(value)
			}
		}
		if got := confirmed(registry); got != int64(c.want) {
			t.Errorf("%s: %d confirmed, want %v", name, got, c.want)
		}
	}
}
