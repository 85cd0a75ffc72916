package intake

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// scanWithin is how long after its first jobs a worker may still begin a scan. Later it
	// has made so many fetches that the last before a crash is unlikely to bring the same records again.
	scanWithin = 500 * time.Millisecond
	// scanPatience is how long handlers wait for a scan that finds no late records and does not end.
	scanPatience = 2 * time.Second
)

// Scan protects a worker that crashes soon after each start. A fetch that is on its way at
// a crash costs its records a delivery, unseen, and a few such would have them archived. So a
// worker whose first jobs are nearly late starts none until all queues' late records are rescued.
type Scan struct {
	pause func() (resume func())
	on    atomic.Bool

	mu       sync.Mutex
	firstAt  time.Time             // of the worker's first jobs
	awaited  map[*Scanner]struct{} // those that have yet to finish it
	resume   func()                // nil until it has begun
	patience *time.Timer
}

// NewScan returns the one scan of a worker, whose pool it can pause.
func NewScan(pause func() (resume func())) *Scan {
	return &Scan{pause: pause, awaited: map[*Scanner]struct{}{}}
}

// Scanner is one queue's part in a scan.
type Scanner struct {
	scan *Scan
	wake func()
}

// Join has a scan that has not begun wait for a queue. wake is called when the queue is to fetch for it.
func (s *Scan) Join(wake func()) *Scanner {
	s.mu.Lock()
	defer s.mu.Unlock()
	scanner := &Scanner{scan: s, wake: wake}
	if s.resume == nil {
		s.awaited[scanner] = struct{}{}
	}
	return scanner
}

// Leave ends the wait for the queue.
func (q *Scanner) Leave() {
	s := q.scan
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.awaited, q); len(s.awaited) == 0 {
		s.end()
	}
}

// consider must hear of a fetch before any of its jobs can start.
func (s *Scan) consider(nearlyLate, late bool, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.firstAt.IsZero() {
		s.firstAt = now
	}
	switch {
	case s.on.Load() && late:
		s.patience.Reset(scanPatience)
	case s.resume == nil && nearlyLate && now.Sub(s.firstAt) < scanWithin:
		s.resume = s.pause()
		s.patience = time.AfterFunc(scanPatience, s.abandon)
		s.on.Store(true)
		for awaited := range s.awaited {
			awaited.wake()
		}
	}
}

func (s *Scan) abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
}

// end needs mu.
func (s *Scan) end() {
	if s.on.Swap(false) {
		s.patience.Stop()
		s.resume()
	}
}
