package wait

import "maps"

// noteMoved reports false for a job of an ordered queue that has had an entry before.
// The cursor passes no record whose write has failed, even if a later one's has not.
func (gs *gates) noteMoved(h *gateHead) (isNew bool) {
	if h.after == notMoved {
		return true
	}
	cursor := gs.cursors[h.job.Source]
	if h.job.Offset < cursor {
		return false
	}
	if h.after <= cursor {
		gs.setCursor(h.job.Source, h.job.Offset+1)
	}
	return true
}

func (gs *gates) setCursor(source, next int64) {
	if gs.cursors == nil {
		gs.cursors = map[int64]int64{}
	}
	gs.cursorWasLowered = gs.cursorWasLowered || next < gs.cursors[source]
	gs.cursors[source] = next
}

// Cursors returns, by wire.Identity.Source, the offset before which all of an ordered queue's records have had an entry.
func (m *Machine) Cursors() map[int64]int64 { return maps.Clone(m.gates.cursors) }

// OrderedStretch times the usual number of an ordered queue's jobs are moved ahead at most, which bounds their owner's memory.
const OrderedStretch = 10

// WantsOrderedJobs reports whether more of an ordered queue should be moved to the gates. Beyond the usual
// number they are only while none of those could start, since a job of another key may lie behind them.
func (m *Machine) WantsOrderedJobs(usual int) bool {
	noneCanStart := m.gates.changed.Len()+m.gates.due.Len() == 0
	return m.gates.ordered < usual || (noneCanStart && m.gates.ordered < OrderedStretch*usual)
}
