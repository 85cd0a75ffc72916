package wait

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

// leaseLook is how soon a lease that has run out is looked at again, until the machine is sure to have its last renewal.
const leaseLook = 20 * time.Millisecond

// Records that must go are deleted once in garbagePause, or once there are garbageBatch. One
// by one, each would cost a write and wake every reader of the partition.
const garbagePause, garbageBatch = 250 * time.Millisecond, 256

var (
	runHasLapsed   = rare.Mark("the lease of a job with steps runs out")
	copyWasVoid    = rare.Mark("a copy comes home after its run is over")
	ticketWasFresh = rare.Mark("a copy that was passed on gets a new ticket")
)

func (hs *homes) next(hasRoom bool) int64 {
	if len(hs.changed)+len(hs.untaken) > 0 || len(hs.garbage) >= garbageBatch || (hasRoom && hs.due > 0) || hs.ends.next() <= hs.passed {
		return 0
	}
	if len(hs.garbage) > 0 {
		return min(hs.alarms.next(), hs.collectAt)
	}
	return hs.alarms.next()
}

// review does all but take turns.
func (hs *homes) review(r *round) {
	for n := 0; n < roundSteps && hs.alarms.next() <= r.now; n++ {
		j := hs.alarms[0]
		hs.alarms.clear(j)
		hs.noteChange(j)
	}
	for n := 0; n < 8*roundSteps && len(hs.changed) > 0 && len(r.steps) < 4*roundSteps; n++ {
		j := hs.changed.take()
		if j.flags &^= awaitsReview; j.phase != forgotten {
			hs.reviewJob(j, r)
			j.dropEmptyDetails()
		}
	}
	if hs.ends.next() <= hs.passed { // without its end, what is left of a job would count again
		hs.collectAt = 0
		hs.collectGarbage(r)
	}
	r.repeat(func() bool { return hs.forgetFirstEnd(r) })
}

// collectGarbage comes last in a round, so that no job waits for its writes.
func (hs *homes) collectGarbage(r *round) {
	for _, s := range hs.untaken {
		r.add(s)
	}
	if hs.untaken = nil; r.now < hs.collectAt && len(hs.garbage) < garbageBatch {
		return
	}
	inOrder := func(a, b wire.EntryKey) int { // so that a seed fixes a simulation
		return cmp.Or(cmp.Compare(hs.garbage[a], hs.garbage[b]), bytes.Compare(a.Wait[:], b.Wait[:]))
	}
	for _, key := range slices.SortedFunc(maps.Keys(hs.garbage), inOrder) {
		r.add(Step{action: deleteAtHome, key: key, Ref: hs.garbage[key]})
	}
	hs.garbage, hs.collectAt = nil, r.now+garbagePause.Microseconds()
}

func (hs *homes) reviewJob(j *resident, r *round) {
	if j.details().isNew || hs.first(j.home).details().next != nil {
		hs.admitArrivals(j.home, r)
	}
	if j.more != nil {
		hs.reviewNotes(j, r)
	}
	switch d := j.details(); {
	case j.ref == 0: // the job has gone, and all that is left of it came late
		for _, b := range d.bids {
			hs.discard(j.home, b.name, b.ref)
		}
		if j.more != nil {
			j.more.bids = nil
		}
		if len(d.notes) == 0 {
			hs.forget(j)
		}
	case j.phase == finished:
		hs.ends.set(j, j.due)
	case d.isNew, j.phase > inTurn:
	case d.isLease:
		hs.reviewLease(j, r)
	case d.isCancelled && !d.isEnding:
		hs.send(j, r, false)
	case j.phase == inTurn:
	case hs.isDue(j, r.now):
		hs.setPhase(j, inTurn)
		turn := min(j.latest().run, 1)
		hs.turns[turn] = append(hs.turns[turn], j)
	default:
		hs.setAlarm(j, r.now)
	}
}

// isDue is for a job that has no lease.
func (hs *homes) isDue(j *resident, now int64) bool {
	return j.due <= now || j.hasAllChildren() || j.hasNote(formHurry, j.latest().ref.Offset()) || hs.signalFor(j) != nil || hs.hasTimedOut(j)
}

func (hs *homes) setAlarm(j *resident, now int64) {
	at := j.due
	switch d := j.details(); {
	case d.signal == 0:
	case d.timeout > now:
		at = min(at, d.timeout)
	case !d.isOverdue:
		d.isOverdue, hs.overdue = true, append(hs.overdue, j)
	}
	hs.alarms.set(j, at)
}

// reviewLease sends a job whose worker is gone. A step counts once it is confirmed within its lease, so
// the machine must have every record from before the lease's end.
func (hs *homes) reviewLease(j *resident, r *round) {
	switch d := j.more; {
	case j.due > r.now:
		hs.alarms.set(j, j.due)
	case j.due > hs.readTo:
		hs.awaitsRead = true
		hs.alarms.set(j, r.now+leaseLook.Microseconds())
	case j.alarm != 0 && d.hadGrace:
	case !d.hadGrace && r.now < hs.graceEnds:
		d.hadGrace = true
		hs.alarms.set(j, hs.graceEnds)
	default:
		runHasLapsed.Reach()
		hs.send(j, r, false)
		hs.noteChange(j) // its void copies have waited for this
	}
}

