package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/shareq-go/shareq/worker"
)

func routes(running context.Context, metrics prometheus.Gatherer, mail, reports *worker.Worker) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /livez", func(response http.ResponseWriter, request *http.Request) {
		if running.Err() != nil { // one worker may have stopped while the other still drains
			fmt.Fprintln(response, "ok")
			return
		}
		allOf(mail.Liveness(), reports.Liveness())(response, request)
	})
	mux.Handle("GET /readyz", allOf(mail.Readiness(), reports.Readiness()))
	return mux
}

// allOf answers as the first probe that fails.
func allOf(probes ...http.Handler) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		for _, probe := range probes {
			answer := failureOnly{ResponseWriter: response}
			if probe.ServeHTTP(&answer, request); answer.failed {
				return
			}
		}
		fmt.Fprintln(response, "ok")
	}
}

// failureOnly swallows a good answer.
type failureOnly struct {
	http.ResponseWriter
	failed bool
}

func (f *failureOnly) WriteHeader(status int) {
	if f.failed = status != http.StatusOK; f.failed {
		f.ResponseWriter.WriteHeader(status)
	}
}

func (f *failureOnly) Write(body []byte) (int, error) {
	if !f.failed {
		return len(body), nil
	}
	return f.ResponseWriter.Write(body)
}
