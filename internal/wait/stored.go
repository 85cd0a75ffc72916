package wait

import (
	"container/heap"
	"hash/fnv"
	"iter"
	"time"
	_ "time/tzdata" // a worker's image may have no zones, and gets their names from other processes

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/calendar"
	"github.com/shareq-go/shareq/internal/rare"
)

var scheduleWasPutAgain = rare.Mark("a schedule is put again with the same times")

// storedSchedules is the schedules that were put at run time: waits that set themselves again. The zero value is empty.
type storedSchedules struct {
	inCode   map[string]bool // the names that the worker's own schedules have, which go first
	observes bool
	// isLoaded means that records now come as they are written, so compaction has removed none between them.
	isLoaded bool
	// deleted is the names whose tombstones an owner has read until then. It may have forgotten their schedules since.
	deleted map[keyID]bool

	byName  map[keyID]*storedSchedule // by the key of the definition
	times   map[calendar.Times]*sharedTimes
	due     scheduleHeap
	changed []*storedSchedule // their progress may have to be written or deleted
}

type storedSchedule struct {
	definition, progressRef Ref          // 0 while the log has none
	times                   *sharedTimes // nil unless it has a definition that can be read
	from, last              int64        // as in a progress
	stored                  progress     // the last that was read or written
	dueAt                   int64

	id    keyID
	place int32 // in the heap, or -1

	isFromPut          bool // from is only the time of a put, which a progress that is read later knows better
	isBusy, isShadowed bool // a step is under way; a schedule in code has its name
	hasNamesake        bool // the log has the records of one that the code no longer has
}

// sharedTimes is parsed once for all the schedules that have it.
type sharedTimes struct {
	calendar.Times
	next  calendar.Next // nil if this release cannot read them
	hash  uint64
	users int
}

func (ss *storedSchedules) share(times calendar.Times) *sharedTimes {
	shared := ss.times[times]
	if shared == nil {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(times.Expr + "\n" + times.Zone)) // never fails
		shared = &sharedTimes{Times: times, next: times.Schedule().Next, hash: hash.Sum64()}
		ss.times[times] = shared
	}
	shared.users++
	return shared
}

func (ss *storedSchedules) release(times *sharedTimes) {
	if times == nil {
		return
	}
	if times.users--; times.users == 0 {
		delete(ss.times, times.Times)
	}
}

func (ss *storedSchedules) apply(raw *kgo.Record, name string, isDefinition bool) (replaced Ref, isNewer bool) {
	if ss.byName == nil {
		ss.byName, ss.times, ss.deleted = map[keyID]*storedSchedule{}, map[calendar.Times]*sharedTimes{}, map[keyID]bool{}
	}
	id := idOf([]byte(definitionPrefix + name))
	s := ss.byName[id]
	if s == nil {
		s = &storedSchedule{id: id, place: -1, isShadowed: ss.inCode[name]}
		ss.byName[id] = s
	}
	if isDefinition {
		replaced, isNewer = s.definition, ss.applyDefinition(s, raw)
	} else {
		isNewer = s.applyProgress(raw)
	}
	ss.noteChange(s)
	return replaced, isNewer
}

// noteNamesake takes the last tick of a schedule in code. A stored one with its name goes on after that, and
// deletes its records, for which readers would go on showing a clash.
func (ss *storedSchedules) noteNamesake(name string, last time.Time) {
	if s := ss.byName[idOf([]byte(definitionPrefix+name))]; s != nil && !s.isShadowed && !ss.observes {
		s.last, s.hasNamesake = max(s.last, last.UnixMicro()), true
		ss.noteChange(s)
	}
}

// applyDefinition moves the next tick only for other times. Once compaction has removed the earlier definition, the progress tells.
func (ss *storedSchedules) applyDefinition(s *storedSchedule, raw *kgo.Record) (isNewer bool) {
	earlier := s.times
	defer ss.release(earlier)
	if raw.Value == nil {
		s.definition, s.times, s.stored, s.last = 0, nil, progress{}, 0
		if !ss.isLoaded && !ss.observes {
			ss.deleted[s.id] = true
		}
		return false
	}
	s.definition, s.times = RefOf(raw), nil
	d, err := DefinitionOf(raw)
	if err != nil {
		return true
	}
	if earlier == nil && (ss.isLoaded || ss.deleted[s.id]) { // any progress is of a tick that was under way when the name was deleted
		s.stored, s.last = progress{}, 0
	}
	switch s.times = ss.share(d.Times); {
	case s.times == earlier:
		scheduleWasPutAgain.Reach()
	case earlier == nil && s.stored.times == s.times.hash:
		s.from, s.isFromPut = s.stored.from, false
	default:
		s.from, s.isFromPut = d.At.UnixMicro(), earlier == nil
	}
	return s.times.next == nil
}

func (s *storedSchedule) applyProgress(raw *kgo.Record) (isNewer bool) {
	if raw.Value == nil {
		s.progressRef, s.stored = 0, progress{}
		return false
	}
	s.progressRef = RefOf(raw)
	s.stored, isNewer = decodeProgress(raw.Value)
	s.last = max(s.last, s.stored.last)
	if s.times == nil || s.stored.times != s.times.hash {
		return isNewer
	}
	// The owner who had this very definition knew what compaction has removed before it. Any other's progress has
	// landed late, perhaps after the schedule was deleted and put again, and is written over.
	isOfDefinition := s.stored.basis == s.definition.Offset()
	if (isOfDefinition && s.isFromPut) || s.stored.from > s.from {
		s.from, s.isFromPut = s.stored.from, false
	}
	if !isOfDefinition {
		s.stored = progress{}
	}
	return false
}

