package timer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
)

// Orders has waiting timers fire before their time. Its methods must not block.
type Orders interface {
	// Cancels reports whether Releases may be true of a timer that is not parked.
	Cancels() bool

	Releases(Timer) bool
}

// Review has the owner ask its [Orders] about every waiting timer, soon. It asks about
// each one as it reads it anyway.
func (o *Owner) Review() { o.log.Review() }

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

// SetHalted stops or resumes the firing of timers and ticks. Those that are being fired go on.
func (o *Owner) SetHalted(halted bool) { o.log.SetHalted(halted) }

// Owns reports whether the owner has a partition now.
func (o *Owner) Owns(partition int32) bool { return o.log.States()[partition] != nil }
