package wait

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/wire"
)

const (
	// TimerStep has timers fire at its multiples, so that close ones share their requests.
	TimerStep = 20 * time.Millisecond

	// soon is how far ahead the record of a timer is worth keeping in memory.
	soon = time.Minute
)

// timers is the waits of a partition of the timers topic. The zero value is empty.
type timers struct {
	timerIndex
	fired       firedTimers
	observes    bool
	graceEnds   int64 // see leaseGrace
	resumedNext bool  // whose turn it is, of the resumed jobs and those that are due by time

	ticks        Ticks
	scheduleRefs map[string]Ref // by the record's key
}

// apply takes a malformed record for due at once.
func (t *timers) apply(raw *kgo.Record) (replaced Ref, isNewer bool) {
	e := timerEntry{id: idOf(raw.Key), ref: RefOf(raw)}
	replaced = t.remove(e.id).ref
	if raw.Value == nil {
		t.fired.apply(raw, e)
		t.applySchedule(raw)
		return replaced, false
	}
	kind, due, err := decodeTimerHead(raw.Value)
	switch {
	case errors.Is(err, errNewerFormat):
		e.due = Never
		t.add(newerLane, e)
		return replaced, true
	case err != nil:
		t.add(urgentLane, e)
	case kind == kindTick:
		t.applySchedule(raw)
	default:
		t.addTimer(raw, e, kind, due)
	}
	return replaced, false
}

func (t *timers) addTimer(raw *kgo.Record, e timerEntry, kind timerKind, due time.Time) {
	body := wire.Fields{Rest: raw.Value[timerHeadBytes:]}
	job := body.Peek()
	e.tag = job.Tag
	e.due = microsNotBefore(due)
	if hasHeader(raw, headerChanged) {
		e.flags = firesOnce
	}
	if job.HasFailed {
		e.flags |= hasFailed
	}
	if kind == kindLease {
		e.flags = isLease | firesOnce
	}
	switch {
	case t.observes && e.flags&firesOnce != 0 && t.fired.has(e.id): // it stands for no job, and its owner will only delete it
	case kind == kindLease:
		t.add(urgentLane, e)
	case e.due == pausedDue:
		t.add(pausedLane, e)
	case job.HasVerdict:
		t.add(urgentLane, e)
	default:
		t.add(timedLane, e)
	}
}

func (t *timers) applySchedule(raw *kgo.Record) {
	if !t.ticks.Apply(raw) {
		return
	}
	if t.scheduleRefs == nil {
		t.scheduleRefs = map[string]Ref{}
	}
	t.scheduleRefs[string(raw.Key)] = RefOf(raw)
}

func (t *timers) comesSoon(raw *kgo.Record, now int64) bool {
	e, l := t.find(idOf(raw.Key))
	if e == nil || e.ref != RefOf(raw) {
		return false
	}
	return l == cancelledLane || l == resumedLane || (l != firingLane && e.due <= now+soon.Microseconds())
}

func (t *timers) next(hasRoom bool) int64 {
	if len(t.lanes[cancelledLane]) > 0 || (hasRoom && len(t.lanes[resumedLane]) > 0) {
		return 0
	}
	due := t.firstDue(urgentLane)
	if hasRoom {
		due = min(due, t.firstDue(timedLane))
	}
	if due == Never {
		return Never
	}
	return time.UnixMicro(due).Add(TimerStep - 1).Truncate(TimerStep).UnixMicro()
}

// decide fires the timers that need no room.
func (t *timers) decide(r *round) {
	r.repeat(func() bool { return t.firstDue(urgentLane) <= r.now && t.fireFirst(urgentLane, r) })
	r.repeat(func() bool { return len(t.lanes[cancelledLane]) > 0 && t.fireFirst(cancelledLane, r) })
}

// takeTurn fires a resumed job or one whose time has come, so that a backlog of either holds up none of the other.
func (t *timers) takeTurn(r *round) (fired bool) {
	hasTimed, hasResumed := t.firstDue(timedLane) <= r.now, len(t.lanes[resumedLane]) > 0
	l := timedLane
	if hasResumed && (t.resumedNext || !hasTimed) {
		l = resumedLane
	}
	if (!hasTimed && !hasResumed) || !t.fireFirst(l, r) {
		return false
	}
	t.resumedNext = l == timedLane
	return true
}

// fireFirst deals with the first timer of a lane, which is due. It reports false if that needs room, and there is none.
func (t *timers) fireFirst(l lane, r *round) bool {
	e := t.lanes[l][0]
	s := Step{action: fire, Ref: e.ref, key: wire.EntryKey{Wait: e.id}, at: e.due, firesOnce: e.flags&firesOnce != 0}
	switch {
	case t.waitsForWorker(e, r.now), t.waitsForEarlierRecord(e, r.now):
		return true
	case s.firesOnce && t.fired.has(e.id):
		firedTimerCameBack.Reach()
		s.action = discard
	case l == timedLane || l == resumedLane:
		if !r.room.Take() {
			return false
		}
		s.paced = true
	}
	if s.firesOnce {
		t.fired.begin(e.id)
	}
	t.move(e.id, firingLane)
	r.add(s)
	return true
}

// delay has a timer that is due wait for a later time, and then for nothing else.
func (t *timers) delay(e timerEntry, until int64) {
	t.remove(e.id)
	e.due = until
	t.add(urgentLane, e)
}

func (t *timers) done(s *Step, written bool, now int64) {
	if s.firesOnce {
		t.fired.finish(s.key.Wait, written, now)
	}
	if t.has(s.key.Wait, s.Ref) { // its tombstone may take a moment to be read back
		t.remove(s.key.Wait)
	}
}

// headerValue returns nil if the record has no such header.
func headerValue(raw *kgo.Record, key string) []byte {
	for _, h := range raw.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

func hasHeader(raw *kgo.Record, key string) bool {
	return slices.ContainsFunc(raw.Headers, func(h kgo.RecordHeader) bool { return h.Key == key })
}

// microsNotBefore rounds a time up to the microseconds that records have, so that no wait ends early.
func microsNotBefore(t time.Time) int64 { return t.Add(time.Microsecond - 1).UnixMicro() }
