package wait

import (
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rare"
)

const (
	// MaxLateness is how long a worker may go on trying to write a lease that has run out.
	MaxLateness = 30 * time.Minute

	// firedMemory is how long an owner remembers a timer that must fire only once.
	firedMemory = 4 * MaxLateness

	// leaseGrace is how long the workers have, after Kafka was out of reach, to say what has become of
	// their jobs. They reconnect within about five seconds. Only then is a lease taken for a dead worker's.
	leaseGrace = 10 * time.Second

	// headerFired marks the tombstone of a timer that must fire only once, so that the next owner knows of it too.
	headerFired = "shareq-fired"
	// headerChanged marks a timer that an operator has written in place of another.
	headerChanged = "shareq-changed"
)

var (
	firedTimerCameBack = rare.Mark("a lease lands after it has fired")
	timerCameMeanwhile = rare.Mark("a lease lands and is due while its job is being sent")
	leaseHadGrace      = rare.Mark("a lease that has run out in an outage waits for its worker")
)

// NoteOutage takes the news that Kafka was out of reach at a time, perhaps for all workers.
func (m *Machine) NoteOutage(at time.Time) {
	m.timers.graceEnds = at.Add(leaseGrace).UnixMicro()
	m.homes.graceEnds = m.timers.graceEnds
}

// HasLapsedLease reports whether a lease has run out by a time. Its owner must then show that the partition
// takes writes, and tell [Machine.NoteOutage] if it did not at first: a worker that could not write has not crashed.
func (m *Machine) HasLapsedLease(now time.Time) (has bool) {
	m.timers.eachDue(urgentLane, now.UnixMicro(), func(e *timerEntry) { has = has || e.flags&isLease != 0 })
	return has || m.homes.awaitsRead
}

// waitsForWorker delays a lease that has run out in an outage. It does so once only, or trouble that
// comes and goes would hold the job for ever.
func (t *timers) waitsForWorker(e timerEntry, now int64) bool {
	if e.flags&(isLease|hadGrace) != isLease || now >= t.graceEnds {
		return false
	}
	leaseHadGrace.Reach()
	e.flags |= hadGrace
	t.delay(e, t.graceEnds)
	return true
}

// waitsForEarlierRecord delays a timer while an earlier record of its key is being fired. It can be
// neither fired nor discarded until it is known whether that one's job has arrived.
func (t *timers) waitsForEarlierRecord(e timerEntry, now int64) bool {
	if !t.fired.firing[e.id] {
		return false
	}
	timerCameMeanwhile.Reach()
	t.delay(e, now+time.Second.Microseconds())
	return true
}

// firedTimers keeps a key that is written more than once from firing twice. kgo holds a write through
// an outage, so the renewal of a lease can land after the lease has fired, and even after its tombstone.
// So can the second of two changes that operators make to one timer. The zero value is empty.
type firedTimers struct {
	firing  map[keyID]bool // their steps are under way
	fired   map[keyID]firedTimer
	pruneAt int
}

type firedTimer struct {
	at        int64
	tombstone Ref // 0 until it has been read back
}

func (f *firedTimers) has(id keyID) bool {
	_, found := f.fired[id]
	return found
}

// apply takes in a tombstone.
func (f *firedTimers) apply(raw *kgo.Record, e timerEntry) {
	if hasHeader(raw, headerFired) {
		f.remember(e.id, firedTimer{at: raw.Timestamp.UnixMicro(), tombstone: e.ref})
	}
}

func (f *firedTimers) begin(id keyID) {
	if f.firing == nil {
		f.firing = map[keyID]bool{}
	}
	f.firing[id] = true
}

func (f *firedTimers) finish(id keyID, written bool, now int64) {
	delete(f.firing, id)
	if written && !f.has(id) {
		f.remember(id, firedTimer{at: now})
	}
}

func (f *firedTimers) remember(id keyID, timer firedTimer) {
	if f.fired == nil {
		f.fired = map[keyID]firedTimer{}
	}
	f.fired[id] = timer
	if len(f.fired) > f.pruneAt {
		f.prune(timer.at)
	}
}

func (f *firedTimers) prune(now int64) {
	maps.DeleteFunc(f.fired, func(_ keyID, t firedTimer) bool { return t.at < now-firedMemory.Microseconds() })
	f.pruneAt = 2*len(f.fired) + 64
}
