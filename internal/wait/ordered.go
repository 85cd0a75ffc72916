package wait

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

// move is the entry of a job of an ordered queue, for as long as no stored cursor has passed that job.
//
// Until then only the entries say that their jobs were moved. If one ended and was compacted away, the next owner
// would move it again, and all behind it. So a job leaves its gate only once its cursor has been read back.
type move struct {
	key                 wire.EntryKey
	ref                 Ref
	source, after, next int64
	isPassed            bool // by the machine's cursor, which is therefore about to be stored
}

// noteMoved reports false for a job of an ordered queue that has had an entry before.
func (gs *gates) noteMoved(key wire.EntryKey, ref Ref, h *gateHead) (isNew bool) {
	if h.after == notMoved {
		return true
	}
	if h.job.Offset < gs.cursors[h.job.Source].Next {
		return false
	}
	m := move{key: key, ref: ref, source: h.job.Source, after: h.after, next: h.job.Offset + 1}
	gs.pass(&m)
	gs.moves = append(gs.moves, m)
	return true
}

// pass takes the cursor past a move, unless the write of an earlier one has failed.
func (gs *gates) pass(m *move) {
	if cursor := gs.cursors[m.source]; m.after <= cursor.Next {
		m.isPassed = true
		gs.setCursor(Cursor{Source: m.source, Next: max(m.next, cursor.Next), Rewinds: cursor.Rewinds})
		gs.noteStaleCursor(m.source)
	}
}

func (gs *gates) noteStaleCursor(source int64) {
	if !slices.Contains(gs.staleCursors, source) {
		gs.staleCursors = append(gs.staleCursors, source)
	}
}

// awaitsCursor reports whether a waiter must stay for the sake of its [move].
func (gs *gates) awaitsCursor(e *entry) bool {
	i, found := slices.BinarySearchFunc(gs.moves, e.ref, func(m move, ref Ref) int { return cmp.Compare(m.ref, ref) })
	return found && gs.moves[i].isPassed
}

// endMoves lets the jobs go that a stored cursor has passed, or all of its source after a rewind. The other
// moves may go on from that cursor, since compaction can have removed the entries that they follow.
func (gs *gates) endMoves(stored Cursor, hasRewound bool) {
	var left []move
	for _, m := range gs.moves {
		switch {
		case m.source != stored.Source:
			left = append(left, m)
		case m.next > stored.Next && !hasRewound:
			gs.pass(&m)
			left = append(left, m)
		case m.isPassed:
			if e := gs.waiter(m.key); e != nil && e.state == cancelled && !gs.observes {
				gs.cancelled = append(gs.cancelled, m.key)
			}
			gs.noteChangeOf(m.key.Gate)
		}
	}
	gs.moves = left
}

// Cursor says that all records of an ordered queue's partition before an offset have had an entry.
type Cursor struct {
	Source int64 // as in a wire.Identity
	Next   int64
	// Rewinds is how often the partition has lost its end. Only that sets a cursor back: an
	// owner that was frozen can write an old one late, and the jobs after it would then run again.
	Rewinds int64
}

var cursorCameLate = rare.Mark("a former owner's cursor lands after a later one")

func (c Cursor) compare(other Cursor) int {
	return cmp.Or(cmp.Compare(c.Rewinds, other.Rewinds), cmp.Compare(c.Next, other.Next))
}

// key differs for each value. Under one key, compaction would keep an old cursor that has landed late in place of the latest.
func (c Cursor) key() []byte {
	return fmt.Appendf(nil, "%c%x/%d/%d", cursorPrefix, uint64(c.Source), c.Rewinds, c.Next)
}

// Record returns the cursor as it is stored.
func (c Cursor) Record() *kgo.Record {
	head := gateHead{form: formCursor, at: c.Rewinds, job: wire.Identity{Source: c.Source, Offset: c.Next}}
	return &kgo.Record{Key: c.key(), Value: head.append(nil)}
}

// applyCursor has one that is behind followed by the latest, since the second release goes by the last in the log.
func (gs *gates) applyCursor(key []byte, stored Cursor) {
	if gs.storedCursors == nil {
		gs.storedCursors = map[string]Cursor{}
	}
	gs.storedCursors[string(key)], gs.hasNewCursor = stored, true
	known := gs.cursors[stored.Source]
	gs.staleCursors = slices.DeleteFunc(gs.staleCursors, func(source int64) bool { return source == stored.Source })
	if stored.compare(known) >= 0 {
		gs.cursorWasLowered = gs.cursorWasLowered || stored.Next < known.Next
		gs.setCursor(stored)
	} else {
		gs.noteStaleCursor(stored.Source)
		if len(gs.moves) == 0 {
			cursorCameLate.Reach()
		}
	}
	if stored.Rewinds >= known.Rewinds {
		gs.endMoves(stored, stored.Rewinds > known.Rewinds)
	}
}

// storeCursors writes those that the log lacks, and deletes those that it has a later one of. It leaves
// the one key of the second release, under which an owner of that may since have written the latest.
func (gs *gates) storeCursors(r *round) {
	for _, source := range gs.staleCursors {
		r.add(Step{action: writeCursor, cursor: new(gs.cursors[source])})
	}
	if gs.staleCursors = nil; !gs.hasNewCursor {
		return
	}
	gs.hasNewCursor = false
	latest := map[int64]Cursor{}
	for _, c := range gs.storedCursors {
		if c.compare(latest[c.Source]) > 0 {
			latest[c.Source] = c
		}
	}
	for _, key := range slices.Sorted(maps.Keys(gs.storedCursors)) {
		if c := gs.storedCursors[key]; c.compare(latest[c.Source]) < 0 && key == string(c.key()) {
			delete(gs.storedCursors, key)
			r.add(Step{action: deleteCursor, cursor: &c})
		}
	}
}

func (gs *gates) setCursor(c Cursor) {
	if gs.cursors == nil {
		gs.cursors = map[int64]Cursor{}
	}
	gs.cursors[c.Source] = c
}

// Cursors returns those of an ordered queue, by their sources.
func (m *Machine) Cursors() map[int64]Cursor { return maps.Clone(m.gates.cursors) }

// OrderedStretch times the usual number of an ordered queue's jobs are moved ahead at most, which bounds their owner's memory.
const OrderedStretch = 10

// WantsOrderedJobs reports whether more of an ordered queue should be moved to the gates. Beyond the usual
// number they are only while none of those could start, since a job of another key may lie behind them.
func (m *Machine) WantsOrderedJobs(usual int) bool {
	jobs, noneCanStart := m.OrderedJobs()
	return jobs < usual || (noneCanStart && jobs < OrderedStretch*usual)
}

// OrderedJobs returns how many jobs of an ordered queue the machine has, and whether all of them wait for others.
func (m *Machine) OrderedJobs() (jobs int, noneCanStart bool) {
	return m.gates.ordered, m.gates.changed.Len()+m.gates.due.Len() == 0
}
