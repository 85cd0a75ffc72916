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
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int) *Budget { return &Budget{limit: limit} }

// Limit returns the budget's size.
func (b *Budget) Limit() int { return b.limit }

// Used returns the bytes that are counted now.
func (b *Budget) Used() int { return int(b.used.Load()) }

// Free returns what is left, which is negative in an overdraft.
func (b *Budget) Free() int { return b.limit - b.Used() }

// Add counts bytes, or frees them if they are negative.
func (b *Budget) Add(bytes int) {
	b.used.Add(int64(bytes))
	if bytes < 0 && b.freed.Load() != nil {
		if freed := b.freed.Swap(nil); freed != nil {
			close(*freed)
		}
	}
}

// Freed returns a channel that is closed when bytes are next freed.
func (b *Budget) Freed() <-chan struct{} {
	for {
		if freed := b.freed.Load(); freed != nil {
			return *freed
		}
		b.freed.CompareAndSwap(nil, new(make(chan struct{})))
	}
}
