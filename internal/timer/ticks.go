package timer

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// tickState is what a partition's log says of where a schedule stands.
//
// No expression is stored. An owner tells a missed tick from a changed expression by the ticks
// that earlier owners have announced as their next. So another spelling of the same times is no
// change, and a tick that both expressions have is not lost to one.
type tickState struct {
	last time.Time // the last tick that fired, or a start mark; zero if the schedule has neither
	next time.Time // announced beside last; zero if not

	// newestStart is when the youngest process that has stored next was started; zero if not known.
	newestStart time.Time

	described time.Time // announced by the last owner when it took the schedule; zero if not
}

// tickStates is the state of each schedule, by name.
type tickStates map[string]tickState

// apply passes over a record that is no schedule's.
func (states tickStates) apply(raw *kgo.Record) {
	if name, ok := bytes.CutPrefix(raw.Key, []byte(descriptionPrefix)); ok {
		s := states[string(name)]
		_, s.described, _ = decodeHead(raw.Value)
		states[string(name)] = s
	}
	name, tick, ok := tickOf(raw)
	if !ok {
		return
	}
	// Owners that overlap can write ticks out of order. One from a clock that was ahead gives way to any other.
	switch s := states[name]; {
	case tick.IsZero():
		delete(states, name)
	case !tick.Before(s.last) || IsAhead(s.last):
		states[name] = tickState{last: tick, next: decodeNext(raw.Value), newestStart: decodeNewestStart(raw.Value), described: s.described}
	}
}

// resumeFrom returns the time after which an owner, whose process began at started, fires a schedule's ticks.
func (s tickState) resumeFrom(next func(time.Time) time.Time, started, now time.Time) time.Time {
	isTick := func(t time.Time) bool { return next(t.Add(-1)).Equal(t) }
	announced := slices.DeleteFunc([]time.Time{s.next, s.described}, func(t time.Time) bool { return !t.After(s.last) })
	if len(announced) == 0 && (isStartMark(s.last) || isTick(s.last)) { // nothing speaks for a change
		return s.last
	}
	slices.SortFunc(announced, time.Time.Compare)
	for _, tick := range announced {
		if missed := !tick.After(now); missed && isTick(tick) {
			return tick.Add(-1)
		}
	}
	// The expression has changed, or else no tick was missed and any recent time will do.
	if s.isReplaced(started) {
		return later(s.last, now)
	}
	return later(s.last, started)
}

// isReplaced reports whether a younger process has run the schedule. In a rolling deploy an older one
// can get the partition back, and the ticks that only it has were not due while it was away.
func (s tickState) isReplaced(started time.Time) bool {
	return started.Before(s.newestStart) && !IsAhead(s.newestStart)
}

// storedBy returns the state as an owner stores it, with its last and next tick.
func (s tickState) storedBy(started, last, next time.Time) tickState {
	if !s.isReplaced(started) {
		s.newestStart = started
	}
	s.last, s.next = last, next
	return s
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
