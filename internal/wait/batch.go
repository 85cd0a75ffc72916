package wait

import (
	"encoding/binary"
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

// Encode returns the write that tells the member's batch. To repeat that does no harm.
func (e MemberEnd) Encode(partitions int) (partlog.Write, error) {
	gate := gateID(BatchRule().ID, e.Batch)
	h := gateHead{form: formMember, rule: BatchRule(), at: e.At.UnixMicro(), key: e.Batch}
	record := &kgo.Record{Key: recordKey(memberPrefix, memberKey(gate, e.Index, e.Outcome))}
	record.Value = h.append(make([]byte, 0, 64+len(e.Batch)))
	return partlog.WriteOf(partitionOf(gate, partitions), record, nil), nil
}

// batch is what a gate knows of one. Its methods do nothing on nil.
type batch struct {
	id      string
	members members
	lastAt  int64       // of its last record
	done    *wire.Batch // the counts that its callback was sent with
}

// forgetAt is when a batch whose callback has not come counts as abandoned.
func (b *batch) forgetAt() int64 { return b.lastAt + BatchMemory.Microseconds() }

func (b *batch) hasMembers() bool { return b != nil && len(b.members.pages) > 0 }

func (b *batch) counts() wire.Batch {
	c := &b.members.counts
	return wire.Batch{ID: b.id, Succeeded: c[Succeeded], Dead: c[Dead], Cancelled: c[Cancelled], Skipped: c[Skipped]}
}

func (b *batch) noteCallback(h *gateHead) {
	if b != nil {
		b.lastAt = max(b.lastAt, h.at)
		b.members.setSize(h.members)
	}
}

func (b *batch) noteEnd(h *gateHead) {
	if b != nil {
		b.done, b.lastAt = new(h.counts), h.at
		b.done.ID = b.id
	}
}

func (gs *gates) applyMember(key wire.EntryKey, h *gateHead) {
	index, outcome := int(binary.BigEndian.Uint32(key.Wait[:])), Outcome(key.Wait[4])
	present := h.form == formMember && h.rule.Type == rule.Batch
	if index >= wire.MaxBatchMembers || outcome > Skipped || (gs.byID[key.Gate] == nil && !present) {
		return
	}
	g := gs.gateFor(key, h)
	if g.batch != nil {
		g.batch.members.set(index, outcome, present)
		if !g.isDone() {
			g.batch.lastAt = max(g.batch.lastAt, h.at)
		}
	}
	gs.noteChange(g)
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

// isWhole reports whether all members of a batch have ended.
func (b *batch) isWhole() bool { return b.counts().Ended() == b.members.size }

// reviewBatch deletes the members' records only once the log has the batch's end, so a crash
// before that repeats the callback and cannot lose it.
func (gs *gates) reviewBatch(g *gate, r *round) (due *entry, more bool) {
	if gs.dismissOtherCallbacks(g, r) {
		return nil, true
	}
	switch b := g.batch; {
	case g.isDone(), g.waiting.len()+g.held.len() == 0 && b.forgetAt() <= gs.passed:
		return nil, g.deleteMembers(r)
	case g.held.len() > 0: // the callback is on its way
	case g.waiting.len() == 0:
		gs.rememberUntil(b.forgetAt())
	case b.isWhole():
		return g.waiting.front(), false
	}
	return nil, false
}

// dismissOtherCallbacks leaves the newest, since a sender may have changed its mind between two
// tries; and not even that once one has been sent.
func (gs *gates) dismissOtherCallbacks(g *gate, r *round) (more bool) {
	waiters := g.firstWaiters()
	more = len(waiters) < g.waiting.len()
	var newest *entry
	for i := range waiters {
		switch e := &waiters[i]; {
		case g.hasHeld(e.job), newest != nil && e.job == newest.job:
			r.add(gs.deleteRepeat(g, e))
		case g.held.len() > 0:
			r.add(gs.skip(g, e, g.held.front(), wire.VerdictDuplicate))
		case newest == nil:
			newest = e
		case e.job.Compare(newest.job) < 0:
			r.add(gs.skip(g, e, newest, wire.VerdictDuplicate))
		default:
			r.add(gs.skip(g, newest, e, wire.VerdictDuplicate))
			newest = e
		}
	}
	if newest != nil {
		g.batch.members.setSize(int(newest.members))
	}
	return more
}

func (g *gate) deleteMembers(r *round) (more bool) {
	steps := 0
	for index, outcome := range g.batch.members.all() {
		if steps++; steps > turnSteps {
			return true
		}
		r.add(Step{action: deleteMember, key: memberKey(g.id, index, outcome)})
		g.batch.members.set(index, outcome, false)
	}
	return false
}

// doneBatch is a batch whose members have all ended.
type doneBatch struct {
	wire.Batch
	callback wire.Identity
}

// endValue returns what replaces the entry of a job that was sent without a permit: a batch's end, or nothing for any other job.
func (b *doneBatch) endValue(at int64) []byte {
	if b == nil {
		return nil
	}
	end := gateHead{form: formEnd, rule: BatchRule(), at: at, job: b.callback, after: notMoved, key: b.ID, counts: b.Batch}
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
