package wait

import (
	linked "container/list"
	"errors"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

var (
	markWasStale  = rare.Mark("a mark lands after its job has ended")
	jobMovedTwice = rare.Mark("two owners move one job of an ordered queue")
)

// gates is the waits of a partition of the gates topic.
type gates struct {
	rules      Rules
	observes   bool
	hasDecided bool

	byID      map[[12]byte]*gate
	mostGates int // since the map was made
	inForce   map[rule.Rule]*rule.Rule
	memory

	overrides map[[12]byte]override // by gate
	throttles map[[12]byte]throttle // by gate
	grants    map[wire.EntryKey]Ref
	raises    raises
	fairness  fairness

	waiting, holding int
	contended        int               // gates that have a waiter
	ordered          int               // waiters and holders of an ordered queue
	cursors          map[int64]Cursor  // by source
	staleCursors     []int64           // the sources whose last record is behind
	storedCursors    map[string]Cursor // those in the log, by key
	hasNewCursor     bool              // since the last decision
	moves            []move            // in the order of the log
	cursorWasLowered bool              // since the last snapshot

	// What decide has yet to look at.
	changed   linked.List // of gates
	due       linked.List // of the gates that have a job to send, in the order of their turns
	alarms    alarms
	cancelled []wire.EntryKey
	resends   []wire.EntryKey
	cleanups  map[recordID]Step

	unmarked   []alarm          // the jobs that were sent, oldest first
	dismissing map[[12]byte]int // by gate: the waiters that have their verdict, and are still in the log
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
	waiting line
	held    list // holders and ends
	taken   int  // their cost
	alarmAt int64
	batch   *batch  // nil unless the gate is one's
	tenant  *tenant // likewise

	prioritiesFrom          Ref // the record since which some waiter has had one
	goesByGrants            bool
	hadPriorities, hasCosts bool // of any job since the gate was last empty

	changed, due *linked.Element // its places in those lists, or nil
}

func (g *gate) keyOf(e *entry) wire.EntryKey { return wire.EntryKey{Gate: g.id, Wait: e.wait} }

func (gs *gates) apply(raw *kgo.Record) (replaced Ref, isNewer bool) {
	var h gateHead
	var rest wire.Fields
	if raw.Value != nil {
		h, rest = decodeGateHead(raw.Value)
	}
	key, hasKey := wire.ParseEntryKey(raw.Key[1:])
	switch prefix := raw.Key[0]; {
	case errors.Is(rest.Err, errNewerFormat), h.rule.Type > rule.Batch && !h.rule.Type.Known():
		return 0, true
	case prefix == cursorPrefix && h.form == formCursor && rest.Err == nil:
		gs.applyCursor(raw.Key, Cursor{Source: h.job.Source, Next: h.job.Offset, Rewinds: h.at})
	case prefix == cursorPrefix && raw.Value == nil:
		delete(gs.storedCursors, string(raw.Key))
	case prefix == memberPrefix && hasKey && rest.Err == nil:
		gs.applyMember(key, &h)
	case prefix == markPrefix && hasKey && raw.Value == nil:
		gs.applyUnmark(key)
	case prefix == markPrefix && hasKey:
		gs.applyMark(key, h.at)
		gs.observeLimit(key, h.rule.Limit)
	case prefix == entryPrefix && hasKey:
		replaced = gs.applyEntry(key, raw, &h, &rest)
	case rest.Err != nil:
	case hasKey:
		gs.applySteering(recordID{prefix, key}, RefOf(raw), &h)
	case string(raw.Key) == startKey:
		gs.applyStart(raw)
	case string(raw.Key) == raiseKey:
		gs.applyRaise(raw)
	}
	return replaced, false
}

// applySteering takes a grant, a throttle or an override. The head of a tombstone is zero.
func (gs *gates) applySteering(id recordID, ref Ref, h *gateHead) {
	delete(gs.cleanups, id)
	switch {
	case id.prefix == grantPrefix && h.form == formGrant:
		gs.applyGrant(id.key, ref)
	case id.prefix == grantPrefix:
		delete(gs.grants, id.key)
	case id.prefix == throttlePrefix && h.form == formThrottle:
		gs.applyThrottle(id.key, h.at, ref)
	case id.prefix == throttlePrefix:
		gs.applyUnthrottle(id.key)
	case id.prefix == overridePrefix:
		gs.applyOverride(id.key.Gate, h.rule.Limit, ref)
	}
}

func (gs *gates) applyEntry(key wire.EntryKey, raw *kgo.Record, h *gateHead, job *wire.Fields) (replaced Ref) {
	delete(gs.cleanups, recordID{entryPrefix, key})
	g := gs.find(key.Gate)
	if g != nil {
		old := gs.remove(g, key.Wait)
		if replaced = old.ref; old.state == marked {
			gs.addCleanup(markPrefix, Step{action: deleteMark, key: key})
		}
		if g.tenant != nil {
			gs.applyTurnEnd(g, &old, raw)
		}
	}
	e := entry{wait: key.Wait, state: waiting, ref: RefOf(raw)}
	if cost := costOf(raw); cost > 1 {
		e.ownDetails().extraCost = cost - 1
	}
	switch {
	case raw.Value == nil:
	case job.Err != nil || !h.rule.Type.Known() || (h.form != formEntry && h.form != formEnd):
		gs.addCleanup(entryPrefix, Step{action: dismiss, key: key, Ref: e.ref}) // as a dead letter
	case h.form == formEnd:
		g = gs.gateFor(key, h)
		gs.addEnd(g, e, h)
	case !gs.noteMoved(key, e.ref, h):
		jobMovedTwice.Reach()
		gs.addCleanup(entryPrefix, Step{action: deleteEntry, key: key, Ref: e.ref})
	default:
		g = gs.gateFor(key, h)
		gs.addWaiter(g, e, h, job.Peek())
	}
	if g != nil {
		gs.noteChange(g)
	}
	return replaced
}

func (gs *gates) addWaiter(g *gate, e entry, h *gateHead, job wire.Summary) {
	e.tag = job.Tag
	if t := g.rule.Type; t == rule.Unique || t == rule.Debounce || t == rule.Batch {
		e.details, job.Priority = &details{job: h.job, at: h.at, members: int32(h.members)}, 0
	}
	if g.rule.Type == rule.Ordered && h.after == notMoved {
		e.ownDetails().job = h.job
	}
	if job.Priority != 0 {
		g.notePriority(e.ref)
	}
	g.batch.noteCallback(h)
	g.hasCosts = g.hasCosts || e.cost() > 1
	g.waiting.add(e, job.Priority)
	gs.count(g, e, +1)
	if g.rule.Type.IsLimit() || g.tenant != nil {
		gs.notePermits(g.keyOf(&e), job.Permits[:job.PermitCount])
	}
}

// gateFor returns a record's gate. Its numbers are those of its last entry.
func (gs *gates) gateFor(key wire.EntryKey, h *gateHead) *gate {
	g := gs.find(key.Gate)
	if g == nil {
		g = gs.newGate(key.Gate, gs.rules.inForce(h))
	} else if h.form == formEntry && h.rule.Type == g.rule.Type {
		g.rule = gs.share(gs.rules.inForce(h))
	}
	if g.batch != nil && g.batch.id == "" {
		g.batch.id = strings.Clone(h.key)
	}
	return g
}

func (gs *gates) newGate(id [12]byte, r rule.Rule) *gate {
	if gs.byID == nil {
		gs.byID, gs.inForce = map[[12]byte]*gate{}, map[rule.Rule]*rule.Rule{}
	}
	g := &gate{id: id, rule: gs.share(r)}
	if r.Type == rule.Batch {
		g.batch = &batch{members: newMembers()}
	}
	if r.Type == rule.Turn {
		g.tenant = &tenant{gate: g, place: -1, slots: slotUse{lasting: 1}}
	}
	gs.byID[id] = g
	gs.mostGates = max(gs.mostGates, len(gs.byID))
	return g
}

// share returns the one copy of a rule that all its gates point to.
func (gs *gates) share(r rule.Rule) *rule.Rule {
	shared := gs.inForce[r]
	if shared == nil {
		shared = new(r)
		shared.Name = strings.Clone(r.Name)
		gs.inForce[*shared] = shared
	}
	return shared
}

func (gs *gates) addEnd(g *gate, e entry, h *gateHead) {
	e.ownDetails().job, e.state = h.job, ended
	e.at = h.at + gs.rules.inForce(h).Period.Microseconds()
	gs.addHeld(g, e)
	g.batch.noteEnd(h)
	switch {
	case gs.observes:
	case g.rule.Type == rule.Rate:
		gs.alarms.set(e.at, g.keyOf(&e))
	default:
		gs.rememberUntil(e.at)
	}
}

// applyMark relies on the log's order, in which an entry comes before its mark.
func (gs *gates) applyMark(key wire.EntryKey, sentAt int64) {
	if gs.waiter(key) != nil {
		g := gs.byID[key.Gate]
		gs.hold(g, key.Wait, sentAt)
		gs.noteChange(g)
	}
	if e := gs.holder(key); e != nil {
		e.state = marked
		return
	}
	markWasStale.Reach()
	gs.addCleanup(markPrefix, Step{action: deleteMark, key: key})
}

// observeLimit takes a mark's limit. A machine that only looks has no rules, and would take jobs for due that a lowered limit holds back.
func (gs *gates) observeLimit(key wire.EntryKey, limit int) {
	if g := gs.byID[key.Gate]; gs.observes && g != nil && limit > 0 && limit != unlimited {
		inForce := *g.rule
		inForce.Limit = limit
		g.rule = gs.share(inForce)
	}
}

// applyUnmark sends a holder's job again. Only an operator deletes a holder's mark.
func (gs *gates) applyUnmark(key wire.EntryKey) {
	delete(gs.cleanups, recordID{markPrefix, key})
	if e := gs.holder(key); e != nil && e.state == marked {
		e.state = sending
		gs.resends = append(gs.resends, key)
	}
}

// addCleanup notes a record that must go, unless the log shows that it has.
func (gs *gates) addCleanup(prefix byte, s Step) {
	if gs.cleanups == nil {
		gs.cleanups = map[recordID]Step{}
	}
	gs.cleanups[recordID{prefix, s.key}] = s
}

// discard is addCleanup for a grant or a throttle.
func (gs *gates) discard(id recordID, ref Ref) {
	gs.addCleanup(id.prefix, Step{action: deleteSteering, prefix: id.prefix, key: id.key, Ref: ref})
}

func (gs *gates) holder(key wire.EntryKey) *entry {
	if g := gs.byID[key.Gate]; g != nil {
		if e := g.held.find(key.Wait); e != nil && e.state != ended {
			return e
		}
	}
	return nil
}

func (gs *gates) waiter(key wire.EntryKey) *entry {
	if g := gs.byID[key.Gate]; g != nil {
		e, _ := g.waiting.locate(key.Wait)
		return e
	}
	return nil
}

// hold makes a waiter a holder.
func (gs *gates) hold(g *gate, wait [12]byte, now int64) entry {
	e, rank := g.waiting.remove(wait)
	gs.count(g, e, -1)
	if d := e.ownDetails(); rank <= wire.MaxPriority {
		d.priority = rank
	}
	e.holderCancelled = e.state == cancelled
	e.state, e.at = sending, now
	gs.addHeld(g, e)
	return e
}

// addHeld takes a holder or an end.
func (gs *gates) addHeld(g *gate, e entry) {
	g.held.add(e)
	g.taken += g.takenBy(&e)
	gs.count(g, e, +1)
}

// remove returns an entry in the state removed if the gate does not have it.
func (gs *gates) remove(g *gate, wait [12]byte) entry {
	e, isHeld := g.held.remove(wait)
	if isHeld {
		g.taken -= g.takenBy(&e)
	} else {
		e, _ = g.waiting.remove(wait)
	}
	gs.count(g, e, -1)
	gs.discardGrant(wire.EntryKey{Gate: g.id, Wait: wait})
	return e
}

func (gs *gates) count(g *gate, e entry, change int) {
	switch {
	case e.state == removed, e.state == ended:
		return
	case e.state.waits():
		gs.waiting += change
		if g.waiting.len() == max(change, 0) { // the first has come, or the last has gone
			gs.contended += change
		}
	default:
		gs.holding += change
	}
	if g.rule.Type == rule.Ordered {
		gs.ordered += change
	}
}

// noteChange has decide look at a gate, unless there is nothing left in it to decide about.
func (gs *gates) noteChange(g *gate) {
	if !gs.dropIfIdle(g) && g.changed == nil && !gs.observes {
		g.changed = gs.changed.PushBack(g)
	}
}

// noteChangeOf is noteChange for a gate that may have no entry.
func (gs *gates) noteChangeOf(id [12]byte) {
	if g := gs.byID[id]; g != nil {
		gs.noteChange(g)
	}
}

// dropIfIdle forgets a gate that is empty, or keeps only the end that is all it has.
func (gs *gates) dropIfIdle(g *gate) (dropped bool) {
	if g.waiting.len() > 0 || g.batch.hasMembers() || (g.held.len() > 0 && !gs.keepOnlyEnd(g)) {
		return false
	}
	leave(&gs.changed, &g.changed)
	leave(&gs.due, &g.due)
	gs.fairness.next.leave(g.tenant)
	delete(gs.byID, g.id)
	if gs.mostGates > shrinkFrom && len(gs.byID) < gs.mostGates/4 {
		gs.byID, gs.mostGates = maps.Collect(maps.All(gs.byID)), len(gs.byID)
	}
	return true
}

func leave(l *linked.List, place **linked.Element) {
	if *place != nil {
		l.Remove(*place)
		*place = nil
	}
}
