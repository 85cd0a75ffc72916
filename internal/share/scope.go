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
	refusalAfter = 10 // wide fetches in a row, which are then a second apart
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

	narrowUntil time.Duration
	refusals    int // in a row
}

// choose reports whether the next fetch is wide, given how many partitions a narrow one
// would name and how many more a wide one.
func (s *scope) choose(now time.Duration, narrow, more, emptyPolls int) (wide bool) {
	switch {
	case more == 0, now < s.narrowUntil:
		s.wideFull = false // no wide fetch will say otherwise, and narrow ones must wait again
		return false
	case narrow == 0, now-s.lastWide >= scopeInterval, emptyPolls >= idlePolls:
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

// failed puts off the next wide fetch, and reports whether the broker keeps refusing them.
func (s *scope) failed(now time.Duration, err error) (refused bool) {
	if mayBeRefusal(err) {
		s.refusals++
	}
	refused = s.refusals >= refusalAfter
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

// partitionsOf returns the partitions of a fetch. One with a lock must stay in the session,
// or the broker would not free that lock when this process dies.
func (s *session) partitionsOf(routed routes, wide bool) routes {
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
		s.scope.refusals = 0
		s.refusal.Store(nil)
	case s.scope.failed(s.now(), err):
		s.refusal.Store(new(fmt.Errorf("broker %d, group %q: %w", s.node, s.cfg.Group, err)))
	}
}

// mayBeRefusal leaves out the errors that pass by themselves, or that any fetch would meet.
func mayBeRefusal(err error) bool {
	return err != nil && !kerr.IsRetriable(err) && !admin.Denied(err) && !errors.Is(err, kerr.UnsupportedVersion)
}
