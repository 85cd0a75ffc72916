package middleware_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

var errBoom = errors.New("boom")

func succeed(context.Context, *shareq.Message) error { return nil }

func untilCancelled(ctx context.Context, _ *shareq.Message) error {
	<-ctx.Done()
	return ctx.Err()
}

func chain(handle shareq.HandlerFunc, all ...shareq.Middleware) shareq.Handler {
	if len(all) == 0 {
		return handle
	}
	return all[0](chain(handle, all[1:]...))
}

// runAlone runs a handler as a worker does, surviving a panic or a Goexit.
func runAlone(ctx context.Context, h shareq.Handler, msg *shareq.Message) (recovered any) {
	done := make(chan any)
	go func() {
		defer func() { done <- recover() }()
		_ = h.Handle(ctx, msg)
	}()
	return <-done
}

func TestAPanicOrGoexitPassesThroughAndLeaksNothing(t *testing.T) {
	all := []shareq.Middleware{
		middleware.Log(newLogbook().logger), middleware.Timeout(time.Hour), middleware.SkipDone(middleware.NewMemoryStore(1), nil),
		middleware.ConcurrencyLimit(1), middleware.RateLimit(10, time.Second), middleware.Timeout(time.Minute),
	}
	msg := &shareq.Message{ID: "a"}
	if got := runAlone(t.Context(), chain(func(context.Context, *shareq.Message) error { panic("boom") }, all...), msg); got != "boom" {
		t.Errorf("recovered %v", got)
	}
	runAlone(t.Context(), chain(func(context.Context, *shareq.Message) error { runtime.Goexit(); return nil }, all...), msg)
	if err := chain(func(context.Context, *shareq.Message) error { return errBoom }, all...).Handle(t.Context(), msg); !errors.Is(err, errBoom) {
		t.Errorf("the next attempt did not run: %v", err)
	}
}

func TestBadSettingsPanicAtOnce(t *testing.T) {
	for want, build := range map[string]func(){
		"middleware: the limit must be positive, not 0":    func() { middleware.ConcurrencyLimit(0) },
		"middleware: the limit must be positive, not -1":   func() { middleware.RateLimit(-1, time.Second) },
		"middleware: the period must be positive, not 0s":  func() { middleware.RateLimit(1, 0) },
		"middleware: the capacity must be positive, not 0": func() { middleware.NewMemoryStore(0) },
		"middleware: the timeout -1s is negative":          func() { middleware.Timeout(-time.Second) },
	} {
		func() {
			defer func() {
				if got := recover(); got != want {
					t.Errorf("panicked with %v, want %q", got, want)
				}
			}()
			build()
		}()
	}
}
