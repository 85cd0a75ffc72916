// Service works two queues as a production service would: settings from the
// environment, middleware, metrics, probes, and a drain on SIGTERM.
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
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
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
	mail, mailErr := worker.ConfigFromEnv(worker.WithEnvPrefix("MAIL_"))
	reports, reportsErr := worker.ConfigFromEnv(worker.WithEnvPrefix("REPORTS_"))
	if err := errors.Join(mailErr, reportsErr); err != nil {
		return err
	}
	switch command {
	case "":
		return serve(ctx, logger, mail, reports)
	case "load":
		return load(ctx, logger, mail, reports)
	}
	return fmt.Errorf("unknown command %q; give none, or load", command)
}

func serve(ctx context.Context, logger *slog.Logger, mail, reports worker.Config) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	newWorker := func(cfg worker.Config, mux *shareq.Mux) (*worker.Worker, error) {
		cfg.Logger, cfg.Metrics = logger, registry
		return worker.New(cfg, mux)
	}
	mailWorker, mailErr := newWorker(mail, mailMux(logger))
	reportsWorker, reportsErr := newWorker(reports, reportsMux(logger))
	if err := errors.Join(mailErr, reportsErr); err != nil {
		return err
	}

	listener, err := net.Listen("tcp", cmp.Or(strings.TrimSpace(os.Getenv("HTTP_ADDRESS")), "127.0.0.1:8080"))
	if err != nil {
		return fmt.Errorf("HTTP_ADDRESS: %w", err)
	}
	logger.Info("serving metrics and probes", "address", listener.Addr().String())

	// If one part fails, the workers drain. The server outlasts them, so that a drain can be watched.
	parts, ctx := errgroup.WithContext(ctx)
	server := &http.Server{Handler: routes(ctx, registry, mailWorker, reportsWorker), ReadHeaderTimeout: 10 * time.Second}
	parts.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	parts.Go(func() error {
		defer server.Close()
		workers, ctx := errgroup.WithContext(ctx)
		workers.Go(func() error { return mailWorker.Run(ctx) })
		workers.Go(func() error { return reportsWorker.Run(ctx) })
		return workers.Wait()
	})
	return parts.Wait()
}
