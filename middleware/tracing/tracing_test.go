package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/middleware/tracing"
)

const (
	foreignTrace  = "4bf92f3577b34da6a3ce929d0e0e4736"
	foreignParent = "00-" + foreignTrace + "-00f067aa0ba902b7-01"
)

var greet = shareq.NewTask[string]("greet")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func record() (*sdk.TracerProvider, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	return sdk.NewTracerProvider(sdk.WithSpanProcessor(spans)), spans
}

func tracedQueue(t *testing.T, c *kafkatest.Cluster, provider trace.TracerProvider) *shareq.Queue {
	queue, err := shareq.NewQueue(c.Client, c.Topic(1), shareq.WithEnqueueHook(tracing.EnqueueHook(provider)))
	kafkatest.Must(t, err)
	return queue
}

func attributes(span sdk.ReadOnlySpan) map[string]string {
	all := map[string]string{}
	for _, kv := range span.Attributes() {
		all[string(kv.Key)] = fmt.Sprint(kv.Value.AsInterface())
	}
	return all
}

func process(ctx context.Context, provider trace.TracerProvider, msg *shareq.Message, handle shareq.HandlerFunc) {
	defer func() { _ = recover() }()
	_ = tracing.Middleware(provider)(handle).Handle(ctx, msg)
}

func succeed(context.Context, *shareq.Message) error { return nil }

func TestOneTraceFromEnqueueThroughRetryAndReplay(t *testing.T) {
	c := kafkatest.Start(t)
	provider, spans := record()
	queue := tracedQueue(t, c, provider)
	bag, err := baggage.Parse("tenant=acme")
	kafkatest.Must(t, err)
	ctx, request := provider.Tracer("test").Start(baggage.ContextWithBaggage(t.Context(), bag), "request")
	_, err = greet.Enqueue(ctx, queue, "secret", shareq.ID("job-1"), shareq.Key("secret"))
	kafkatest.Must(t, err)

	first, err := wire.ParseJob(c.Records(queue.Name())[0])
	kafkatest.Must(t, err)
	retry, err := wire.ParseCopy((&wire.Copy{Job: first, Attempts: 1}).Record("retry"))
	kafkatest.Must(t, err)
	letter, err := wire.ParseLetter((&wire.Letter{Job: retry.Job, Rejected: first.Source}).Record("dlq"))
	kafkatest.Must(t, err)
	var inHandler []trace.SpanContext
	for i, job := range []wire.Job{first, retry.Job, letter.Job} {
		msg := &shareq.Message{ID: job.ID, Kind: job.Kind, Queue: queue.Name(), Key: job.Key, Value: job.Value, Headers: job.Headers, Attempt: i + 1}
		process(t.Context(), provider, msg, func(ctx context.Context, _ *shareq.Message) error {
			inHandler = append(inHandler, trace.SpanContextFromContext(ctx))
			if got := baggage.FromContext(ctx).String(); got != "tenant=acme" {
				t.Errorf("baggage is %q", got)
			}
			return nil
		})
	}

	ended := spans.Ended()
	if len(ended) != 4 {
		t.Fatalf("%d spans, want 4", len(ended))
	}
	want := map[string]string{
		"messaging.system": "kafka", "messaging.operation.type": "send", "messaging.operation.name": "send",
		"messaging.destination.name": queue.Name(), "messaging.message.id": "job-1", "messaging.message.body.size": "8",
		"shareq.job.kind": "greet",
	}
	check := func(span sdk.ReadOnlySpan, name string, kind trace.SpanKind, parent trace.SpanContext) {
		if span.Name() != name+" "+queue.Name() || span.SpanKind() != kind {
			t.Errorf("a %v span %q, want a %v span for %s", span.SpanKind(), span.Name(), kind, name)
		}
		if span.Parent().SpanID() != parent.SpanID() || span.SpanContext().TraceID() != request.SpanContext().TraceID() {
			t.Errorf("%s has the wrong parent or trace", span.Name())
		}
		if diff := cmp.Diff(want, attributes(span)); diff != "" {
			t.Error(diff)
		}
	}
	check(ended[0], "send", trace.SpanKindProducer, request.SpanContext())
	want["messaging.operation.type"], want["messaging.operation.name"] = "process", "process"
	want["messaging.destination.partition.id"], want["messaging.kafka.offset"], want["shareq.job.outcome"] = "0", "0", "succeeded"
	for i, span := range ended[1:] {
		want["shareq.job.attempt"] = fmt.Sprint(i + 1)
		check(span, "process", trace.SpanKindConsumer, ended[0].SpanContext())
		if !inHandler[i].Equal(span.SpanContext()) {
			t.Errorf("attempt %d did not run in its span", i+1)
		}
	}
}