// ticksAfter is never before the last tick, which may have fired while a put of other times was on its way.
func (s *storedSchedule) ticksAfter() time.Time { return time.UnixMicro(max(s.from, s.last)) }

func (s *storedSchedule) canTick() bool {
	return s.times != nil && s.times.next != nil && !s.isShadowed
}

// isUnstored reports whether the log would tell the next owner something else than this one knows.
func (s *storedSchedule) isUnstored() bool {
	if s.definition == 0 {
		return s.progressRef != 0
	}
	return s.canTick() && (s.stored.times != s.times.hash || s.stored.from < s.from || s.hasNamesake)
}

// noteChange gives a schedule its place among the others, or forgets it.
func (ss *storedSchedules) noteChange(s *storedSchedule) {
	if s.place >= 0 {
		heap.Remove(&ss.due, int(s.place))
	}
	if s.isBusy {
		return
	}
	if s.definition == 0 && s.progressRef == 0 {
		delete(ss.byName, s.id)
	}
	if s.isUnstored() && !ss.observes {
		ss.changed = append(ss.changed, s)
	}
	if s.dueAt = Never; !s.canTick() {
		return
	}
	if tick := s.times.next(s.ticksAfter()); !tick.IsZero() {
		s.dueAt = tick.UnixMicro()
		heap.Push(&ss.due, s)
	}
}

func (ss *storedSchedules) next(hasRoom bool) int64 {
	switch {
	case len(ss.changed) > 0:
		return 0
	case hasRoom:
		return ss.firstDue()
	}
	return Never
}

func (ss *storedSchedules) firstDue() int64 {
	if len(ss.due) == 0 {
		return Never
	}
	return ss.due[0].dueAt
}

// storeChanged reports false if no schedule has changed.
func (ss *storedSchedules) storeChanged(r *round) bool {
	ss.isLoaded, ss.deleted = true, nil
	if len(ss.changed) == 0 {
		ss.changed = nil
		return false
	}
	s := ss.changed[0]
	if ss.changed = ss.changed[1:]; !s.isBusy && s.isUnstored() {
		r.add(ss.begin(s, storeProgress))
	}
	return true
}

// takeTurn fires the latest tick of the schedule that has waited longest. It reports false if none is due, or there is no room.
func (ss *storedSchedules) takeTurn(r *round) bool {
	if ss.firstDue() > r.now || !r.room.Take() {
		return false
	}
	s := ss.due[0]
	step := ss.begin(s, fireTick)
	step.paced, step.at = true, s.times.next.Latest(s.ticksAfter(), time.UnixMicro(r.now)).UnixMicro()
	step.schedule.from, step.schedule.last = step.at, step.at
	r.add(step)
	return true
}

func (ss *storedSchedules) comesSoon(raw *kgo.Record, now int64) bool {
	s := ss.byName[idOf(raw.Key)]
	return s != nil && s.definition == RefOf(raw) && (s.isUnstored() || s.dueAt <= now+soon.Microseconds())
}

// countDue looks at few schedules that are not due.
func (ss *storedSchedules) countDue(from int, now int64) int {
	if from >= len(ss.due) || ss.due[from].dueAt > now {
		return 0
	}
	return 1 + ss.countDue(2*from+1, now) + ss.countDue(2*from+2, now)
}

func (ss *storedSchedules) appendRefs(refs []Ref) []Ref {
	for _, s := range ss.byName {
		for _, ref := range [...]Ref{s.definition, s.progressRef} {
			if ref != 0 {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

// StoredSchedule is what memory has of one. [DefinitionOf] reads the rest.
type StoredSchedule struct {
	Ref        Ref
	Last, Next time.Time // zero if there is none
}

func (s *storedSchedule) summary() StoredSchedule {
	summary := StoredSchedule{Ref: s.definition}
	if s.last != 0 {
		summary.Last = time.UnixMicro(s.last)
	}
	if s.dueAt != Never {
		summary.Next = time.UnixMicro(s.dueAt)
	}
	return summary
}

// StoredSchedules yields them in no order. If name is not empty, it yields only the one that has it.
func (m *Machine) StoredSchedules(name string) iter.Seq[StoredSchedule] {
	return func(yield func(StoredSchedule) bool) {
		all := m.stored.byName
		if id := idOf([]byte(definitionPrefix + name)); name != "" {
			all = map[keyID]*storedSchedule{id: all[id]}
		}
		for _, s := range all {
			if s != nil && s.definition != 0 && !yield(s.summary()) {
				return
			}
		}
	}
}

// Shadows returns the name in a record that puts a schedule, if one of the worker's own has it too. The stored one then does not tick.
func (m *Machine) Shadows(raw *kgo.Record) (name string, ok bool) {
	name, isDefinition, _ := storedNameOf(raw)
	return name, isDefinition && raw.Value != nil && m.stored.inCode[name]
}

// scheduleHeap has the earliest first, and those of one instant in the log's order, in which they are cheap to read.
type scheduleHeap []*storedSchedule

func (h scheduleHeap) Len() int { return len(h) }

func (h scheduleHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	return a.dueAt < b.dueAt || (a.dueAt == b.dueAt && a.definition < b.definition)
}

func (h scheduleHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = int32(i), int32(j)
}

func (h *scheduleHeap) Push(x any) {
	s := x.(*storedSchedule)
	s.place, *h = int32(len(*h)), append(*h, s)
}

func (h *scheduleHeap) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	s.place, (*h)[last], *h = -1, nil, (*h)[:last]
	return s
}
