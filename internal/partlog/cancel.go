package partlog

import (
	"context"
	"slices"
)

// cancelGroup is the unfinished writes whose contexts end together. Most writes share a
// context, and to watch it for each would cost a tenth of a write.
type cancelGroup struct {
	writes []*pending
	stop   func() bool
}

// watchContext has a write ended with its context. The caller holds mu.
func (w *Writer) watchContext(p *pending) {
	done := p.ctx.Done()
	if done == nil {
		return
	}
	g := w.cancelGroups[done]
	if g == nil {
		g = new(cancelGroup)
		w.cancelGroups[done] = g
		g.stop = context.AfterFunc(p.ctx, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			for _, p := range slices.Clone(g.writes) {
				if inFlight := p.queue == nil; !inFlight || !p.AwaitsAnswer {
					w.end(p, p.ctx.Err())
				}
			}
		})
	}
	p.group, p.place, g.writes = g, len(g.writes), append(g.writes, p)
}

// unwatchContext undoes watchContext. The caller holds mu.
func (w *Writer) unwatchContext(p *pending) {
	g := p.group
	if g == nil {
		return
	}
	last := len(g.writes) - 1
	g.writes[last].place, g.writes[p.place] = p.place, g.writes[last]
	g.writes, p.group = slices.Delete(g.writes, last, last+1), nil
	if last == 0 {
		g.stop()
		delete(w.cancelGroups, p.ctx.Done())
	}
}
