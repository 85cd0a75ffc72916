package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/middleware"
)

type export struct{ Tenant string }

var exportTask = shareq.NewTask[export]("export")

func runExport(_ context.Context, job shareq.Job[export]) error {
	fmt.Println("exporting for", job.Args.Tenant)
	return nil
}

// deliver does what a worker would, and prints the outcome.
func deliver(mux *shareq.Mux, id, tenant string) {
	msg := &shareq.Message{Queue: "reports", Kind: "export", ID: id, Value: fmt.Appendf(nil, `{"Tenant":%q}`, tenant), Attempt: 1, MaxAttempts: 5}
	outcome, wait := shareq.OutcomeOf(mux.Handle(context.Background(), msg))
	if wait > time.Minute {
		fmt.Printf("%s snoozed for %.0f h\n", id, wait.Hours())
		return
	}
	fmt.Println(id, outcome)
}

func without(keys ...string) func([]string, slog.Attr) slog.Attr {
	return func(_ []string, attr slog.Attr) slog.Attr {
		if slices.Contains(keys, attr.Key) {
			return slog.Attr{}
		}
		return attr
	}
}

func ExampleLog() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: without("time", "duration")}))
	mux := shareq.NewMux()
	mux.Use(middleware.Log(logger))
	exportTask.Handle(mux, func(context.Context, shareq.Job[export]) error { return errors.New("disk full") })

	deliver(mux, "a", "acme")
	// Output:
	// level=WARN msg="job failed" queue=reports job.id=a job.kind=export job.attempt=1 error="disk full"
	// a failed
}

func ExampleTimeout() {
	mux := shareq.NewMux()
	mux.Use(middleware.Timeout(time.Minute))
	exportTask.Handle(mux, func(ctx context.Context, _ shareq.Job[export]) error {
		deadline, _ := ctx.Deadline()
		fmt.Println("time left:", time.Until(deadline).Round(time.Hour))
		return nil
	}, middleware.Timeout(2*time.Hour))

	deliver(mux, "a", "acme")
	// Output:
	// time left: 2h0m0s
	// a succeeded
}

func ExampleRateLimit() {
	mux := shareq.NewMux()
	exportTask.Handle(mux, runExport, middleware.RateLimit(1, time.Hour))

	deliver(mux, "a", "acme")
	deliver(mux, "b", "acme")
	deliver(mux, "c", "acme")
	// Output:
	// exporting for acme
	// a succeeded
	// b snoozed for 1 h
	// c snoozed for 2 h
}

func ExampleRateLimitPer() {
	tenant := middleware.ArgsKey(exportTask, func(e export) string { return e.Tenant })
	mux := shareq.NewMux()
	exportTask.Handle(mux, runExport, middleware.RateLimitPer(tenant, 1, time.Hour))

	deliver(mux, "a", "acme")
	deliver(mux, "b", "acme")
	deliver(mux, "c", "globex")
	// Output:
	// exporting for acme
	// a succeeded
	// b snoozed for 1 h
	// exporting for globex
	// c succeeded
}

func ExampleConcurrencyLimit() {
	mux := shareq.NewMux()
	exportTask.Handle(mux, func(context.Context, shareq.Job[export]) error {
		deliver(mux, "b", "globex") // arrives while this job runs
		return nil
	}, middleware.ConcurrencyLimit(1))

	deliver(mux, "a", "acme")
	// Output:
	// b snoozed
	// a succeeded
}

func ExampleConcurrencyLimitPer() {
	tenant := middleware.ArgsKey(exportTask, func(e export) string { return e.Tenant })
	mux := shareq.NewMux()
	exportTask.Handle(mux, func(_ context.Context, job shareq.Job[export]) error {
		if job.ID == "a" { // two more jobs arrive while this one runs
			deliver(mux, "b", "acme")
			deliver(mux, "c", "globex")
		}
		return nil
	}, middleware.ConcurrencyLimitPer(tenant, 1))

	deliver(mux, "a", "acme")
	// Output:
	// b snoozed
	// c succeeded
	// a succeeded
}

func ExampleSkipDone() {
	mux := shareq.NewMux()
	mux.Use(middleware.SkipDone(middleware.NewMemoryStore(100_000), nil))
	exportTask.Handle(mux, runExport)

	deliver(mux, "a", "acme")
	deliver(mux, "a", "acme")
	// Output:
	// exporting for acme
	// a succeeded
	// a succeeded
}
