package steprun

import "context"

// Crasher is a test's way to end a worker at a step. It is called with the step's key once its function has returned,
// and again once that is recorded. If it reports true the worker is dead, so the run must do no more.
type Crasher func(key string, isRecorded bool) (hasCrashed bool)

type crasherKey struct{}

// WithCrasher returns a context for a worker's Run.
func WithCrasher(ctx context.Context, c Crasher) context.Context {
	return context.WithValue(ctx, crasherKey{}, c)
}

// CrasherOf returns nil if ctx has none.
func CrasherOf(ctx context.Context) Crasher {
	c, _ := ctx.Value(crasherKey{}).(Crasher)
	return c
}
