package runner

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shareq-go/shareq/internal/share"
)

const (
	// scanWithin is how long after its first jobs a worker may still begin a scan. Later it
	// has made so many fetches that the last before a crash is unlikely to bring the same records again.
	scanWithin = 500 * time.Millisecond

	// scanPatience is how long handlers wait for a scan that finds no late records and does not end.
	scanPatience = 2 * time.Second
)

// scan protects a worker that crashes soon after each start. A fetch that is on its way at
// a crash costs its records a delivery, unseen, and a few such would have them archived. So a
// worker whose first jobs are nearly late starts none until all queues' late records are rescued.
type scan struct {
	on atomic.Bool

	mu       sync.Mutex
	firstAt  time.Time            // of the worker's first jobs
	awaited  map[*Runner]struct{} // those that have yet to finish it
	resume   func()               // nil until it has begun
	patience *time.Timer
}

func (p *Pool) joinScan(r *Runner) {
	p.scan.mu.Lock()
	defer p.scan.mu.Unlock()
	if p.scan.resume == nil {
		p.scan.awaited[r] = struct{}{}
	}
}

// considerScan must see a fetch's batches before any of their jobs can start.
func (r *Runner) considerScan(batches []share.Batch, now time.Time) {
	nearlyLate, late := false, false
	for i := range batches {
		deliveries := batches[i].Last().Deliveries()
		nearlyLate = nearlyLate || (deliveries > 1 && r.policy.Late(deliveries+1))
		late = late || batches[i].Late
	}
	p := r.cfg.Pool
	s := &p.scan
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.firstAt.IsZero() {
		s.firstAt = now
	}
	switch {
	case s.on.Load() && late:
		s.patience.Reset(scanPatience)
	case s.resume == nil && nearlyLate && now.Sub(s.firstAt) < scanWithin:
		s.resume = p.Pause()
		s.patience = time.AfterFunc(scanPatience, p.abandonScan)
		s.on.Store(true)
		for awaited := range s.awaited {
			awaited.scheduler.Wake()
		}
	}
}

// leaveScan ends the wait for one runner.
func (p *Pool) leaveScan(r *Runner) {
	p.scan.mu.Lock()
	defer p.scan.mu.Unlock()
	delete(p.scan.awaited, r)
	if len(p.scan.awaited) == 0 {
		p.scan.end()
	}
}

func (p *Pool) abandonScan() {
	p.scan.mu.Lock()
	defer p.scan.mu.Unlock()
	p.scan.end()
}

func (s *scan) end() {
	if s.on.Swap(false) {
		s.patience.Stop()
		s.resume()
	}
}

// scanDemand is the demand during a scan, given the bytes that a fetch may bring.
func (r *Runner) scanDemand(bytes int) share.Demand {
	_, rescuing := r.intake.state()
	switch {
	case rescuing:
	case r.draining.Load(), r.budget.Free() <= 0, r.claims.Unwritable():
		r.cfg.Pool.leaveScan(r) // waiting would not help
	case bytes > 0:
		return share.Demand{Records: 1, Bytes: bytes, Scan: true}
	}
	return share.Demand{}
}
