package worker_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware"
	"github.com/shareq-go/shareq/middleware/tracing"
)

func TestOneTenantsFloodStarvesNobodyAndCostsFewWrites(t *testing.T) {
	t.Parallel()
	const flood, others = 300, 10
	tenant := middleware.ArgsKey(stepTask, func(s step) string { return s.Do })
	for name, limit := range map[string]shareq.Middleware{
		"rate":        middleware.RateLimitPer(tenant, 25, time.Second),
		"concurrency": middleware.ConcurrencyLimitPer(tenant, 3),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newCountingRig(t, 2)
			r.cfg.Concurrency = 30 // so that even a slow broker delivers more than the limit
			var runs journal
			var flooded atomic.Int64
			served := make(chan struct{}, others)
			w := r.start(stepMux(func(_ context.Context, job stepJob) error {
				time.Sleep(100 * time.Millisecond)
				if runs.note(job); job.Args.Do == "flood" {
					flooded.Add(1)
				} else {
					served <- struct{}{}
				}
				return nil
			}, limit))
			w.awaitReady()

			ids := r.add("flood", flood)
			for range others { // each is enqueued behind the flood, once the one before has run
				ids = append(ids, r.add("other", 1)...)
				kafkatest.Receive(t, "the other tenant's job", served)
			}
			ahead := flooded.Load()
			if ahead == flood {
				t.Error("the other tenant waited for the flood to end")
			}
			runs.await(t, len(ids))
			r.drain()
			runs.want(t, ids, 1)
			r.noLetters()

			perJob := (r.written(r.cfg.Queue) + r.written(r.names().Timers) + r.written(r.names().Retry)) / float64(len(ids))
			t.Logf("%.1f writes for each job; the other tenant was done after %d of %d", perJob, ahead, flood)
			if perJob >= 10 || w.metric("shareq_jobs_total", "snoozed") < flood/2 {
				t.Errorf("%.1f writes for each job, with %d snoozes", perJob, w.metric("shareq_jobs_total", "snoozed"))
			}
		})
	}
}

func TestOneTraceSpansADelayARetryAndAReplay(t *testing.T) {
	t.Parallel()
	r := newCountingRig(t, 1)
	spans := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	var err error
	r.queue, err = shareq.NewQueue(r.Client, r.cfg.Queue, shareq.WithEnqueueHook(tracing.EnqueueHook(provider)))
	kafkatest.Must(t, err)
	r.cfg.Retry = shareq.RetryPolicy{MaxAttempts: 2, Backoff: fixedBackoff(2 * time.Second)}
	var runs journal
	w := r.start(stepMux(func(_ context.Context, job stepJob) error {
		if runs.note(job) <= 2 {
			return errors.New("not yet")
		}
		return nil
	}, tracing.Middleware(provider)))
	w.awaitReady()
	ids := r.add("traced", 1, shareq.After(2*time.Second))
	w.awaitMetric(1, "shareq_dead_letters_total", "exhausted")

	in, err := inspect.New(inspect.Config{Brokers: r.Brokers, KafkaOptions: r.Options, Queue: r.cfg.Queue})
	kafkatest.Must(t, err)
	defer in.Close()
	_, err = in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
	kafkatest.Must(t, err)
	r.drain()
	runs.want(t, ids, 1, 2, 1)
	if r.written(r.names().Timers) == 0 {
		t.Error("the job never waited as a timer")
	}

	ended := spans.Ended()
	send := ended[0]
	if len(ended) != 4 || slices.ContainsFunc(ended[1:], func(s sdk.ReadOnlySpan) bool {
		return s.SpanContext().TraceID() != send.SpanContext().TraceID() || s.Parent().SpanID() != send.SpanContext().SpanID()
	}) {
		t.Errorf("want one send and three attempts as its children, got %+v", tracetest.SpanStubsFromReadOnlySpans(ended))
	}
}
