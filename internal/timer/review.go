package timer

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
)

const (
	// After reading its partitions again, an owner rests for so many times as long, and for leastRest.
	restFactor = 9
	leastRest  = 200 * time.Millisecond
)

// Orders has waiting timers fire before their time. Its methods must not block.
type Orders interface {
	// Cancels reports whether Releases may be true of a timer that is not parked.
	Cancels() bool

	Releases(Timer) bool
}

// Review has the owner ask its [Orders] about every waiting timer, soon. It asks about
// each one as it reads it anyway.
func (o *Owner) Review() { partlog.Signal(o.reviews) }

func (o *Owner) runReviews(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.reviews:
		}
		start := time.Now()
		for _, state := range o.log.States() {
			if p := state.(*partition); p.review(ctx) != nil {
				o.Review() // the partition's reader shows what is wrong
			}
		}
		partlog.Sleep(ctx, max(restFactor*time.Since(start), leastRest))
	}
}

func (p *partition) review(ctx context.Context) error {
	if counts := p.counts(); counts.Parked == 0 && (counts.Waiting == 0 || !p.owner.cfg.Orders.Cancels()) {
		return nil
	}
	return p.owner.log.Scan(ctx, p.log.Number, func(raw *kgo.Record) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if e, live := p.index.find(idOf(raw.Key)); live && e.offset == raw.Offset {
			p.release(e, raw)
		}
	})
}

// release makes a timer due if the orders say so. It needs mu.
func (p *partition) release(e indexEntry, raw *kgo.Record) {
	orders, now := p.owner.cfg.Orders, time.Now().UnixMicro()
	if orders == nil || e.lease || e.due == never || e.due <= now || (e.due != parked && !orders.Cancels()) {
		return
	}
	if t, err := decode(raw); err == nil && orders.Releases(t) {
		p.index.putBack(e, now)
		partlog.Signal(p.wake)
	}
}

// halt keeps an owner from firing. The zero value does not.
type halt struct {
	mu     sync.Mutex
	lifted chan struct{} // nil unless halted
}

// SetHalted stops or resumes the firing of timers and ticks. Those that are being fired go on.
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

// await waits for a halt to be lifted or ctx to end, and reports whether there was one.
func (h *halt) await(ctx context.Context) bool {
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

// Owns reports whether the owner has a partition now.
func (o *Owner) Owns(partition int32) bool { return o.log.States()[partition] != nil }
