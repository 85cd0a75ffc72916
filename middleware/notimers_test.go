package middleware_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/worker"
)

// longBacklog takes longer, at one job a second, than a worker without timers holds a job.
const longBacklog = 400

var numbered = shareq.NewTask[int]("numbered")

// outcomes counts how jobs end.
type outcomes struct {
	runs, letters atomic.Int32
	ended         chan struct{} // has a value for each
}

// workWithoutTimers turns timers off in cfg, and returns a mux whose jobs take the given time.
func workWithoutTimers(cfg *worker.Config, takes time.Duration, wrap shareq.Middleware) (*shareq.Mux, *outcomes) {
	seen := &outcomes{ended: make(chan struct{}, 2*longBacklog)}
	cfg.DisableTimers = true
	cfg.DeliveryLimit = 5
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.HandleDeadLetter = func(context.Context, shareq.DeadLetter) error {
		seen.letters.Add(1)
		seen.ended <- struct{}{}
		return nil
	}
	mux := shareq.NewMux()
	numbered.Handle(mux, func(context.Context, shareq.Job[int]) error {
		time.Sleep(takes)
		seen.runs.Add(1)
		seen.ended <- struct{}{}
		return nil
	}, wrap)
	return mux, seen
}

func (o *outcomes) want(t testing.TB, runs int32) {
	t.Helper()
	if o.runs.Load() != runs || o.letters.Load() != 0 {
		t.Errorf("%d jobs ran and %d are dead letters; want %d and none", o.runs.Load(), o.letters.Load(), runs)
	}
}

func TestWithoutTimersALongBacklogBehindALimitAllRuns(t *testing.T) {
	for name, test := range map[string]struct {
		limit shareq.Middleware
		takes time.Duration
		jobs  int32
	}{
		"rate":        {middleware.RateLimit(1, time.Second), 0, longBacklog},
		"slow rate":   {middleware.RateLimit(1, 6*time.Minute), 0, 2},
		"concurrency": {middleware.ConcurrencyLimit(1), 20 * time.Second, 25},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				broker := shareqtest.Start(t)
				cfg := broker.Config("q")
				mux, seen := workWithoutTimers(&cfg, test.takes, test.limit)
				_, err := numbered.EnqueueMany(t.Context(), broker.Queue("q"), make([]int, test.jobs))
				kafkatest.Must(t, err)
				broker.Work(cfg, mux)
				kafkatest.Must(t, broker.Drain(t.Context(), cfg))
				seen.want(t, test.jobs)
			})
		})
	}
}

func TestWithoutTimersADuplicateOutwaitsALongRun(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker := shareqtest.Start(t)
		cfg := broker.Config("q")
		mux, seen := workWithoutTimers(&cfg, 10*time.Minute, middleware.SkipDone(middleware.NewMemoryStore(1), nil))
		for range 2 {
			_, err := numbered.Enqueue(t.Context(), broker.Queue("q"), 0, shareq.ID("same"))
			kafkatest.Must(t, err)
		}
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))
		seen.want(t, 1)
	})
}

// BenchmarkRateLimitWithoutTimers takes about seven minutes of real time.
func BenchmarkRateLimitWithoutTimers(b *testing.B) {
	if !kafkatest.Real() {
		b.Skip("set SHAREQ_TEST_BROKERS")
	}
	cluster := kafkatest.Start(b)
	for b.Loop() {
		cfg := worker.Config{Brokers: cluster.Brokers, Queue: cluster.Topic(2)}
		mux, seen := workWithoutTimers(&cfg, 0, middleware.RateLimit(1, time.Second))
		queue, err := shareq.NewQueue(cluster.Client, cfg.Queue)
		kafkatest.Must(b, err)
		_, err = numbered.EnqueueMany(b.Context(), queue, make([]int, longBacklog))
		kafkatest.Must(b, err)
		w, err := worker.New(cfg, mux)
		kafkatest.Must(b, err)

		ctx, stop := context.WithCancel(b.Context())
		var running errgroup.Group
		running.Go(func() error { return w.Run(ctx) })
		for range longBacklog {
			kafkatest.Receive(b, "a job to end", seen.ended)
		}
		stop()
		kafkatest.Must(b, running.Wait())
		seen.want(b, longBacklog)
		b.ReportMetric(float64(seen.runs.Load()), "ran")
		b.ReportMetric(float64(seen.letters.Load()), "letters")
	}
}
