package gate

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// BatchMemory is how long a gate remembers a batch that is done, or whose callback has not come.
const BatchMemory = 7 * 24 * time.Hour

// BatchRule returns the rule at whose gates callbacks wait.
func BatchRule() rule.Rule {
	return rule.Rule{ID: rule.ID{Type: rule.Batch}, Limit: 1, Period: BatchMemory}
}

// MemberEnd says how a member of a batch has ended.
type MemberEnd struct {
	Batch   string
	Index   int
	Outcome Outcome
	At      time.Time
}

func memberKey(gate [12]byte, index int, outcome Outcome) wire.EntryKey {
	key := wire.EntryKey{Gate: gate, Wait: [12]byte{4: byte(outcome)}}
	binary.BigEndian.PutUint32(key.Wait[:], uint32(index))
	return key
}

func (e MemberEnd) write(partitions int, done func(error)) partlog.Write {
	gate, h := gateID(BatchRule().ID, e.Batch), head{form: formMember, rule: BatchRule(), at: e.At.UnixMicro(), key: e.Batch}
	record := &kgo.Record{Key: recordKey(memberPrefix, memberKey(gate, e.Index, e.Outcome)), Value: h.append(make([]byte, 0, 64+len(e.Batch)))}
	return partlog.WriteOf(partitionOf(gate, partitions), record, done)
}

// batch is what a gate knows of one. Its methods do nothing on nil.
type batch struct {
	id      string
	members members
	lastAt  int64       // of its last record
	done    *wire.Batch // the counts that its callback was sent with
}

func newBatch(id string) *batch { return &batch{id: strings.Clone(id), members: newMembers()} }

func (b *batch) hasMembers() bool { return b != nil && len(b.members.pages) > 0 }

func (b *batch) counts() wire.Batch {
	c := &b.members.counts
	return wire.Batch{ID: b.id, Succeeded: c[Succeeded], Dead: c[Dead], Cancelled: c[Cancelled], Skipped: c[Skipped]}
}

func (b *batch) noteCallback(h *head) {
	if b != nil {
		b.lastAt = max(b.lastAt, h.at)
		b.members.setSize(h.members)
	}
}

func (b *batch) noteEnd(h *head) {
	if b != nil {
		b.done, b.lastAt = new(h.counts), h.at
		b.done.ID = b.id
	}
}

func (m *machine) applyMember(key wire.EntryKey, h *head) {
	index, outcome := int(binary.BigEndian.Uint32(key.Wait[:])), Outcome(key.Wait[4])
	g, present := m.gates[key.Gate], h.form == formMember && h.rule.Type == rule.Batch
	if index >= wire.MaxBatchMembers || outcome > Skipped || (g == nil && !present) {
		return
	}
	if g = m.gateFor(key, h); g.batch == nil {
		return
	}
	g.batch.members.set(index, outcome, present)
	if !g.isDone() {
		g.batch.lastAt = max(g.batch.lastAt, h.at)
	}
	m.noteChange(g)
}

// isDone reports whether the log says that a batch's callback has been sent.
func (g *gate) isDone() bool {
	for e := range g.held.all() {
		if e.state == ended {
			return true
		}
	}
	return false
}

// decideBatch deletes the members' records only once the log has the batch's end, so a crash
// before that repeats the callback and cannot lose it.
func (m *machine) decideBatch(g *gate, now int64) (more bool) {
	b := g.batch
	if m.dismissOtherCallbacks(g) {
		return true
	}
	switch forgetAt := b.lastAt + BatchMemory.Microseconds(); {
	case g.isDone(), g.waiting.len()+g.held.len() == 0 && forgetAt <= m.passed:
		return m.deleteMembers(g)
	case g.held.len() > 0: // the callback is on its way
	case g.waiting.len() == 0:
		if g.alarmAt <= m.passed {
			g.alarmAt = forgetAt
			m.windows.set(forgetAt, wire.EntryKey{Gate: g.id})
		}
	case b.counts().Ended() == b.members.size:
		callback := m.hold(g, g.waiting.front().wait, now)
		s := g.step(complete, &callback)
		s.done = &doneBatch{b.counts(), callback.birth, now}
		m.queue(s)
	}
	return false
}

// dismissOtherCallbacks leaves the newest, since a sender may have changed its mind between two
// tries; and not even that once one has been sent.
func (m *machine) dismissOtherCallbacks(g *gate) (more bool) {
	waiters := g.firstWaiters()
	more = len(waiters) < g.waiting.len()
	var newest *entry
	for i := range waiters {
		switch e := &waiters[i]; {
		case g.hasHeld(e.birth), newest != nil && e.birth == newest.birth:
			m.delete(g, e)
		case g.held.len() > 0, newest != nil && e.birth.compare(newest.birth) < 0:
			m.dismiss(g, e, wire.VerdictDuplicate)
		case newest != nil:
			m.dismiss(g, newest, wire.VerdictDuplicate)
			fallthrough
		default:
			newest = e
		}
	}
	if newest != nil {
		g.batch.members.setSize(int(newest.members))
	}
	return more
}

func (m *machine) deleteMembers(g *gate) (more bool) {
	steps := 0
	for index, outcome := range g.batch.members.all() {
		if steps++; steps > turnSteps {
			return true
		}
		m.queue(step{action: deleteMember, key: memberKey(g.id, index, outcome)})
		g.batch.members.set(index, outcome, false)
	}
	return false
}

// doneBatch is a batch whose members have all ended.
type doneBatch struct {
	wire.Batch
	callback birth
	at       int64
}

// endValue returns what replaces the entry of a job that was sent without a permit: nothing, or a batch's end.
func (s step) endValue(now time.Time) []byte {
	if s.action != complete {
		return nil
	}
	end := head{form: formEnd, rule: BatchRule(), at: now.UnixMicro(), birth: s.done.callback, after: notMoved, key: s.done.ID, counts: s.done.Batch}
	return end.append(nil)
}

// BatchSummary is one batch.
type BatchSummary struct {
	wire.Batch
	Size   int // -1 while it has no callback
	Done   bool
	LastAt time.Time // when a member last ended, or the callback came or was sent
}

func (g *gate) batchSummary() BatchSummary {
	b := g.batch
	s := BatchSummary{Batch: b.counts(), Size: -1, LastAt: time.UnixMicro(b.lastAt)}
	if g.isDone() {
		s.Batch, s.Size, s.Done = *b.done, b.done.Ended(), true
	} else if g.waiting.len() > 0 {
		s.Size = b.members.size
	}
	return s
}
