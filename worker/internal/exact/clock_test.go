package exact

import (
	"cmp"
	"container/heap"
	"time"
)

// clock is the time of a world, and all that is to happen in it.
type clock struct {
	now    time.Time
	events events
	count  uint64
}

// event is a [claim.Timer].
type event struct {
	at      time.Time
	number  uint64
	process *process // nil unless it ends with one, and waits while that is frozen
	run     func()   // nil once it has run or is stopped
}

func (e *event) Stop() bool {
	wasPending := e.run != nil
	e.run = nil
	return wasPending
}

func (c *clock) after(pause time.Duration, run func()) *event {
	c.count++
	e := &event{at: c.now.Add(max(pause, 0)), number: c.count, run: run}
	heap.Push(&c.events, e)
	return e
}

// runUntil makes everything happen that is due by a time.
func (c *clock) runUntil(end time.Time) {
	for len(c.events) > 0 && !c.events[0].at.After(end) {
		e := heap.Pop(&c.events).(*event)
		c.now = e.at
		switch p, run := e.process, e.run; {
		case run == nil, p != nil && p.isDead:
		case p != nil && p.frozenUntil.After(c.now):
			e.at = p.frozenUntil
			heap.Push(&c.events, e)
		default:
			e.run = nil
			run()
		}
	}
	c.now = end
}

// events is a heap.
type events []*event

func (h events) Len() int      { return len(h) }
func (h events) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *events) Push(e any)   { *h = append(*h, e.(*event)) }

func (h events) Less(i, j int) bool {
	return cmp.Or(h[i].at.Compare(h[j].at), cmp.Compare(h[i].number, h[j].number)) < 0
}

func (h *events) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
