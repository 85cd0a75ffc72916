package share

import (
	"context"
	"maps"
	"time"
)

const (
	// expiringRecords is how many one fetch asks for: a quarter of the usual window, so that
	// the next can begin while those are being copied.
	expiringRecords = 500

	// A fetch of expiring records comes back empty while the window is full, and also for good
	// if other members have had them all. So it is repeated, ever more slowly.
	firstExpiringPause, lastExpiringPause = 20 * time.Millisecond, 5 * time.Second
)

// SetExpiring has the consumer fetch the records before an offset of each partition, whatever the
// demand for others is, in batches marked Expiring. It replaces the offsets of the last call.
func (c *Consumer) SetExpiring(before map[int32]int64) {
	if len(before) == 0 {
		c.expiring.Store(nil)
		return
	}
	c.expiring.Store(&before)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sessions {
		s.mail.wake.Send()
	}
}

// expiringFetches is how far a session has come with the offsets of one call of SetExpiring.
type expiringFetches struct {
	of     *map[int32]int64
	left   map[int32]int64
	pause  time.Duration
	nextAt time.Duration
}

// fetchExpiring makes one fetch of expiring records if one is due, and reports whether it did.
func (s *session) fetchExpiring(ctx context.Context, routed routes) (fetched bool) {
	e, wanted := &s.expiringFetches, s.expiring.Load()
	if wanted == nil {
		return false
	}
	if e.of != wanted {
		*e = expiringFetches{of: wanted, left: maps.Clone(*wanted)}
	}
	chosen := routes{}
	for id, assigned := range routed {
		if _, expires := e.left[id.partition]; expires && (assigned || s.now() >= s.scope.narrowUntil) {
			chosen[id] = assigned
		}
	}
	if len(chosen) == 0 || s.now() < e.nextAt {
		return false
	}
	bytes := s.cfg.Scheduler.beginExpiringFetch(s.account)
	if bytes <= 0 {
		return false
	}
	got := s.fetch(ctx, chosen, s.quota.cap(Demand{Records: expiringRecords, Bytes: bytes, prompt: true, expiring: true}), true)
	s.cfg.Scheduler.finishExpiringFetch(s.account)

	e.pause = min(max(2*e.pause, firstExpiringPause), lastExpiringPause)
	for i := range got.batches {
		e.pause = 0
		if last := got.batches[i].Last().Position(); last.Offset+1 >= e.left[last.Partition] {
			delete(e.left, last.Partition)
		}
	}
	e.nextAt = s.now() + e.pause
	return true
}

// beginExpiringFetch returns the bytes that a's fetch may bring. If there are any, it must be finished.
func (s *Scheduler) beginExpiringFetch(a *account) (bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bytes = min(s.demand().ExpiringBytes/len(s.all()), maxFetchBytes)
	if bytes > 0 {
		a.fetching, a.since = true, time.Now()
	}
	return bytes
}

func (s *Scheduler) finishExpiringFetch(a *account) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a.fetching = false
}
