package wait

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/wire"
)

// signals is those that no wait has taken yet, by the id that they are for. The worker that takes one deletes it.
type signals struct {
	signalsTo    map[homeID][]signal
	places       map[wire.EntryKey]int // in signalsTo, so that a flood for one id costs no more for each
	firstExpiry  int64                 // 0 if there is none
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
	ss.removeSignal(home, s.name) // a write may arrive twice
	if ss.signalsTo == nil {
		ss.signalsTo, ss.places = map[homeID][]signal{}, map[wire.EntryKey]int{}
	}
	ss.places[s.name.in(home)] = len(ss.signalsTo[home])
	ss.signalsTo[home] = append(ss.signalsTo[home], s)
	ss.noteExpiry(s.keepUntil)
}

func (ss *signals) noteExpiry(at int64) { ss.firstExpiry = min(cmp.Or(ss.firstExpiry, at), at) }

// removeSignal moves the home's last signal to the place of the one that goes.
func (ss *signals) removeSignal(home homeID, name recordName) {
	place, found := ss.places[name.in(home)]
	if !found {
		return
	}
	all := ss.signalsTo[home]
	last := all[len(all)-1]
	all[place], ss.places[last.name.in(home)] = last, place
	delete(ss.places, name.in(home))
	if ss.signalsTo[home] = all[:len(all)-1]; len(all) == 1 {
		delete(ss.signalsTo, home)
	}
	if len(ss.signalsTo) == 0 {
		ss.signalsTo, ss.places, ss.firstExpiry = nil, nil, 0
	}
}

// dropSignals has signals deleted, and counted as taken by nobody.
func (ss *signals) dropSignals(home homeID, isUntaken func(*signal) bool) {
	all := ss.signalsTo[home]
	for i := len(all) - 1; i >= 0; i-- {
		if s := &all[i]; isUntaken(s) {
			ss.untaken = append(ss.untaken, Step{action: dropSignal, key: s.name.in(home), Ref: s.ref})
			ss.removeSignal(home, s.name)
		}
	}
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
