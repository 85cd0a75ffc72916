package shareqtest_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
)

func TestJobsCanBePausedCancelledAndAwaitedInFakeTime(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		double := shareq.NewTask[int]("double", shareq.WithStatus(time.Hour))
		mux, ctx := shareq.NewMux(), t.Context()
		double.Handle(mux, func(_ context.Context, job shareq.Job[int]) error { return job.SetResult(2 * job.Args) })
		broker := shareqtest.Start(t)
		cfg := broker.Config("sums")
		in, kind := broker.Inspector(cfg), inspect.Match{Kind: "double"}
		kafkatest.Must(t, in.Pause(ctx, kind))
		paused, pausedErr := double.Enqueue(ctx, broker.Queue("sums"), 21)
		distant, distantErr := double.Enqueue(ctx, broker.Queue("sums"), 1, shareq.After(365*24*time.Hour))
		kafkatest.Must(t, errors.Join(pausedErr, distantErr))
		broker.Work(cfg, mux)

		short, cancel := context.WithTimeout(ctx, 5*time.Minute) // by when the idle worker is stopped
		defer cancel()
		if err := broker.Drain(short, cfg); err == nil || !strings.Contains(err.Error(), "is paused") {
			t.Fatalf("got %v", err)
		}
		kafkatest.Must(t, in.Cancel(ctx, inspect.Match{ID: distant}))
		time.Sleep(5 * time.Minute)
		start := time.Now()
		kafkatest.Must(t, in.Resume(ctx, kind))
		if status, err := in.Await(ctx, paused); err != nil || string(status.Result) != "42" {
			t.Errorf("got %+v: %v", status, err)
		}
		if kafkatest.Must(t, broker.Drain(ctx, cfg)); time.Since(start) > time.Minute {
			t.Errorf("the queue took %v to drain", time.Since(start))
		}
	})
}
