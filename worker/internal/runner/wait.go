package runner

import (
	"context"
	"time"
)

// signal wakes one goroutine; signals that it has not yet seen merge.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep reports whether ctx lasted for d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// await polls, and reports whether the condition held in time.
func await(timeout time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(timeout)
	for !holds() {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		time.Sleep(min(busyTick, left))
	}
	return true
}
