// Package tracing follows a job with OpenTelemetry: one trace from its enqueue
// through every attempt, however long it waits and even after a replay.
//
//	queue, err := shareq.NewQueue(kafka, "mail", shareq.WithEnqueueHook(tracing.EnqueueHook(provider)))
//	mux.Use(tracing.Middleware(provider))
//
// The trace travels in the W3C headers traceparent, tracestate and baggage, whatever
// the global propagator, so a producer in another language can start it. Spans follow
// the semantic conventions for messaging, and never hold a job's value or key.
package tracing

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/runctx"
	"github.com/shareq-go/shareq/internal/steprun"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/middleware/internal/attempt"
)

const (
	scope = "github.com/shareq-go/shareq/middleware/tracing"

	kindKey    = attribute.Key("shareq.job.kind")
	attemptKey = attribute.Key("shareq.job.attempt")
	outcomeKey = attribute.Key("shareq.job.outcome")

	stepKey     = attribute.Key("shareq.step.name")
	stepTypeKey = attribute.Key("shareq.step.type")
)

var w3c = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

// EnqueueHook makes a producer span for each job and puts it in the job's headers.
// Its parent is the span in the context or, failing that, a traceparent header that
// the job was given. A nil provider is the global one.
func EnqueueHook(provider trace.TracerProvider) shareq.EnqueueHook {
	tracer := newTracer(provider)
	return func(ctx context.Context, record *kgo.Record) func(error) {
		headers := carrier{&record.Headers}
		if !trace.SpanContextFromContext(ctx).IsValid() {
			ctx = w3c.Extract(ctx, headers)
		}
		ctx, span := tracer.Start(ctx, "send "+record.Topic, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(
			semconv.MessagingSystemKafka,
			semconv.MessagingOperationTypeSend,
			semconv.MessagingOperationName("send"),
			semconv.MessagingDestinationName(record.Topic),
			semconv.MessagingMessageID(validText(headers.Get(wire.HeaderID))),
			semconv.MessagingMessageBodySize(len(record.Value)),
			kindKey.String(validText(headers.Get(wire.HeaderKind))),
		))
		w3c.Inject(ctx, headers)
		// A client hook such as kotel replaces the headers with a child of this context's span.
		record.Context = context.WithoutCancel(ctx)
		return func(err error) {
			if err != nil {
				fail(span, err, wire.ClipError(err.Error()))
			}
			span.End()
		}
	}
}

// Middleware makes a consumer span for each attempt, as a child of the job's
// enqueue. Put it first, so that other middleware runs inside the span. A snooze,
// or a run that the worker interrupted, is no error. A nil provider is the global one.
//
// Each step that runs has a span inside that, a wait is an event, and a call's children join the trace.
func Middleware(provider trace.TracerProvider) shareq.Middleware {
	tracer := newTracer(provider)
	steps := observeSteps(tracer)
	return func(next shareq.Handler) shareq.Handler {
		return shareq.HandlerFunc(func(ctx context.Context, msg *shareq.Message) error {
			// A span around the whole worker would join unrelated jobs in one endless trace.
			ctx = w3c.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), carrier{&msg.Headers})
			ctx, span := tracer.Start(ctx, "process "+msg.Queue, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
				semconv.MessagingSystemKafka,
				semconv.MessagingOperationTypeProcess,
				semconv.MessagingOperationName("process"),
				semconv.MessagingDestinationName(msg.Queue),
				semconv.MessagingDestinationPartitionID(strconv.Itoa(int(msg.Source.Partition))),
				semconv.MessagingKafkaOffsetKey.Int64(msg.Source.Offset),
				semconv.MessagingMessageID(validText(msg.ID)),
				semconv.MessagingMessageBodySize(len(msg.Value)),
				kindKey.String(validText(msg.Kind)),
				attemptKey.Int(msg.Attempt),
			))
			return attempt.Observe(steprun.WithObserver(ctx, steps), next, msg, func(ending attempt.Ending) {
				defer span.End()
				span.SetAttributes(outcomeKey.String(ending.Name()))
				if ending.IsFailure() {
					fail(span, ending.Err, ending.Text())
				}
			})
		})
	}
}

func observeSteps(tracer trace.Tracer) *steprun.Observer {
	return &steprun.Observer{
		Do: func(ctx context.Context, name string) (context.Context, func(error)) {
			ctx, span := tracer.Start(ctx, "step", trace.WithAttributes(stepKey.String(name))) // a name may hold an id, and backends group by a span's
			return ctx, func(err error) {
				defer span.End()
				if outcome, _ := shareq.OutcomeOf(err); err != nil && outcome != shareq.Snoozed && !shareq.Interrupted(ctx) {
					fail(span, err, runctx.Sealing(ctx).Seal.Redact(wire.ClipError(fmt.Sprint(err))))
				}
			}
		},
		Wait: func(ctx context.Context, name, sort string) {
			trace.SpanFromContext(ctx).AddEvent("wait", trace.WithAttributes(stepKey.String(name), stepTypeKey.String(sort)))
		},
		Child: func(ctx context.Context, record *kgo.Record) { w3c.Inject(ctx, carrier{&record.Headers}) },
	}
}

func newTracer(provider trace.TracerProvider) trace.Tracer {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	return provider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))
}

func fail(span trace.Span, err error, text string) {
	span.SetStatus(codes.Error, text)
	span.SetAttributes(semconv.ErrorTypeKey.String(errorType(err)))
}

// errorType is one of a few words, because backends group spans by it.
func errorType(err error) string {
	switch {
	case errors.Is(err, shareq.ErrEnqueueUnconfirmed):
		return "outcome_unknown"
	case errors.Is(err, shareq.ErrUnknownKind):
		return "unknown_kind"
	case errors.Is(err, shareq.ErrUndecodable):
		return "undecodable"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	}
	return semconv.ErrorTypeOther.Value.AsString()
}

// validText keeps one job's bad bytes from failing the export of a whole batch of spans.
func validText(text string) string { return strings.ToValidUTF8(text, "?") }
