package wait

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// TickState is what a partition's log says of where a schedule stands.
//
// No expression is stored. An owner tells a missed tick from a changed expression by the ticks
// that earlier owners have announced as their next. So another spelling of the same times is no
// change, and a tick that both expressions have is not lost to one.
type TickState struct {
	Last time.Time // the last tick that fired, or a start mark; zero if the schedule has neither
	Next time.Time // announced beside last; zero if not

	// newestStart is when the youngest process that has stored next was started; zero if not known.
	newestStart time.Time

	described time.Time // announced by the last owner when it took the schedule; zero if not
}

// Ticks is the state of each schedule, by name. The zero value is empty.
type Ticks map[string]TickState

// Apply takes in a record, and reports false for one that is no schedule's.
func (ticks *Ticks) Apply(raw *kgo.Record) bool {
	name, isTick, ok := scheduleOf(raw)
	if !ok {
		return false
	}
	if *ticks == nil {
		*ticks = Ticks{}
	}
	s := (*ticks)[name]
	_, at, _ := decodeTimerHead(raw.Value)
	switch {
	case !isTick:
		s.described = at
	case at.IsZero():
		delete(*ticks, name)
		return true
	// Owners that overlap can write ticks out of order. One from a clock that was ahead gives way to any other.
	case !at.Before(s.Last) || IsAhead(s.Last, raw.Timestamp):
		s.Last, s.Next, s.newestStart = at, decodeNext(raw.Value), decodeNewestStart(raw.Value)
	}
	(*ticks)[name] = s
	return true
}

// Ticks returns the state of the partition's schedules.
func (m *Machine) Ticks() Ticks { return maps.Clone(m.timers.ticks) }

// ResumeFrom returns the time after which an owner, whose process began at started, fires a schedule's ticks.
func (s TickState) ResumeFrom(next func(time.Time) time.Time, started, now time.Time) time.Time {
	isTick := func(t time.Time) bool { return next(t.Add(-1)).Equal(t) }
	announced := slices.DeleteFunc([]time.Time{s.Next, s.described}, func(t time.Time) bool { return !t.After(s.Last) })
	if len(announced) == 0 && (isStartMark(s.Last) || isTick(s.Last)) { // nothing speaks for a change
		return s.Last
	}
	slices.SortFunc(announced, time.Time.Compare)
	for _, tick := range announced {
		if missed := !tick.After(now); missed && isTick(tick) {
			return tick.Add(-1)
		}
	}
	// The expression has changed, or else no tick was missed and any recent time will do.
	if s.IsReplaced(started, now) {
		return later(s.Last, now)
	}
	return later(s.Last, started)
}

// IsReplaced reports whether a younger process has run the schedule. In a rolling deploy an older one
// can get the partition back, and the ticks that only it has were not due while it was away.
func (s TickState) IsReplaced(started, now time.Time) bool {
	return started.Before(s.newestStart) && !IsAhead(s.newestStart, now)
}

// StoredBy returns the state as an owner stores it, with its last and next tick.
func (s TickState) StoredBy(started, now, last, next time.Time) TickState {
	if !s.IsReplaced(started, now) {
		s.newestStart = started
	}
	s.Last, s.Next = last, next
	return s
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
