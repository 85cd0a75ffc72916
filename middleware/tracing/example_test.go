package tracing_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/middleware/tracing"
)

func Example() {
	ctx := context.Background()
	spans := tracetest.NewSpanRecorder() // a service has an exporter here
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	sendEmail := shareq.NewTask[string]("email.send")

	// The producer. Record, unlike Enqueue, sends nothing.
	kafka, err := kgo.NewClient()
	if err != nil {
		log.Fatal(err)
	}
	defer kafka.Close()
	queue, _ := shareq.NewQueue(kafka, "mail", shareq.WithEnqueueHook(tracing.EnqueueHook(provider)))
	record, _, _ := sendEmail.Record(ctx, queue, "ada@example.com")

	// The worker.
	mux := shareq.NewMux()
	mux.Use(tracing.Middleware(provider))
	sendEmail.Handle(mux, func(context.Context, shareq.Job[string]) error { return nil })
	_ = mux.Handle(ctx, &shareq.Message{Queue: "mail", Kind: "email.send", Value: record.Value, Headers: record.Headers})

	send, process := spans.Ended()[0], spans.Ended()[1]
	fmt.Printf("%q is the parent of %q: %v\n", send.Name(), process.Name(), process.Parent().SpanID() == send.SpanContext().SpanID())
	// Output: "send mail" is the parent of "process mail": true
}
