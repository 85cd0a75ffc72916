package tracing_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/plugin/kotel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware/tracing"
	"github.com/shareq-go/shareq/worker"
)

func TestAJobKeepsItsTraceWithKotelOnEveryClient(t *testing.T) {
	c := kafkatest.Start(t)
	provider, spans := record()
	tracer := kotel.NewTracer(kotel.TracerProvider(provider), kotel.TracerPropagator(propagation.TraceContext{}))
	options := []kgo.Opt{kgo.WithHooks(kotel.NewKotel(kotel.WithTracer(tracer), kotel.WithMeter(kotel.NewMeter())).Hooks()...)}
	in, err := inspect.New(inspect.Config{Brokers: c.Brokers, KafkaOptions: options, Queue: kafkatest.Name()})
	kafkatest.Must(t, err)
	defer in.Close()
	name := strings.TrimSuffix(in.DeadLetterTopic(), ".dlq")
	_, err = in.Setup(t.Context(), inspect.SetupOptions{Partitions: 1})
	kafkatest.Must(t, err)
	c.Shorten(name, name+".retry")
	queue, err := shareq.NewQueue(c.NewClient(options...), name, shareq.WithEnqueueHook(tracing.EnqueueHook(provider)))
	kafkatest.Must(t, err)

	traces, letters := make(chan trace.TraceID, 10), make(chan struct{}, 10)
	mux := shareq.NewMux()
	mux.Use(tracing.Middleware(provider))
	greet.Handle(mux, func(ctx context.Context, _ shareq.Job[string]) error {
		traces <- trace.SpanContextFromContext(ctx).TraceID()
		return errors.New("no luck")
	})
	w, err := worker.New(worker.Config{
		Brokers: c.Brokers, KafkaOptions: options, Queue: name, DeadLetterTopic: in.DeadLetterTopic(), Logger: slog.New(slog.DiscardHandler),
		Retry: shareq.RetryPolicy{MaxAttempts: 2, Backoff: func(int, error) time.Duration { return time.Second }},
		HandleDeadLetter: func(context.Context, shareq.DeadLetter) error {
			letters <- struct{}{}
			return nil
		},
	}, mux)
	kafkatest.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	defer func() {
		stop()
		kafkatest.Must(t, <-done)
	}()

	_, err = greet.Enqueue(t.Context(), queue, "x")
	kafkatest.Must(t, err)
	kafkatest.Receive(t, "the letter", letters)
	_, err = in.Replay(t.Context(), inspect.Filter{All: true}, inspect.ReplayOptions{})
	kafkatest.Must(t, err)

	var enqueue trace.TraceID
	published := map[string]bool{}
	for _, span := range spans.Ended() {
		if span.Name() == "send "+name {
			enqueue = span.SpanContext().TraceID()
		}
		published[span.Name()] = true
	}
	for _, run := range []string{"the first attempt", "the retry", "the replay"} {
		if got := kafkatest.Receive(t, run, traces); got != enqueue {
			t.Errorf("%s is in trace %s, and the enqueue in %s", run, got, enqueue)
		}
	}
	if !published[in.DeadLetterTopic()+" publish"] {
		t.Errorf("kotel has no span of the letter among %v", published)
	}
}
