// Service works two queues in one pool, as a production service would: settings from the
// environment, middleware, metrics, probes, the web interface, and a drain on SIGTERM.
// `service load` enqueues made-up jobs for it. See README.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/web"
	"github.com/shareq-go/shareq/worker"
)

func main() {
	logger := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first signal drains, and the second kills
	if err := run(ctx, logger, strings.Join(os.Args[1:], " ")); err != nil {
		logger.Error("the service has failed", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, logger *slog.Logger, command string) error {
	cfg, err := worker.ConfigFromEnv()
	if err != nil {
		return err
	}
	switch command {
	case "":
		return serve(ctx, logger, cfg)
	case "load":
		return load(ctx, logger, cfg)
	}
	return fmt.Errorf("unknown command %q; give none, or load", command)
}

func serve(ctx context.Context, logger *slog.Logger, cfg worker.Config) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	cfg.Logger, cfg.Metrics = logger, registry
	w, err := worker.New(cfg, newMux(logger))
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /livez", w.Liveness())
	routes.Handle("GET /readyz", w.Readiness())
	ui, err := web.New(web.Config{Brokers: cfg.Brokers, KafkaOptions: cfg.KafkaOptions, Authorize: authorize, Logger: logger})
	if err != nil {
		return err
	}
	defer ui.Close()
	routes.Handle("/jobs/", askForPassword(ui))

	listener, err := net.Listen("tcp", cmp.Or(strings.TrimSpace(os.Getenv("HTTP_ADDRESS")), "127.0.0.1:8080"))
	if err != nil {
		return fmt.Errorf("HTTP_ADDRESS: %w", err)
	}
	logger.Info("serving metrics, probes and the web interface", "address", listener.Addr().String())

	// If the server fails, the worker drains. The server outlasts it, so that a drain can be watched.
	parts, ctx := errgroup.WithContext(ctx)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	parts.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	parts.Go(func() error {
		defer server.Close()
		return w.Run(ctx)
	})
	return parts.Wait()
}
