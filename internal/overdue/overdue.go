// Package overdue lets middleware tell the worker that it has cancelled a
// handler, so that the worker can report one that keeps running.
package overdue

import "context"

// Key is the context key under which the worker offers a Watcher.
type Key struct{}

// Watcher is the worker's view of one run.
type Watcher interface{ Overdue() }

// Report says that the run which ctx belongs to should have ended now.
func Report(ctx context.Context) {
	if watcher, ok := ctx.Value(Key{}).(Watcher); ok {
		watcher.Overdue()
	}
}
