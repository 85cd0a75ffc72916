package share

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/admin"
)

const (
	// scopeInterval is how often a session tries the scope that it is not using.
	scopeInterval = time.Second

	// idlePolls is how many empty polls show that a session has no work of its own.
	idlePolls = 2

	// A new partition gives errors until a heartbeat has had it initialised, which is no refusal.
	refusalAfter = 10 * time.Second
	refusalRetry = 30 * time.Second
)

// scope decides whether a fetch is narrow or wide. A narrow one names the member's own
// partitions and those in which it holds locks; a wide one names all that the broker leads.
//
// The broker serves any partition to any member, but visits each one that a fetch names.
// So a session goes wide only when its own partitions leave it short of work, and once a
// second for the sake of a member that is dead or full.
type scope struct {
	lastWide, lastNarrow time.Duration
	wideFull, narrowFull bool // the last such fetch brought all that it asked for

	narrowUntil  time.Duration
	failingSince time.Duration // 0 unless the last wide fetch failed
}

func (s *scope) wide(now time.Duration, emptyPolls int) bool {
	switch {
	case now < s.narrowUntil:
		return false
	case now-s.lastWide >= scopeInterval, emptyPolls >= idlePolls:
		return true
	}
	return s.wideFull && !s.narrowFull && now-s.lastNarrow < scopeInterval
}

func (s *scope) fetched(now time.Duration, wide, full bool) {
	if wide {
		s.lastWide, s.wideFull = now, full
	} else {
		s.lastNarrow, s.narrowFull = now, full
	}
}

// failed puts off the next wide fetch, and reports whether they have failed for long.
func (s *scope) failed(now time.Duration) (refused bool) {
	if s.failingSince == 0 {
		s.failingSince = now
	}
	refused = now-s.failingSince >= refusalAfter
	s.narrowUntil = now + scopeInterval
	if refused {
		s.narrowUntil = now + refusalRetry
	}
	return refused
}

// countRoutes returns how many partitions a narrow fetch would name, and how many more a wide one.
func (s *session) countRoutes(routed routes) (narrow, more int) {
	for id, assigned := range routed {
		if assigned || s.holds(id) {
			narrow++
		}
	}
	return narrow, len(routed) - narrow
}

// choose returns the partitions of a fetch. One with a lock must stay in the session,
// or the broker would not free that lock when this process dies.
func (s *session) choose(routed routes, wide bool) routes {
	if wide {
		return routed
	}
	chosen := routes{}
	for id, assigned := range routed {
		if assigned || s.holds(id) {
			chosen[id] = assigned
		}
	}
	return chosen
}

func (s *session) holds(id partitionID) bool {
	t := s.tables[id]
	return t != nil && len(t.held) > 0
}

// noteWideFetch takes the error that a wide fetch met outside the member's own partitions, or nil.
func (s *session) noteWideFetch(err error) {
	switch {
	case err == nil:
		s.scope.failingSince = 0
		s.refusal.Store(nil)
	case s.scope.failed(s.now()):
		s.refusal.Store(new(fmt.Errorf("broker %d, group %q: %w", s.node, s.cfg.Group, err)))
	}
}

// mayBeRefusal reports an error of a whole fetch that a narrow fetch might not have met.
func mayBeRefusal(code int16) bool {
	err := kerr.ErrorForCode(code)
	return err != nil && !kerr.IsRetriable(err) && !admin.Denied(err) && !errors.Is(err, kerr.UnsupportedVersion)
}
