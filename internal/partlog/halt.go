package partlog

import (
	"context"
	"sync"
)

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
