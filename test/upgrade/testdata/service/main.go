// Command service is a user's program for the first release. Given a mode and an address
// for its metrics, it works and prints each run.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker"
)

var output = log.New(os.Stdout, "", 0)

func main() {
	cfg := must(worker.ConfigFromEnv())
	failing, address := os.Args[1] == "failing", os.Args[2]

	mux, task := shareq.NewMux(), shareq.NewTask[json.RawMessage]("work")
	task.Handle(mux, func(ctx context.Context, job shareq.Job[json.RawMessage]) error {
		output.Printf("%s attempt=%d key=%s args=%s tenant=%s deadline=%d",
			job.ID, job.Attempt, job.Key, job.Args, job.Header("tenant"), job.Deadline.Year())
		if !failing {
			return nil
		}
		switch job.Header("do") {
		case "refuse":
			return shareq.Permanent(errors.New("no such account"))
		case "fail":
			return shareq.RetryAfter(errors.New("mailbox full"), time.Hour)
		case "hang":
			<-ctx.Done()
		}
		return ctx.Err()
	})
	registry := prometheus.NewRegistry()
	cfg.Metrics = registry
	check(task.Schedule(mux, "sweep", shareq.Every(time.Second), json.RawMessage("{}")))

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() { log.Fatal(http.ListenAndServe(address, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))) }()
	check(must(worker.New(cfg, mux)).Run(ctx))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
