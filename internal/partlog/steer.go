package partlog

import (
	"context"
	"sync"
	"time"
)

// After a review, an owner rests for so many times as long, and for leastRest.
const (
	restFactor = 9
	leastRest  = 200 * time.Millisecond
)

// Review has Config.Review called for each state, soon.
func (o *Owner) Review() { Signal(o.reviews) }

func (o *Owner) runReviews(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.reviews:
		}
		start := time.Now()
		for _, state := range o.States() {
			if o.cfg.Review(ctx, state) != nil {
				o.Review() // the partition's reader shows what is wrong
			}
		}
		Sleep(ctx, max(restFactor*time.Since(start), leastRest))
	}
}

// halt asks an owner's states to start nothing. The zero value does not.
type halt struct {
	mu     sync.Mutex
	lifted chan struct{} // nil unless halted
}

// SetHalted has [Owner.AwaitResume] block, or ends that.
func (o *Owner) SetHalted(halted bool) {
	h := &o.halt
	h.mu.Lock()
	defer h.mu.Unlock()
	if halted && h.lifted == nil {
		h.lifted = make(chan struct{})
	} else if !halted && h.lifted != nil {
		close(h.lifted)
		h.lifted = nil
	}
}

// AwaitResume waits for a halt to be lifted or ctx to end, and reports whether there was one.
func (o *Owner) AwaitResume(ctx context.Context) bool {
	h := &o.halt
	h.mu.Lock()
	lifted := h.lifted
	h.mu.Unlock()
	if lifted == nil {
		return false
	}
	select {
	case <-lifted:
	case <-ctx.Done():
	}
	return true
}