// reviewNotes gives up those that are of no more use, and answers the copies that have come home.
func (hs *homes) reviewNotes(j *resident, r *round) {
	d, latest := j.more, j.latest()
	isLive := j.isLive()
	d.notes = slices.DeleteFunc(d.notes, func(n note) bool {
		var isNeeded bool
		switch n.form {
		case formArrival, formReturn:
			return false
		case formStep:
			isNeeded = n.about == latest.run
		case formChild:
			isNeeded = n.about == d.call
		default:
			isNeeded = n.about == latest.ref.Offset()
		}
		if !isNeeded || !isLive {
			hs.discard(j.home, n.name, n.ref)
		}
		return !isNeeded || !isLive
	})
	for i := range d.notes {
		n := &d.notes[i]
		mustWait := n.form == formArrival && isLive && d.isEnding // to learn whether its permits are the job's own
		if n.form == formReturn && isLive && d.isLease && j.phase == resting && n.about != latest.ref.Offset() {
			mustWait = true // a copy that a fault has doubled may have the very permits that the job runs with
		}
		if (n.form == formArrival || n.form == formReturn) && !n.isLeaving && !mustWait {
			n.isLeaving = true
			r.add(hs.answer(j, n, r))
		}
	}
}

// answer deals with a copy that needs a new ticket, or a job that has come twice.
//
// A second arrival shares its permits with a job that goes on. After the job's end its gates may have given it new ones.
func (hs *homes) answer(j *resident, n *note, r *round) Step {
	s := Step{action: resendFromHome, key: n.name.in(j.home), Ref: n.ref, home: &homeStep{job: j.job}}
	switch {
	case n.form == formReturn && j.isLive() && n.about == j.latest().ref.Offset():
		ticketWasFresh.Reach()
		s.home.ticket = hs.ticketFor(j, r)
	case n.form == formReturn:
		copyWasVoid.Reach()
		s.home.ticket.Flags = wire.Void
	case j.isLive():
		s.action = deleteArrival
	default:
		s.home.ticket.Flags = wire.Void | wire.Ended
		if j.phase == finished && j.flags&hasSucceeded != 0 {
			s.home.succeededAt = j.endedAt()
		}
	}
	return s
}

// takeTurn sends a job that is due. It reports false if there is none, or no room.
//
// The jobs that have yet to run and those that have take turns, so that a backlog of either holds up none of the other.
func (hs *homes) takeTurn(r *round) bool {
	for range hs.turns {
		hs.nextTurn = 1 - hs.nextTurn
		turn := &hs.turns[hs.nextTurn]
		for len(*turn) > 0 && (*turn)[0].phase != inTurn {
			turn.take()
		}
		if len(*turn) == 0 {
			continue
		}
		if !r.room.Take() {
			hs.nextTurn = 1 - hs.nextTurn
			return false
		}
		hs.send(turn.take(), r, true)
		return true
	}
	return false
}

func (hs *homes) send(j *resident, r *round, paced bool) {
	hs.setPhase(j, departing)
	latest := j.latest()
	s := Step{action: sendFromHome, paced: paced, key: latest.name.in(j.home), Ref: latest.ref}
	s.home = &homeStep{job: j.job, ticket: hs.ticketFor(j, r)}
	s.home.gotOn = j.details().isLease && j.hasNote(formStep, latest.run)
	r.add(s)
}

// ticketFor goes only by the log for the run's number, so that two owners who overlap give out the same.
func (hs *homes) ticketFor(j *resident, r *round) wire.Ticket {
	d, latest := j.details(), j.latest()
	t := wire.Ticket{Run: latest.run + 1, Partition: r.partition, From: r.end, Basis: latest.ref.Offset()}
	for _, n := range d.notes {
		if (n.form == formStep && n.about == latest.run) || (n.form == formChild && n.about == d.call) {
			t.Offsets = append(t.Offsets, n.ref.Offset())
		}
	}
	if s := hs.signalFor(j); s != nil {
		t.Offsets = append(t.Offsets, s.ref.Offset())
		slices.Sort(t.Offsets)
	} else if hs.hasTimedOut(j) {
		t.Flags |= wire.TimedOut
	}
	if d.isLease {
		t.Flags |= wire.AfterLapse
	}
	if j.hasNote(formHurry, t.Basis) {
		t.Flags |= wire.Hurried
	}
	return t
}

// forgetFirstEnd reports false if no end has expired. One stays while a copy that it has
// decided about is in the log, since the next owner would take that for a new job.
func (hs *homes) forgetFirstEnd(r *round) bool {
	if hs.ends.next() > hs.passed {
		return false
	}
	j := hs.ends[0]
	isNeeded := len(j.details().notes) > 0
	for other := range hs.withID(j.home) {
		isNeeded = isNeeded || other.details().isNew
	}
	if isNeeded {
		hs.ends.set(j, hs.passed+1)
		return true
	}
	if !hs.hasLiveJob(j.home) {
		hs.dropSignals(j.home, func(s *signal) bool { return s.at <= j.endedAt() || s.keepUntil <= hs.passed })
	}
	r.add(Step{action: deleteAtHome, key: j.name.in(j.home), Ref: j.ref})
	hs.forget(j)
	return true
}

func (hs *homes) hasLiveJob(home homeID) bool {
	for j := range hs.withID(home) {
		if j.isLive() {
			return true
		}
	}
	return false
}
