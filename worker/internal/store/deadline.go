package store

import (
	"context"
	"sync"
	"time"
)

const (
	writeTimeout = 5 * time.Second

	// Writes that begin within deadlineShare have one deadline, since a timer for each would cost a tenth of it.
	deadlineShare = 50 * time.Millisecond
)

// writeDeadline hands out the contexts of a store's writes.
type writeDeadline struct {
	mu     sync.Mutex
	ctx    context.Context
	madeAt time.Time
}

// context returns one that ends after writeTimeout and at most deadlineShare more.
func (d *writeDeadline) context() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx == nil || time.Since(d.madeAt) >= deadlineShare {
		ctx, cancel := context.WithTimeout(context.Background(), writeTimeout+deadlineShare)
		_ = cancel // nobody knows which write is its last, so it runs out
		d.ctx, d.madeAt = ctx, time.Now()
	}
	return d.ctx
}
