package metrics

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
)

// Buffer holds back what a slot has to say of a few quick jobs. All slots share a kind's series, and
// to take those from another processor for each job costs more than to count it: see bench's workload "noop".
//
// It is safe for concurrent use. A nil buffer holds nothing back.
type Buffer struct {
	isPending atomic.Bool

	mu          sync.Mutex
	kind        *Kind
	waits, runs []time.Duration
}

// Started is as [Kind.Started].
func (b *Buffer) Started(k *Kind, waited time.Duration) {
	if b == nil {
		k.Started(waited)
		return
	}
	b.add(k, &b.waits, waited)
}

// Succeeded is [Kind.Ran] for a success.
func (b *Buffer) Succeeded(k *Kind, took time.Duration) {
	if b == nil {
		k.Ran(shareq.Succeeded, false, took)
		return
	}
	b.add(k, &b.runs, took)
}

func (b *Buffer) add(k *Kind, to *[]time.Duration, d time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.kind != k {
		b.flush()
		b.kind = k
		b.isPending.Store(true)
	}
	*to = append(*to, d)
}

// Flush brings the series up to date.
func (b *Buffer) Flush() {
	if !b.isPending.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flush()
}

func (b *Buffer) flush() {
	if b.kind == nil {
		return
	}
	for _, waited := range b.waits {
		b.kind.Started(waited)
	}
	for _, took := range b.runs {
		b.kind.duration.Observe(took.Seconds())
	}
	b.kind.outcomes[shareq.Succeeded].Add(float64(len(b.runs)))
	b.kind, b.waits, b.runs = nil, b.waits[:0], b.runs[:0]
	b.isPending.Store(false)
}
