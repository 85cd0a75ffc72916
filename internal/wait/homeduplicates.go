package wait

import (
	"github.com/shareq-go/shareq/internal/rare"
	"github.com/shareq-go/shareq/internal/wire"
)

var (
	idWasTaken       = rare.Mark("a job with steps is skipped for another with its id")
	waitedForEndOfID = rare.Mark("a job with steps waits for the end of another with its id")
)

// admitArrivals lets one job at a time have an id, by the rules of [gates.reviewUnique]. It goes
// in the log's order, so two owners that overlap choose the same.
func (hs *homes) admitArrivals(home homeID, r *round) {
	if hs.first(home).details().next != nil {
		if r.admitted[home] {
			return
		}
		if r.admitted == nil {
			r.admitted = map[homeID]bool{}
		}
		r.admitted[home] = true
	}
	var active, succeeded *resident
	var lastEnd int64
	for j := range hs.withID(home) {
		switch d := j.details(); {
		case j.phase == finished:
			lastEnd = max(lastEnd, j.endedAt())
			if j.flags&hasSucceeded != 0 && (succeeded == nil || j.endedAt() > succeeded.endedAt()) {
				succeeded = j
			}
		case !j.isLive():
		case d.isNew && (len(d.bids) > 0 || j.phase == markedAway): // an earlier owner has admitted it
			d.isNew, d.at, active = false, 0, j
			hs.noteChange(j)
		case !d.isNew:
			active = j
		}
	}
	isChecking := false
	for j := range hs.withID(home) {
		switch d := j.details(); {
		case !d.isNew || !j.isLive():
		case succeeded != nil && d.at/1000 < succeeded.endedAt()/1000: // in the end's own millisecond, it may have come after
			hs.dismissDuplicate(j, j.verdictBeside(succeeded), r)
		case active == nil:
			hs.dropSignals(home, func(s *signal) bool { return s.at <= lastEnd && s.at < d.at }) // they were for an earlier job
			d.isNew, d.at, active = false, 0, j
			hs.noteChange(j)
		case active.details().isEnding, active.details().isCancelled: // its status may already say that it has ended
			waitedForEndOfID.Reach()
		case j.ref.Offset() >= active.details().checkedTo:
			if latest := active.latest(); !isChecking {
				r.add(Step{action: checkAtHome, key: latest.name.in(home), Ref: latest.ref, at: r.end, home: &homeStep{job: active.job}})
			}
			isChecking = true
		default:
			hs.dismissDuplicate(j, j.verdictBeside(active), r)
		}
	}
}

// verdictBeside keeps a member that was sent twice from reporting an end to its batch, since the other's chain may be far from over.
func (j *resident) verdictBeside(other *resident) string {
	if member := j.details().member; member != 0 && member == other.details().member {
		return wire.VerdictResent
	}
	return wire.VerdictDuplicate
}

func (hs *homes) dismissDuplicate(j *resident, verdict string, r *round) {
	idWasTaken.Reach()
	hs.setPhase(j, dismissed)
	hs.countLive(j, true)
	r.add(Step{action: dismissFromHome, key: j.name.in(j.home), Ref: j.ref, verdict: verdict, home: &homeStep{job: j.job}})
}

// checked is [Machine.Checked] for the job that has an id. If that has moved on, it is checked again.
func (hs *homes) checked(s *Step, isCancelled bool) {
	j := hs.find(s.key.Gate, s.home.job)
	if j == nil {
		return
	}
	if j.latest().ref == s.Ref && j.isLive() {
		d := j.ownDetails()
		d.isCancelled, d.checkedTo = d.isCancelled || isCancelled, max(d.checkedTo, s.at)
	}
	hs.noteChange(j)
}
