package gate

import (
	linked "container/list"
	"errors"
	"maps"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// shrinkFrom is the size from which a container is made anew once it is mostly empty.
const shrinkFrom = 4096

// machine is the gates of one partition. It takes in records with apply, and gives out what
// is to be done as steps. The zero value is empty, and can only be looked at.
type machine struct {
	rules   Rules
	decides bool

	gates     map[[12]byte]*gate
	mostGates int // since the map was made
	inForce   map[rule.Rule]*rule.Rule
	counts    Counts
	contended int             // gates that have a waiter
	ordered   int             // waiters and holders of an ordered queue
	cursors   map[int64]int64 // by source: all of an ordered queue's records before it have had an entry
	end       int64           // the offset after the last record
	newer     bool            // some record was left for a later release

	// What decide has yet to look at.
	changed   linked.List // of gates
	alarms    alarms      // by the clock
	windows   alarms      // by the groups' progress
	passed    int64       // every job that was enqueued before then has come to its gate
	cancelled []wire.EntryKey
	resends   []wire.EntryKey
	cleanups  map[recordID]step

	decided []step // so far, during decide

	unmarked []alarm // the jobs that were sent, oldest first
}

// recordID is a record's key.
type recordID struct {
	prefix byte
	key    wire.EntryKey
}

// gate is a rule and a key, for as long as it has an entry.
type gate struct {
	id      [12]byte
	rule    *rule.Rule
	waiting list
	held    list // holders and ends
	alarmAt int64
	batch   *batch          // nil unless the gate is one's
	change  *linked.Element // its place among the changed, or nil
}

func (g *gate) keyOf(e *entry) wire.EntryKey { return wire.EntryKey{Gate: g.id, Wait: e.wait} }

// Counts is the jobs at some gates.
type Counts struct{ Waiting, Holding int }

func (c *Counts) add(other Counts) {
	c.Waiting += other.Waiting
	c.Holding += other.Holding
}

// apply takes in the partition's next record. It returns the key of one about an entry.
func (m *machine) apply(raw *kgo.Record) (_ wire.EntryKey, isEntry bool) {
	m.end = raw.Offset + 1
	if len(raw.Key) == 0 {
		return wire.EntryKey{}, false
	}
	var h head
	var rest wire.Fields
	if raw.Value != nil {
		h, rest = decodeHead(raw.Value)
	}
	key, hasKey := wire.ParseEntryKey(raw.Key[1:])
	switch prefix := raw.Key[0]; {
	case errors.Is(rest.Err, errNewerFormat), h.rule.Type > rule.Batch:
		m.newer = true
	case prefix == cursorPrefix && h.form == formCursor && rest.Err == nil:
		m.setCursor(h.birth.source, h.birth.offset)
	case prefix == memberPrefix && hasKey && rest.Err == nil:
		m.applyMember(key, &h)
	case prefix == markPrefix && hasKey && raw.Value == nil:
		m.applyUnmark(key)
	case prefix == markPrefix && hasKey:
		m.applyMark(key, h.at)
	case prefix == entryPrefix && hasKey:
		m.applyEntry(key, raw, &h, rest.Err != nil)
		return key, true
	}
	return wire.EntryKey{}, false
}

func (m *machine) applyEntry(key wire.EntryKey, raw *kgo.Record, h *head, malformed bool) {
	delete(m.cleanups, recordID{entryPrefix, key})
	g := m.gates[key.Gate]
	if g != nil {
		if old := m.remove(g, key.Wait); old.state == marked {
			m.addStaleMark(key)
		}
	}
	e := entry{wait: key.Wait, state: waiting, offset: raw.Offset}
	e.blocks = uint16(min((len(raw.Value)+blockBytes-1)/blockBytes, math.MaxUint16))
	switch {
	case raw.Value == nil:
	case malformed || !h.rule.Type.Known() || (h.form != formEntry && h.form != formEnd):
		m.addCleanup(entryPrefix, step{action: dismiss, key: key, offset: e.offset, blocks: e.blocks}) // as a dead letter
	case h.form == formEnd:
		g = m.gateFor(key, h)
		m.addEnd(g, e, h)
		g.batch.noteEnd(h)
	case !m.noteMoved(h):
		m.addCleanup(entryPrefix, step{action: deleteEntry, key: key})
	default:
		g = m.gateFor(key, h)
		if t := g.rule.Type; t == rule.Unique || t == rule.Debounce || t == rule.Batch {
			e.details = &details{birth: h.birth, at: h.at, members: int64(h.members)}
		}
		g.batch.noteCallback(h)
		m.add(g, e)
	}
	if g != nil {
		m.noteChange(g)
	}
}

// gateFor returns a record's gate. Its numbers are those of its last entry.
func (m *machine) gateFor(key wire.EntryKey, h *head) *gate {
	if m.gates == nil {
		m.gates, m.inForce = map[[12]byte]*gate{}, map[rule.Rule]*rule.Rule{}
	}
	g := m.gates[key.Gate]
	if g == nil {
		g = &gate{id: key.Gate}
		if h.rule.Type == rule.Batch {
			g.batch = newBatch(h.key)
		}
		m.gates[key.Gate] = g
		m.mostGates = max(m.mostGates, len(m.gates))
	} else if h.form != formEntry || h.rule.Type != g.rule.Type {
		return g
	}
	r := m.rules.inForce(h)
	if g.rule = m.inForce[r]; g.rule == nil {
		shared := r
		shared.Name = strings.Clone(r.Name)
		g.rule, m.inForce[shared] = &shared, &shared
	}
	return g
}

func (m *machine) addEnd(g *gate, e entry, h *head) {
	e.state, e.details = ended, &details{birth: h.birth, at: h.at + m.rules.inForce(h).Period.Microseconds()}
	m.add(g, e)
	switch {
	case !m.decides:
	case g.rule.Type == rule.Rate:
		m.alarms.set(e.at, g.keyOf(&e))
	default:
		m.windows.set(e.at, g.keyOf(&e))
	}
}

// noteMoved reports false for a job of an ordered queue that has had an entry before.
// The cursor passes no record whose write has failed, even if a later one's has not.
func (m *machine) noteMoved(h *head) (isNew bool) {
	if h.after == notMoved {
		return true
	}
	cursor := m.cursors[h.birth.source]
	if h.birth.offset < cursor {
		return false
	}
	if h.after <= cursor {
		m.setCursor(h.birth.source, h.birth.offset+1)
	}
	return true
}

func (m *machine) setCursor(source, next int64) {
	if m.cursors == nil {
		m.cursors = map[int64]int64{}
	}
	m.cursors[source] = next
}

// applyMark relies on the log's order, in which an entry comes before its mark.
func (m *machine) applyMark(key wire.EntryKey, sentAt int64) {
	g := m.gates[key.Gate]
	if g != nil && g.waiting.find(key.Wait) != nil {
		m.hold(g, key.Wait, sentAt)
		m.noteChange(g)
	}
	if e := m.holder(key); e != nil {
		e.state = marked
	} else {
		m.addStaleMark(key)
	}
}

// applyUnmark sends a holder's job again. Only an operator deletes a holder's mark.
func (m *machine) applyUnmark(key wire.EntryKey) {
	delete(m.cleanups, recordID{markPrefix, key})
	if e := m.holder(key); e != nil && e.state == marked {
		e.state = sending
		m.resends = append(m.resends, key)
	}
}

func (m *machine) addStaleMark(key wire.EntryKey) {
	m.addCleanup(markPrefix, step{action: deleteMark, key: key})
}

// addCleanup notes a record that must go, unless the log shows that it has.
func (m *machine) addCleanup(prefix byte, s step) {
	if m.cleanups == nil {
		m.cleanups = map[recordID]step{}
	}
	m.cleanups[recordID{prefix, s.key}] = s
}

// held returns a holder or an end, or nil.
func (m *machine) held(key wire.EntryKey) *entry {
	if g := m.gates[key.Gate]; g != nil {
		return g.held.find(key.Wait)
	}
	return nil
}

func (m *machine) holder(key wire.EntryKey) *entry {
	if e := m.held(key); e != nil && e.state != ended {
		return e
	}
	return nil
}

func (m *machine) waiter(key wire.EntryKey) *entry {
	if g := m.gates[key.Gate]; g != nil {
		return g.waiting.find(key.Wait)
	}
	return nil
}

// hold makes a waiter a holder.
func (m *machine) hold(g *gate, wait [12]byte, now int64) entry {
	e := m.remove(g, wait)
	if e.details == nil {
		e.details = new(details)
	}
	e.state, e.at = sending, now
	m.add(g, e)
	return e
}

func (m *machine) add(g *gate, e entry) {
	if e.state == waiting {
		g.waiting.add(e)
	} else {
		g.held.add(e)
	}
	m.count(g, e, +1)
}

// remove returns an entry in the state removed if the gate does not have it.
func (m *machine) remove(g *gate, wait [12]byte) entry {
	e, found := g.held.remove(wait)
	if !found {
		e, _ = g.waiting.remove(wait)
	}
	m.count(g, e, -1)
	return e
}

func (m *machine) count(g *gate, e entry, change int) {
	switch e.state {
	case removed, ended:
		return
	case waiting:
		m.counts.Waiting += change
		if g.waiting.len() == max(change, 0) { // the first has come, or the last has gone
			m.contended += change
		}
	default:
		m.counts.Holding += change
	}
	if g.rule.Type == rule.Ordered {
		m.ordered += change
	}
}

// noteChange has decide look at a gate, or forgets one that is empty.
func (m *machine) noteChange(g *gate) {
	if !m.dropIfEmpty(g) && g.change == nil && m.decides {
		g.change = m.changed.PushBack(g)
	}
}

func (m *machine) dropIfEmpty(g *gate) (dropped bool) {
	if g.waiting.len()+g.held.len() > 0 || g.batch.hasMembers() {
		return false
	}
	if g.change != nil {
		m.changed.Remove(g.change)
	}
	delete(m.gates, g.id)
	if m.mostGates > shrinkFrom && len(m.gates) < m.mostGates/4 {
		m.gates, m.mostGates = maps.Collect(maps.All(m.gates)), len(m.gates)
	}
	return true
}
