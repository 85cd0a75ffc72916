package wait

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// Never is the time of what is not to happen, in Unix microseconds like every time that a machine keeps.
	Never = math.MaxInt64

	// roundSteps is about how many steps of each sort one call of Decide returns.
	roundSteps = 1024

	// shrinkFrom is the size from which a container is made anew once it is mostly empty.
	shrinkFrom = 4096
)

// Topic is one of the two topics that hold waits.
type Topic uint8

// The topics.
const (
	Timers Topic = iota
	Gates
)

// Config is what a [Machine] is made with.
type Config struct {
	Topic     Topic
	Partition int32
	Spread    int // the partitions that have gates
	Rules     Rules
	Orders    Orders // may be nil
	// Stepped is the kinds that have steps.
	Stepped map[string]bool
	// InCode is the names of the worker's own schedules.
	InCode map[string]bool
	// Observes means that the machine is only looked at, and never asked to decide.
	Observes bool
}

// Machine is the waits of one partition. It takes in the partition's records with Apply, and gives
// out what is to be done as steps. It is not safe for concurrent use.
type Machine struct {
	cfg    Config
	timers timers
	stored storedSchedules
	gates  gates
	homes  homes

	end           int64 // the offset after the last record
	sinceSnapshot int   // records
	inheritedTo   int64 // end, at the first decision
	hasDecided    bool
	hasNewer      bool
	secondNext    bool // whose turn it is; see takeTurn

	unfinished int // steps that are neither done nor postponed
	postponed  []postponedStep
}

type postponedStep struct {
	Step
	until int64
}

// New returns an empty machine.
func New(cfg Config) *Machine {
	return &Machine{
		cfg: cfg, timers: timers{observes: cfg.Observes}, homes: homes{observes: cfg.Observes},
		stored: storedSchedules{inCode: cfg.InCode, observes: cfg.Observes},
		gates:  gates{rules: cfg.Rules, observes: cfg.Observes, memory: memory{earliestEnd: Never}, raises: raises{spread: cfg.Spread}},
	}
}

// Apply takes in the partition's next record, and keeps none of its bytes. It returns the
// record that this one has replaced, or 0.
func (m *Machine) Apply(raw *kgo.Record) (replaced Ref) {
	m.end = raw.Offset + 1
	m.sinceSnapshot++
	var isNewer bool
	name, isDefinition, isStored := storedNameOf(raw)
	switch key, isAtHome := homeKeyOf(raw); {
	case len(raw.Key) == 0: // no tombstone could remove it, and a compacted topic refuses it
		return 0
	case string(raw.Key) == snapshotKey:
		m.sinceSnapshot = 0
		return 0
	case m.cfg.Topic == Timers && isStored:
		replaced, isNewer = m.stored.apply(raw, name, isDefinition)
		if isDefinition {
			m.findNamesake(name)
		}
	case m.cfg.Topic == Timers:
		replaced, isNewer = m.timers.apply(raw)
		if name, isTick, _ := scheduleOf(raw); isTick {
			m.findNamesake(name)
		}
	case isAtHome:
		replaced, isNewer = m.homes.apply(raw, key)
	default:
		replaced, isNewer = m.gates.apply(raw)
	}
	m.hasNewer = m.hasNewer || isNewer
	m.Reconsider(raw)
	return replaced
}

func (m *Machine) findNamesake(name string) {
	if last := m.timers.ticks[name].Last; !last.IsZero() {
		m.stored.noteNamesake(name, last)
	}
}

// HasNewer reports whether some record is in the format of a later release, for which it is left.
func (m *Machine) HasNewer() bool { return m.hasNewer }

// ComesSoon reports whether a record is that of a wait which is about to be due, so that it pays
// to keep it in memory. There is room for about so many.
func (m *Machine) ComesSoon(raw *kgo.Record, now time.Time, room int) bool {
	if m.cfg.Topic == Timers {
		return m.timers.comesSoon(raw, now.UnixMicro()) || m.stored.comesSoon(raw, now.UnixMicro())
	}
	if key, isAtHome := homeKeyOf(raw); isAtHome {
		return m.homes.comesSoon(raw, key.Gate, now.UnixMicro(), room)
	}
	return m.gates.comesSoon(raw, room)
}

// Room is how many more jobs the retry topic may be given.
type Room interface {
	// Take reports whether there is room for one more, and uses that up.
	Take() bool
}

// Next returns when Decide has something to do, in Unix microseconds. Without room, it leaves out the jobs that need some.
func (m *Machine) Next(hasRoom bool) int64 {
	next := min(m.timers.next(hasRoom), m.stored.next(hasRoom), m.gates.next(hasRoom), m.homes.next(hasRoom))
	if len(m.postponed) > 0 {
		next = min(next, m.postponed[0].until)
	}
	return next
}

