package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/bubble"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/middleware/tracing"
	"github.com/shareq-go/shareq/shareqtest"
	"github.com/shareq-go/shareq/step"
)

func TestStepsWaitsAndChildrenAreInTheJobsTrace(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		broker, mux := shareqtest.Start(t), shareq.NewMux()
		provider, spans := record()
		mux.Use(tracing.Middleware(provider))
		greet.Handle(mux, func(context.Context, shareq.Job[string]) error { return nil })
		flow := shareq.NewTask[string]("flow", shareq.WithSteps(time.Hour))
		flow.Handle(mux, func(ctx context.Context, _ shareq.Job[string]) error {
			_ = step.Run(ctx, "mail", func(context.Context) error { return shareq.Permanent(errors.New("bounced")) })
			_, err := step.Call[string](ctx, "greet", greet.Spec(""))
			return err
		})
		_, err := flow.Enqueue(t.Context(), broker.Queue("jobs", shareq.WithEnqueueHook(tracing.EnqueueHook(provider))), "")
		kafkatest.Must(t, err)
		cfg := broker.Config("jobs")
		broker.Work(cfg, mux)
		kafkatest.Must(t, broker.Drain(t.Context(), cfg))

		var got []string
		for _, span := range spans.Ended() {
			if span.SpanContext().TraceID() != spans.Ended()[0].SpanContext().TraceID() {
				t.Errorf("span %q is in another trace", span.Name())
			}
			all := attributes(span)
			got = append(got, fmt.Sprint(span.Name(), ": ", all["shareq.job.kind"], all["shareq.step.name"], ", ", span.Status().Code, ", events: ", len(span.Events())))
		}
		want := []string{
			"process jobs: flow, Unset, events: 0", "process jobs: flow, Unset, events: 1", "process jobs: greet, Unset, events: 0",
			"send jobs: flow, Unset, events: 0", "step: mail, Error, events: 0",
		}
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
			t.Error(diff)
		}
	})
}
