package steprun

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Observer is middleware that wants to know of steps, as a tracer does.
type Observer struct {
	// Do is called before a step's function, which gets the context that it returns. done is then given that function's error.
	Do func(ctx context.Context, name string) (_ context.Context, done func(error))
	// Wait is called when a run has come to a wait.
	Wait func(ctx context.Context, name, sort string)
	// Child sees the record of each child, and may add headers.
	Child func(ctx context.Context, record *kgo.Record)
}

type observerKey struct{}

// WithObserver returns a context whose steps the observer is told of.
func WithObserver(ctx context.Context, o *Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, o)
}

// ObserverOf returns nil if ctx has none.
func ObserverOf(ctx context.Context) *Observer {
	o, _ := ctx.Value(observerKey{}).(*Observer)
	return o
}