// Decide returns what is to be done now. Each step must come back through Done or Postpone.
//
// The machine must have all of the log but the last moment's records, or it would repeat what an earlier
// owner has done. For timers it must have every record that was confirmed before now, since any may extend a lease.
func (m *Machine) Decide(now time.Time, room Room) []Step {
	r := &round{now: now.UnixMicro(), end: m.end, partition: m.cfg.Partition, room: room}
	for len(m.postponed) > 0 && m.postponed[0].until <= r.now {
		r.add(m.postponed[0].Step)
		m.postponed = m.postponed[1:]
	}
	m.timers.decide(r)
	m.gates.reviewAll(r)
	m.homes.review(r)
	r.repeat(func() bool { return m.takeTurn(r) })
	r.repeat(func() bool { return m.stored.storeChanged(r) })
	m.gates.cleanUp(r)
	m.homes.collectGarbage(r)
	m.noteInherited(r.steps)
	m.unfinished += len(r.steps)
	return r.steps
}

// noteInherited finds the jobs that an earlier owner may have sent too. If that one is frozen or cut off, its
// copy can land long after the job has ended. So the home of a job with steps must be told to remember the end.
func (m *Machine) noteInherited(steps []Step) {
	if !m.hasDecided {
		m.inheritedTo, m.hasDecided = m.end, true
	}
	for i := range steps {
		if s := &steps[i]; s.Ref.Offset() < m.inheritedTo {
			s.stepped = m.cfg.Stepped
		}
	}
}

// takeTurn lets the topic's two sorts of waits send a job by turns. It reports false if neither can.
func (m *Machine) takeTurn(r *round) bool {
	first, second := m.gates.takeTurn, m.homes.takeTurn
	if m.cfg.Topic == Timers {
		first, second = m.timers.takeTurn, m.stored.takeTurn
	}
	if m.secondNext {
		first, second = second, first
	}
	if first(r) {
		m.secondNext = !m.secondNext
		return true
	}
	return second(r)
}

// NoteRead takes the news that the machine has every record that was confirmed before a time. The lease of a job with steps runs out only by that.
func (m *Machine) NoteRead(confirmed time.Time) {
	m.homes.readTo, m.homes.awaitsRead = max(m.homes.readTo, confirmed.UnixMicro()), false
}

// Stands reports whether a step is still to be carried out. The log may have overtaken it since it was decided.
func (m *Machine) Stands(s *Step) bool {
	switch s.action {
	case fire, discard:
		return m.timers.has(s.key.Wait, s.Ref)
	case send:
		holder := m.gates.holder(s.key)
		return holder != nil && holder.state == sending
	case sendFromHome:
		return m.homes.departingJob(s) != nil
	case fireTick, storeProgress:
		return s.schedule.stands(s.Ref)
	}
	return true
}

// Done ends a step. written is false if it no longer stood, or its record was gone.
func (m *Machine) Done(s *Step, written bool, now time.Time) {
	switch s.action {
	case writeMark, markAtHome:
		return
	case sendFromHome, resendFromHome, dismissFromHome, deleteArrival:
		m.homes.done(s, written, now.UnixMicro())
	case fire, discard:
		m.timers.done(s, written, now.UnixMicro())
	case fireTick, storeProgress:
		m.stored.done(s, written)
	case send:
		if written {
			m.gates.noteSent(s.key, now.UnixMicro())
		}
	case writeRaise:
		m.gates.raises.underWay--
	case dismiss:
		if s.verdict != "" { // one that cannot be read was in no gate
			m.gates.noteDismissed(s.key.Gate)
		}
	}
	m.unfinished--
}

// Postpone takes back a step whose job could not be written, and has Decide return it again.
func (m *Machine) Postpone(s *Step, until time.Time) {
	m.unfinished--
	again := *s
	again.paced = false // it has had its turn
	m.postponed = append(m.postponed, postponedStep{Step: again, until: until.UnixMicro()})
}

// round collects the steps of one call of Decide.
type round struct {
	now       int64
	end       int64 // the machine's
	partition int32
	room      Room
	steps     []Step

	admitted map[homeID]bool // the homes with several jobs whose arrivals have been looked at
}

func (r *round) add(s Step) {
	s.partition = r.partition
	r.steps = append(r.steps, s)
}

// repeat calls next until that reports false, or has added roundSteps. So no sort of work holds up the others.
func (r *round) repeat(next func() bool) {
	for most := len(r.steps) + roundSteps; len(r.steps) < most; {
		if !next() {
			return
		}
	}
}
