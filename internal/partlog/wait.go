package partlog

import (
	"context"
	"time"
)

// RetryPause is the time between tries of something that keeps failing.
const RetryPause = time.Second

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Signal wakes the receiver of a channel that has room for one value. It never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
