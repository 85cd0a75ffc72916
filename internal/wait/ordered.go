package wait

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

// noteMoved reports false for a job of an ordered queue that has had an entry before.
// The cursor passes no record whose write has failed, even if a later one's has not.
func (gs *gates) noteMoved(h *gateHead) (isNew bool) {
	if h.after == notMoved {
		return true
	}
	cursor := gs.cursors[h.job.Source]
	if h.job.Offset < cursor.Next {
		return false
	}
	if h.after <= cursor.Next {
		gs.setCursor(Cursor{Source: h.job.Source, Next: h.job.Offset + 1, Rewinds: cursor.Rewinds})
	}
	return true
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

// Record returns the cursor as it is stored.
func (c Cursor) Record() *kgo.Record {
	head := gateHead{form: formCursor, at: c.Rewinds, job: wire.Identity{Source: c.Source, Offset: c.Next}}
	return &kgo.Record{Key: strconv.AppendUint([]byte{cursorPrefix}, uint64(c.Source), 16), Value: head.append(nil)}
}

// applyCursor has a stale cursor written over, since compaction would leave it as the only one.
func (gs *gates) applyCursor(stored Cursor) {
	known := gs.cursors[stored.Source]
	gs.staleCursors = slices.DeleteFunc(gs.staleCursors, func(source int64) bool { return source == stored.Source })
	if cmp.Or(cmp.Compare(stored.Rewinds, known.Rewinds), cmp.Compare(stored.Next, known.Next)) >= 0 {
		gs.cursorWasLowered = gs.cursorWasLowered || stored.Next < known.Next
		gs.setCursor(stored)
		return
	}
	cursorCameLate.Reach()
	gs.staleCursors = append(gs.staleCursors, stored.Source)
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
