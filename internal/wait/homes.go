package wait

import (
	"errors"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

var (
	bidWasLater     = rare.Mark("two copies bid for one run")
	runWroteLate    = rare.Mark("a run writes to its home after the next has bid")
	jobArrivedTwice = rare.Mark("a job comes to its home twice")
)

// homes is the jobs with steps in a partition of the gates topic. A home is all records about one id.
//
// Each owner must come to the same jobs, whatever compaction has removed. So Apply gives a record up only for a better
// one that the log has, by an order that no later record changes. All that depends on a record's absence is left to the review.
type homes struct {
	observes bool

	byID    table[*resident] // the first with each id
	live    int              // jobs that have an anchor, and have not ended
	records int              // about how many a snapshot would name
	signals

	alarms residentHeap
	ends   residentHeap

	readTo     int64 // the machine has every record that was confirmed before this time
	awaitsRead bool  // a lease has run out since
	graceEnds  int64 // see leaseGrace
	passed     int64 // see memory

	// What decide has yet to look at.
	changed   residentQueue
	turns     [2]residentQueue // the jobs that have yet to run, and those that have
	nextTurn  int
	due       int
	garbage   map[wire.EntryKey]Ref
	collectAt int64

	unmarked []sentCopy // oldest first
}

func (hs *homes) apply(raw *kgo.Record, key wire.EntryKey) (replaced Ref, isNewer bool) {
	delete(hs.garbage, key)
	name, ref := nameOf(key), RefOf(raw)
	if raw.Value == nil {
		return hs.applyTombstone(key.Gate, name), false
	}
	h, body := decodeHomeHead(raw.Value)
	switch {
	case errors.Is(body.Err, errNewerFormat):
		return 0, true
	case body.Err != nil:
		return 0, false
	case h.form == formSignal:
		hs.addSignal(key.Gate, signal{name: name, ref: ref, hash: h.signal, at: h.at, order: h.offset, keepUntil: h.due})
		hs.noteChangeOfAll(key.Gate)
		return 0, false
	}

	j := hs.residentFor(key.Gate, h.job)
	before, wasLive := j.latest().ref, j.isLive()
	switch h.form {
	case formArrival:
		hs.applyArrival(j, name, ref, &h)
	case formBid, formGiveBack:
		hs.applyBid(j, name, ref, &h)
	case formLease, formWait, formEnded:
		hs.applyAnchor(j, name, ref, &h)
	case formStep:
		j.addNote(note{form: h.form, name: name, ref: ref, about: h.run})
	case formChild:
		j.addNote(note{form: h.form, name: name, ref: ref, about: h.call, index: h.index})
	case formReturn, formHurry, formSent:
		j.addNote(note{form: h.form, name: name, ref: ref, about: h.offset})
		switch {
		case h.offset != before.Offset() || !j.isLive():
		case h.form == formSent:
			hs.setPhase(j, markedAway)
		case h.form == formHurry: // its copy may be gone, as by retention
			hs.setPhase(j, resting)
		}
	default:
		isNewer = true
	}
	if j.latest().ref != before {
		hs.takeLatest(j, &h, &body)
		replaced = before
	}
	hs.countLive(j, wasLive)
	hs.noteChange(j)
	return replaced, isNewer
}

func (j *resident) addNote(n note) {
	d := j.ownDetails()
	d.notes = append(d.notes, n)
}

func (hs *homes) applyArrival(j *resident, name recordName, ref Ref, h *homeHead) {
	if j.ref != 0 {
		jobArrivedTwice.Reach()
		j.addNote(note{form: formArrival, name: name, ref: ref})
		return
	}
	j.name, j.ref = name, ref
	j.ownDetails().isNew, j.more.at = true, h.at
}

// applyBid keeps the first bid for each run above the anchor's. Even one that a later run has replaced must stay:
// its worker may yet make it the anchor, and a tombstone that was on its way would then take the job with it.
func (hs *homes) applyBid(j *resident, name recordName, ref Ref, h *homeHead) {
	b := bid{run: h.run, at: ref.Offset(), name: name, ref: ref}
	if h.form == formGiveBack {
		b.at = h.offset
	}
	if b.run <= int64(j.run) {
		hs.discard(j.home, name, ref)
		return
	}
	d := j.ownDetails()
	i, found := slices.BinarySearchFunc(d.bids, b.run, func(old bid, run int64) int { return int(old.run - run) })
	switch {
	case !found:
		d.bids = slices.Insert(d.bids, i, b)
	case d.bids[i].name == name:
		d.bids[i] = b
	case d.bids[i].at < b.at:
		bidWasLater.Reach()
		hs.discard(j.home, name, ref)
	default: // compaction had removed the first bid, and left its give-back
		hs.discard(j.home, d.bids[i].name, d.bids[i].ref)
		d.bids[i] = b
	}
}

func (hs *homes) applyAnchor(j *resident, name recordName, ref Ref, h *homeHead) {
	if h.run < j.latest().run {
		runWroteLate.Reach()
	}
	if h.run < int64(j.run) {
		hs.discard(j.home, name, ref)
		return
	}
	if j.ref != 0 && j.name != name {
		hs.discard(j.home, j.name, j.ref)
	}
	j.run, j.name, j.ref = uint32(h.run), name, ref
	if j.more == nil {
		return
	}
	j.more.isNew, j.more.at = false, 0
	j.more.bids = slices.DeleteFunc(j.more.bids, func(b bid) bool {
		if b.run <= h.run && b.name != name {
			hs.discard(j.home, b.name, b.ref)
		}
		return b.run <= h.run
	})
}

// takeLatest begins anew with a job's latest record. That has all the steps which were written before it.
func (hs *homes) takeLatest(j *resident, h *homeHead, body *wire.Fields) {
	hs.setPhase(j, resting)
	job := body.Peek()
	j.due, j.tag, j.flags = h.due, job.Tag, j.flags&awaitsReview
	if job.HasFailed {
		j.flags |= isRetrying
	}
	d := j.ownDetails()
	d.condition, d.member, d.isEnding = h.condition, h.member, h.isEnding
	d.isLease, d.isCancelled, d.hadGrace, d.isOverdue = h.form == formBid || h.form == formLease, false, false, false
	d.notes = slices.DeleteFunc(d.notes, func(n note) bool {
		isReplaced := n.form == formStep && n.about <= h.run
		if isReplaced {
			hs.discard(j.home, n.name, n.ref)
		}
		return isReplaced
	})
	if h.form == formEnded {
		j.phase, d.plainDetails = finished, plainDetails{member: h.member}
		if h.at != h.due {
			d.at = h.at
		}
		if h.succeeded {
			j.flags |= hasSucceeded
		}
	}
	j.dropEmptyDetails()
}

// applyTombstone finds nothing for most, since their records have been given up before.
func (hs *homes) applyTombstone(home homeID, name recordName) (deleted Ref) {
	hs.removeSignal(home, name)
	for j := range hs.withID(home) {
		if j.ref != 0 && j.name == name {
			wasLive := j.isLive()
			hs.setPhase(j, resting)
			deleted, j.ref, j.run = j.ref, 0, 0
			hs.countLive(j, wasLive)
		} else if d := j.more; d != nil {
			records := len(d.bids) + len(d.notes)
			d.bids = slices.DeleteFunc(d.bids, func(b bid) bool { return b.name == name })
			d.notes = slices.DeleteFunc(d.notes, func(n note) bool { return n.name == name })
			if len(d.bids)+len(d.notes) == records {
				continue
			}
		} else {
			continue
		}
		if d := j.details(); j.ref == 0 && len(d.bids)+len(d.notes) == 0 {
			hs.forget(j)
		} else {
			hs.noteChange(j)
		}
		break
	}
	return deleted
}

// discard notes a record that must go, unless the log shows that it has.
func (hs *homes) discard(home homeID, name recordName, ref Ref) {
	if hs.observes {
		return
	}
	if hs.garbage == nil {
		hs.garbage = map[wire.EntryKey]Ref{}
	}
	hs.garbage[name.in(home)] = ref
}

// setPhase takes a job out of the heap that its old phase had it in.
func (hs *homes) setPhase(j *resident, to phase) {
	switch j.phase {
	case finished:
		hs.ends.clear(j)
	case inTurn:
		hs.due--
	default:
		hs.alarms.clear(j)
	}
	if j.phase = to; to == inTurn {
		hs.due++
	}
}

func (hs *homes) countLive(j *resident, wasLive bool) {
	switch isLive := j.isLive(); {
	case isLive && !wasLive:
		hs.live++
	case wasLive && !isLive:
		hs.live--
	}
}

func homeOfResident(j *resident) homeID { return j.home }

// first returns the job that came to a home first, or nil.
func (hs *homes) first(home homeID) *resident { return hs.byID.get(home, homeOfResident) }

// withID yields the jobs of a home, as they came. The one that is yielded may be forgotten meanwhile.
func (hs *homes) withID(home homeID) iter.Seq[*resident] {
	return func(yield func(*resident) bool) {
		for j := hs.first(home); j != nil; {
			next := j.details().next
			if !yield(j) {
				return
			}
			j = next
		}
	}
}

func (hs *homes) all() iter.Seq[*resident] {
	return func(yield func(*resident) bool) {
		for j := range hs.byID.all {
			for ; j != nil; j = j.details().next {
				if !yield(j) {
					return
				}
			}
		}
	}
}

func (hs *homes) find(home homeID, job uint64) *resident {
	for j := range hs.withID(home) {
		if j.job == job {
			return j
		}
	}
	return nil
}

func (hs *homes) residentFor(home homeID, job uint64) *resident {
	var last *resident
	for last = range hs.withID(home) {
		if last.job == job {
			return last
		}
	}
	j := &resident{home: home, job: job}
	hs.records++
	if last != nil {
		last.ownDetails().next = j
		return j
	}
	hs.byID.put(j, homeOfResident)
	return j
}

// forget takes a job out of the machine. Others with its id may have waited for that.
func (hs *homes) forget(j *resident) {
	wasLive := j.isLive()
	hs.setPhase(j, forgotten)
	hs.countLive(j, wasLive)
	hs.records--
	next := j.details().next
	for before := range hs.withID(j.home) {
		if before.details().next == j {
			before.more.next = next
			before.dropEmptyDetails()
		}
	}
	first := hs.first(j.home)
	switch {
	case first != j:
	case next != nil:
		first = next
		hs.byID.put(next, homeOfResident)
	default:
		first = nil
		hs.byID.remove(j.home, homeOfResident)
	}
	if first != nil {
		hs.noteChange(first)
	}
}

// noteChange has decide look at a job.
func (hs *homes) noteChange(j *resident) {
	if j.flags&awaitsReview == 0 && !hs.observes {
		j.flags |= awaitsReview
		hs.changed = append(hs.changed, j)
	}
}

func (hs *homes) noteChangeOfAll(home homeID) {
	for j := range hs.withID(home) {
		hs.noteChange(j)
	}
}
