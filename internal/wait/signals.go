package wait

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"
)

// signals is those that no wait has taken yet, by the id that they are for. The worker that takes one deletes it.
type signals struct {
	signalsTo    map[homeID][]signal
	firstExpiry  int64 // 0 if there is none
	untaken      []Step
	allArrivedBy int64       // every signal that was enqueued before then is in the machine
	overdue      []*resident // their timeouts are later than that, and have passed
}

type signal struct {
	name      recordName
	ref       Ref
	hash      uint64 // of its own name
	at, order int64
	keepUntil int64
}

func (ss *signals) addSignal(home homeID, s signal) {
	if ss.signalsTo == nil {
		ss.signalsTo = map[homeID][]signal{}
	}
	ss.signalsTo[home] = append(ss.signalsTo[home], s)
	ss.noteExpiry(s.keepUntil)
}

func (ss *signals) noteExpiry(at int64) { ss.firstExpiry = min(cmp.Or(ss.firstExpiry, at), at) }

func (ss *signals) removeSignal(home homeID, name recordName) {
	ss.removeSignals(home, func(s *signal) bool { return s.name == name })
}

func (ss *signals) removeSignals(home homeID, goes func(*signal) bool) {
	all, found := ss.signalsTo[home]
	if !found {
		return
	}
	if ss.signalsTo[home] = slices.DeleteFunc(all, func(s signal) bool { return goes(&s) }); len(ss.signalsTo[home]) == 0 {
		delete(ss.signalsTo, home)
	}
	if len(ss.signalsTo) == 0 {
		ss.signalsTo, ss.firstExpiry = nil, 0
	}
}

// dropSignals has signals deleted, and counted as taken by nobody.
func (ss *signals) dropSignals(home homeID, isUntaken func(*signal) bool) {
	ss.removeSignals(home, func(s *signal) bool {
		if !isUntaken(s) {
			return false
		}
		ss.untaken = append(ss.untaken, Step{action: dropSignal, key: s.name.in(home), Ref: s.ref})
		return true
	})
}

// signalFor returns the first signal that a job's wait can take, or nil. One that came too late is left to the next wait.
func (ss *signals) signalFor(j *resident) (first *signal) {
	d := j.details()
	if d.signal == 0 {
		return nil
	}
	all := ss.signalsTo[j.home]
	for i := range all {
		s := &all[i]
		isEarlier := first == nil || cmp.Or(cmp.Compare(s.at, first.at), cmp.Compare(s.order, first.order)) < 0
		if s.hash == d.signal && s.at <= d.timeout && isEarlier {
			first = s
		}
	}
	return first
}

func (ss *signals) hasTimedOut(j *resident) bool {
	d := j.details()
	return d.signal != 0 && d.timeout <= ss.allArrivedBy
}

// AwaitsSignals reports whether a timeout has passed, and needs [Machine.NoteSignalsArrived].
func (m *Machine) AwaitsSignals() bool { return len(m.homes.overdue) > 0 }

// NoteSignalsArrived takes the news that every signal which was enqueued before a time has reached its home, and that the machine has them all.
func (m *Machine) NoteSignalsArrived(enqueued time.Time) {
	hs := &m.homes
	hs.allArrivedBy = max(hs.allArrivedBy, enqueued.UnixMicro())
	hs.overdue = slices.DeleteFunc(hs.overdue, func(j *resident) bool {
		d := j.details()
		isOver := !d.isOverdue || j.phase != resting || hs.hasTimedOut(j)
		if isOver && j.phase == resting {
			hs.noteChange(j)
		}
		return isOver
	})
}

// expireSignals leaves those of a job that has not ended, whose end will see to them.
func (hs *homes) expireSignals() {
	if hs.firstExpiry == 0 || hs.firstExpiry > hs.passed {
		return
	}
	hs.firstExpiry = 0
	inOrder := func(a, b homeID) int { return bytes.Compare(a[:], b[:]) } // so that a seed fixes a simulation
	for _, home := range slices.SortedFunc(maps.Keys(hs.signalsTo), inOrder) {
		if !hs.hasLiveJob(home) {
			hs.dropSignals(home, func(s *signal) bool { return s.keepUntil <= hs.passed })
		}
		for _, s := range hs.signalsTo[home] {
			if s.keepUntil > hs.passed {
				hs.noteExpiry(s.keepUntil)
			}
		}
	}
}