func TestOnlyFailuresAreErrors(t *testing.T) {
	boom := errors.New("boom")
	for _, c := range []struct {
		handle             func() error
		cause              error
		outcome, errorType string
	}{
		{func() error { return shareq.Snooze(time.Second) }, nil, "snoozed", ""},
		{func() error { return context.Canceled }, shareq.ErrShutdown, "interrupted", ""},
		{func() error { return boom }, nil, "failed", "_OTHER"},
		{func() error { return context.DeadlineExceeded }, nil, "failed", "timeout"},
		{func() error { return shareq.NewMux().Handle(t.Context(), &shareq.Message{}) }, nil, "failed", "unknown_kind"},
		{func() error { _, err := greet.Decode(&shareq.Message{}); return err }, nil, "rejected", "undecodable"},
		{func() error { panic(boom) }, nil, "failed", "_OTHER"},
	} {
		provider, spans := record()
		ctx, cancel := context.WithCancelCause(t.Context())
		if c.cause != nil {
			cancel(c.cause)
		}
		process(ctx, provider, &shareq.Message{Kind: "\xff"}, func(context.Context, *shareq.Message) error { return c.handle() })
		cancel(nil)
		span := spans.Ended()[0]
		got := attributes(span)
		if got["shareq.job.outcome"] != c.outcome || got["error.type"] != c.errorType || got["shareq.job.kind"] != "?" ||
			(span.Status().Code == codes.Error) != (c.errorType != "") {
			t.Errorf("want %s and error type %q, got %v with status %v", c.outcome, c.errorType, got, span.Status())
		}
	}
}

func TestAJobsParentComesOnlyFromItsHeaders(t *testing.T) {
	provider, spans := record()
	ctx, _ := provider.Tracer("test").Start(t.Context(), "the whole worker")
	for _, value := range []string{" " + foreignParent + "\n", "nonsense"} {
		process(ctx, provider, &shareq.Message{Headers: []kgo.RecordHeader{{Key: "Traceparent", Value: []byte(value)}}}, succeed)
	}
	if got := spans.Ended()[0].Parent().TraceID().String(); got != foreignTrace {
		t.Errorf("the trace is %s, want that of the header", got)
	}
	if spans.Ended()[1].Parent().IsValid() {
		t.Error("a job with no trace joined the worker's")
	}
}

func TestHookContinuesAndReplacesAGivenHeader(t *testing.T) {
	provider, spans := record()
	built, _, err := greet.Record(t.Context(), tracedQueue(t, kafkatest.Start(t), provider), "x", shareq.Header("traceparent", foreignParent))
	kafkatest.Must(t, err)
	want := []kgo.RecordHeader{{Key: "traceparent", Value: fmt.Appendf(nil, "00-%s-%s-01", foreignTrace, spans.Ended()[0].SpanContext().SpanID())}}
	if diff := cmp.Diff(want, built.Headers[2:]); diff != "" {
		t.Error(diff)
	}
}

func TestAFailedEnqueueIsAnError(t *testing.T) {
	provider, spans := record()
	queue := tracedQueue(t, kafkatest.Start(t), provider)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := greet.Enqueue(ctx, queue, "x")
	if status := spans.Ended()[0].Status(); err == nil || status.Code != codes.Error || status.Description != err.Error() {
		t.Errorf("the enqueue returned %v, and its span has the status %v", err, status)
	}
}
