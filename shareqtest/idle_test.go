package shareqtest_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/shareqtest"
)

const day = 24 * time.Hour

// requestCount is a kgo hook.
type requestCount struct{ atomic.Int64 }

func (c *requestCount) OnBrokerWrite(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	c.Add(1)
}

// noteStarts returns a mux whose handler reports each start, and then calls handle.
func noteStarts(handle func(shareq.Job[string]) error) (*shareq.Mux, chan time.Time) {
	mux, starts := shareq.NewMux(), make(chan time.Time, 100)
	greet.Handle(mux, func(_ context.Context, job shareq.Job[string]) error {
		starts <- time.Now()
		return handle(job)
	})
	return mux, starts
}

func succeed(shareq.Job[string]) error { return nil }

// checkStarts compares in fake time.
func checkStarts(t *testing.T, starts chan time.Time, want ...time.Time) {
	t.Helper()
	if len(starts) != len(want) {
		t.Fatalf("%d starts, want %d", len(starts), len(want))
	}
	for _, due := range want {
		if late := (<-starts).Sub(due); late < 0 || late > time.Second {
			t.Errorf("the start for %v is %v late", due, late)
		}
	}
}

func TestDaysOfWaitingCostFewRequests(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		due := time.Now().Add(3 * day)
		_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "later", shareq.At(due))
		kafkatest.Must(t, err)
		mux, starts := noteStarts(succeed)
		var requests requestCount
		cfg := broker.Config("mail")
		cfg.KafkaOptions = append(cfg.KafkaOptions, kgo.WithHooks(&requests))
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))

		checkStarts(t, starts, due)
		if late := time.Since(due); late > 2*time.Second || requests.Load() > 5000 {
			t.Errorf("Drain returned %v after the job was due, and the worker made %d requests", late, requests.Load())
		}
	})
}

func TestIdleWorkersMissNoTickAndNoNewJob(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		start := time.Now()
		mux, starts := noteStarts(succeed)
		kafkatest.Must(t, greet.Schedule(mux, "noon", shareq.Cron("0 12 * * *", nil), "tick"))
		for range 2 {
			broker.Work(broker.Config("mail"), mux)
		}
		time.Sleep(day)
		_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "now")
		kafkatest.Must(t, err)
		time.Sleep(day)
		checkStarts(t, starts, start.Add(day/2), start.Add(day), start.Add(day+day/2))
	})
}

func TestALongJobIsNotTakenForIdleness(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		start := time.Now()
		_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "long")
		kafkatest.Must(t, err)
		mux, starts := noteStarts(func(shareq.Job[string]) error {
			time.Sleep(15 * time.Minute)
			return nil
		})
		cfg := broker.Config("mail")
		cfg.Lease = 10 * time.Minute
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		checkStarts(t, starts, start)
	})
}

func TestTheDefaultPolicysDayOfRetries(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		_, err := greet.Enqueue(t.Context(), broker.Queue("mail"), "doomed")
		kafkatest.Must(t, err)
		mux, starts := noteStarts(func(shareq.Job[string]) error { return errors.New("down") })
		cfg := broker.Config("mail")
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		if letters := broker.DeadLetters(cfg); len(letters) != 1 || len(starts) != 20 {
			t.Errorf("%d letters after %d starts", len(letters), len(starts))
		}
	})
}
