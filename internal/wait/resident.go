package wait

import (
	"container/heap"
	"slices"

	"github.com/shareq-go/shareq/internal/wire"
)

// phase is what an owner has done about a job since the job's latest record.
type phase uint8

const (
	resting    phase = iota // nothing yet
	inTurn                  // it is due, and in a list of those that wait for room
	departing               // its copy is on its way to the retry topic
	away                    // and has arrived
	markedAway              // and the log says so
	dismissed               // it is a duplicate, and its copy with that verdict is on its way
	finished                // the job has ended, and the home remembers it
	forgotten               // it is no longer in the machine
)

type residentFlags uint8

const (
	awaitsReview residentFlags = 1 << iota
	isRetrying
	hasSucceeded
)

// resident is all that memory holds of a job at its home: 64 bytes while it only sleeps, or has ended.
//
// Its anchor is the record that proves that the job exists: its arrival, or else the record of the highest run whose
// worker knew that its bid was the first. An anchor is deleted only once the log has a later one. A bid proves
// nothing, since a stale copy can make one long after the job has gone. The job's latest record is its best bid, or else its anchor.
type resident struct {
	home  homeID
	run   uint32 // of the anchor
	alarm int32  // its place in a heap, from 1
	tag   wire.Tag
	flags residentFlags
	name  recordName // of the anchor
	phase phase
	job   uint64
	ref   Ref   // of the anchor; 0 while it has none
	due   int64 // as in the latest record; a lease's or an end's too
	more  *residentDetails
}

// residentDetails is what only some jobs need, or only for a while.
type residentDetails struct {
	next  *resident // another job with the id
	bids  []bid     // one for each run above the anchor's, in their order
	notes []note

	plainDetails
}

type plainDetails struct {
	// These are as in the latest record.
	condition
	member            int64
	isLease, isEnding bool

	isNew       bool  // it is an arrival that may yet be a duplicate
	at          int64 // when such a job was enqueued; or when a job has ended, if that is not its due time
	isCancelled bool
	hadGrace    bool
	isOverdue   bool  // its timeout has passed, and timely signals may still be on their way
	checkedTo   int64 // as in an entry's details
	alarmAt     int64 // unless that is its due time
}

// bid is the first for one run.
type bid struct {
	run  int64
	at   int64 // the offset of the bid itself, which compaction removes once a give-back has replaced it
	name recordName
	ref  Ref
}

// note is any other record about a job. Only the fields of its form are set.
type note struct {
	form      form
	name      recordName
	isLeaving bool // its step is under way
	ref       Ref
	about     int64 // a step's run, a child's call, or the offset in any other's head
	index     int64
}

var noDetails residentDetails

// details is for reading only.
func (j *resident) details() *residentDetails {
	if j.more == nil {
		return &noDetails
	}
	return j.more
}

func (j *resident) ownDetails() *residentDetails {
	if j.more == nil {
		j.more = new(residentDetails)
	}
	return j.more
}

func (j *resident) dropEmptyDetails() {
	if d := j.more; d != nil && d.next == nil && len(d.bids)+len(d.notes) == 0 && d.plainDetails == (plainDetails{}) {
		j.more = nil
	}
}

// latest returns the run, the name and the place of the job's latest record.
func (j *resident) latest() bid {
	if bids := j.details().bids; len(bids) > 0 {
		return bids[len(bids)-1]
	}
	return bid{run: int64(j.run), name: j.name, ref: j.ref}
}

// isLive reports whether the job has yet to end.
func (j *resident) isLive() bool { return j.ref != 0 && j.phase < dismissed }

func (j *resident) endedAt() int64 {
	if at := j.details().at; at != 0 {
		return at
	}
	return j.due
}

func (j *resident) hasNote(f form, about int64) bool {
	return slices.ContainsFunc(j.details().notes, func(n note) bool { return n.form == f && n.about == about })
}

// hasAllChildren reports whether the job waits for children, and the home has an end of each.
func (j *resident) hasAllChildren() bool {
	d := j.details()
	if d.awaited == 0 || int64(len(d.notes)) < d.awaited {
		return false
	}
	ended := make(map[int64]bool, d.awaited)
	for _, n := range d.notes {
		if n.form == formChild && n.about == d.call {
			ended[n.index] = true
		}
	}
	return int64(len(ended)) >= d.awaited
}

func (j *resident) ringsAt() int64 {
	if at := j.details().alarmAt; at != 0 {
		return at
	}
	return j.due
}

// residentHeap has the earliest alarm first. Unlike [alarms] it lets go of a job at once, since a timeout may be months away.
type residentHeap []*resident

func (h *residentHeap) set(j *resident, at int64) {
	h.clear(j)
	if at != j.due {
		j.ownDetails().alarmAt = at
	}
	heap.Push(h, j)
}

// clear must be called before the job's due time changes.
func (h *residentHeap) clear(j *resident) {
	if j.alarm != 0 {
		heap.Remove(h, int(j.alarm-1))
	}
	if j.more != nil {
		j.more.alarmAt = 0
	}
}

func (h residentHeap) next() int64 {
	if len(h) == 0 {
		return Never
	}
	return h[0].ringsAt()
}

func (h residentHeap) Len() int           { return len(h) }
func (h residentHeap) Less(i, k int) bool { return h[i].ringsAt() < h[k].ringsAt() }

func (h residentHeap) Swap(i, k int) {
	h[i], h[k] = h[k], h[i]
	h[i].alarm, h[k].alarm = int32(i+1), int32(k+1)
}

func (h *residentHeap) Push(x any) {
	j := x.(*resident)
	*h = append(*h, j)
	j.alarm = int32(len(*h))
}

func (h *residentHeap) Pop() any {
	rest, last := (*h)[:len(*h)-1], (*h)[len(*h)-1]
	(*h)[len(rest)], last.alarm = nil, 0
	if cap(rest) > shrinkFrom && len(rest) < cap(rest)/4 {
		rest = slices.Clone(rest)
	}
	*h = rest
	return last
}

// residentQueue is first in, first out.
type residentQueue []*resident

func (q *residentQueue) take() *resident {
	first := (*q)[0]
	(*q)[0], *q = nil, (*q)[1:]
	if len(*q) == 0 {
		*q = nil
	}
	return first
}
