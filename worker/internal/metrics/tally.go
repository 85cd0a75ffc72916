package metrics

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq"
)

// Tally holds back what a slot has to say of a few quick jobs. All slots share a kind's series, and
// to take those from another processor for each job costs more than to count it: see bench's workload "noop".
//
// It is safe for concurrent use. A nil tally holds nothing back.
type Tally struct {
	isPending atomic.Bool

	mu          sync.Mutex
	kind        *Kind
	waits, runs []time.Duration
}

// Started is as [Kind.Started].
func (t *Tally) Started(k *Kind, waited time.Duration) {
	if t == nil {
		k.Started(waited)
		return
	}
	t.add(k, &t.waits, waited)
}

// Succeeded is [Kind.Ran] for a success.
func (t *Tally) Succeeded(k *Kind, took time.Duration) {
	if t == nil {
		k.Ran(shareq.Succeeded, false, took)
		return
	}
	t.add(k, &t.runs, took)
}

func (t *Tally) add(k *Kind, to *[]time.Duration, d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.kind != k {
		t.flush()
		t.kind = k
		t.isPending.Store(true)
	}
	*to = append(*to, d)
}

// Flush brings the series up to date.
func (t *Tally) Flush() {
	if !t.isPending.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flush()
}

func (t *Tally) flush() {
	if t.kind == nil {
		return
	}
	for _, waited := range t.waits {
		t.kind.Started(waited)
	}
	for _, took := range t.runs {
		t.kind.duration.Observe(took.Seconds())
	}
	t.kind.outcomes[shareq.Succeeded].Add(float64(len(t.runs)))
	t.kind, t.waits, t.runs = nil, t.waits[:0], t.runs[:0]
	t.isPending.Store(false)
}
