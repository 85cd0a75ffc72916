package pool

import "sync/atomic"

// Budget counts the bytes of all jobs that are in memory and not running.
//
// It is enforced only where memory is taken anew, at fetching and decompressing. A job
// that leaves its slot is counted whatever is free, since it is in memory already.
type Budget struct {
	limit int
	used  atomic.Int64
	freed atomic.Pointer[chan struct{}]

	// A budget of several queues keeps a reserve beyond its limit, which they divide
	// evenly. So a queue that cannot write what it holds does not stop the others.
	reserve int
	parts   atomic.Int64
	whole   *Budget // of a part
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int) *Budget { return &Budget{limit: limit} }

// NewSharedBudget returns a budget of so many bytes for several queues.
func NewSharedBudget(bytes int) *Budget { return &Budget{limit: bytes - bytes/4, reserve: bytes / 4} }

// newPart returns the budget of one queue.
func (b *Budget) newPart() *Budget {
	if b.reserve == 0 {
		return b
	}
	b.parts.Add(1)
	return &Budget{limit: b.limit, whole: b}
}

// close gives back what a part still counts. Nothing may be added afterwards.
func (b *Budget) close() {
	if b.whole != nil {
		b.Add(-b.Used())
		b.whole.parts.Add(-1)
	}
}

// Guaranteed returns how much can be used whatever other queues do.
func (b *Budget) Guaranteed() int {
	if b.whole == nil {
		return b.limit
	}
	return b.whole.reserve / int(max(b.whole.parts.Load(), 1))
}

// Limit returns the budget's size.
func (b *Budget) Limit() int { return b.limit }

// Used returns the bytes that are counted now.
func (b *Budget) Used() int { return int(b.used.Load()) }

// Free returns what is left, which is negative in an overdraft.
func (b *Budget) Free() int {
	free := b.Guaranteed() - b.Used()
	if b.whole != nil {
		return max(free, b.whole.Free())
	}
	return free
}

// Add counts bytes, or frees them if they are negative.
func (b *Budget) Add(bytes int) {
	b.used.Add(int64(bytes))
	if b.whole != nil {
		b.whole.Add(bytes)
	}
	if bytes < 0 && b.freed.Load() != nil {
		if freed := b.freed.Swap(nil); freed != nil {
			close(*freed)
		}
	}
}

// Freed returns a channel that is closed when bytes are next freed.
func (b *Budget) Freed() <-chan struct{} {
	if b.whole != nil {
		return b.whole.Freed()
	}
	for {
		if freed := b.freed.Load(); freed != nil {
			return *freed
		}
		b.freed.CompareAndSwap(nil, new(make(chan struct{})))
	}
}
