package timer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
)

// fire produces a timer's record and then stores its tombstone, in the background.
// It takes over the timer's place in the window and its cost.
func (p *partition) fire(ctx context.Context, e indexEntry, raw *kgo.Record) {
	room, key := p.owner.firingRoom, raw.Key
	cost := p.owner.cost(e)
	keyCost := min(int64(len(key))+firingOverhead, cost)
	finish := func() {
		room.Release(keyCost)
		p.window.Release(1)
		p.firing.Done()
	}
	p.firing.Add(1)
	p.deliver(raw, func(err error) {
		room.Release(cost - keyCost)
		if err != nil {
			p.log.Report(err)
			partlog.AfterPause(ctx, func() { // in the window, which slows a partition whose timers all fail
				p.putBack(e)
				finish()
			})
			return
		}
		p.log.Store(p.log.Number, key, nil, func(err error) {
			if err == nil {
				p.forget(e)
			}
			finish()
		})
	})
}

// deliver produces what is to follow a timer.
func (p *partition) deliver(raw *kgo.Record, done func(error)) {
	t, err := decode(raw)
	if err != nil {
		p.log.Logger.Error("a timer is malformed; sending it on as such", "offset", raw.Offset, "error", err)
		p.log.Produce(p.owner.cfg.Malformed(raw, err), done)
		return
	}
	due := t.Due
	p.log.Produce(t.Record, func(err error) {
		if late := time.Since(due); err == nil && late >= 0 { // or else it was released
			p.owner.cfg.OnFire(late)
		}
		done(err)
	})
}
