package jobview

import (
	"cmp"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

// evidence is all that the stores have of one id.
type evidence struct {
	live   []*Job // from the backlogs, the timers and the gates
	status *Job   // the one that counts, or nil
	// covers reports whether that status has taken a job into account: it is that job's, or a later one's.
	covers    func(wire.Birth) bool
	letter    *Job // the newest that is pending, or else the newest that was replayed; or nil
	expiredAt time.Time
}

// hasSureRecord reports whether some job with the id is known to be where it was seen.
func (e *evidence) hasSureRecord() bool {
	return slices.ContainsFunc(e.live, func(j *Job) bool { return !j.MayHaveEnded && !j.standsIn })
}

// needsLetter reports whether the dead letters could change the answer.
func (e *evidence) needsLetter() bool {
	if newest := e.newestUncovered(); newest != nil {
		return newest.MayHaveEnded
	}
	if e.status != nil && !e.status.State.Ended() {
		return e.lastRecordOf(e.status.Birth) == nil // a broker writes no status with its letter
	}
	return e.status == nil || HasDied(e.status.State)
}

// HasDied reports whether a job in that state has, or has had, a dead letter.
func HasDied(state status.State) bool {
	return state == status.Dead || state == status.Replayed || state == status.Purged
}

// newest returns the state of the last job with the id, or nil.
func (e *evidence) newest() *Job {
	live := e.newestUncovered()
	switch {
	case live != nil && (!live.MayHaveEnded || e.letter == nil || e.letter.At.Before(cmp.Or(live.WrittenAt, live.EnqueuedAt))):
		return live
	case live != nil, e.status == nil:
		return e.letter
	case e.status.State.Ended():
		return e.end()
	}
	if own := e.lastRecordOf(e.status.Birth); own != nil {
		return withStatus(own, e.status)
	}
	if e.letter != nil && e.letter.Birth.Compare(e.status.Birth) == 0 {
		return e.letter
	}
	return e.status // the job has moved between two stores during each look
}

// of returns the state of the job that a record is of, or nil if the job has since moved on or ended.
func (e *evidence) of(record *Job) *Job {
	isOwn := e.status != nil && e.status.Birth.Compare(record.Birth) == 0
	last := e.lastRecordOf(record.Birth)
	sharesPartition := func(j *Job) bool {
		return j.Position.Topic == record.Position.Topic && j.Position.Partition == record.Position.Partition && j.Position != record.Position
	}
	// A backlog's index has only some records of an id in each partition, so others may hide this one.
	if (last == nil || last.standsIn) && record.Store == Backlog && slices.ContainsFunc(e.live, sharesPartition) {
		last = record
	}
	switch {
	case last == nil || last.Position != record.Position, isOwn && e.status.State.Ended():
		return nil
	case record.MayHaveEnded && e.letter != nil && e.letter.Birth.Compare(record.Birth) == 0:
		return nil
	case isOwn:
		return withStatus(last, e.status)
	}
	return last
}

// confirm is [evidence.of] for anything that a listing has found: also a gate's holder, and a purge that may have died half way.
func (e *evidence) confirm(listed *Job) *Job {
	switch {
	case listed.State == status.Purged:
		if e.status != nil && e.end().State == status.Purged {
			return listed
		}
	case !listed.Gate.Holding:
		return e.of(listed)
	default:
		if own := e.lastRecordOf(listed.Birth); own != nil && e.of(own) != nil {
			holder := *e.of(own)
			holder.Gate = listed.Gate
			return &holder
		}
	}
	return nil
}

func (e *evidence) newestUncovered() (newest *Job) {
	for _, job := range e.live {
		isCovered := e.status != nil && e.covers(job.Birth)
		if !isCovered && (newest == nil || job.Birth.Compare(newest.Birth) > 0) {
			newest = job
		}
	}
	if newest == nil {
		return nil
	}
	return e.lastRecordOf(newest.Birth)
}

// lastRecordOf returns where a job has got to. Each record is written before the one that it replaces is gone.
func (e *evidence) lastRecordOf(birth wire.Birth) (last *Job) {
	var home *Job
	for _, job := range e.live {
		if job.isAtHome && job.Birth.Compare(birth) == 0 && (home == nil || job.stage >= home.stage) {
			home = job
		}
		switch {
		case job.Birth.Compare(birth) != 0, last != nil && job.stage < last.stage:
		case last == nil, job.stage > last.stage, last.standsIn && !job.standsIn:
			last = job
		case last.standsIn == job.standsIn && !job.WrittenAt.Before(last.WrittenAt):
			last = job
		}
	}
	if home != nil && last != home { // its home has all its steps, and would know of a run
		last = new(*last)
		last.Steps, last.MayHaveEnded = home.Steps, false
	}
	return last
}

// end lets the letters correct a status. A purge or a replay may have died between its two writes, or be an earlier release's.
func (e *evidence) end() *Job {
	job := *e.status
	letter := e.letter
	if letter == nil || !HasDied(job.State) || (letter.Copy.Birth.Topic != "" && letter.Birth.Compare(job.Birth) < 0) {
		return &job
	}
	switch {
	case letter.State == status.Dead && job.State != status.Dead:
		return letter
	case job.State == status.Purged:
		return &job
	}
	job.State, job.Copy, job.Store, job.Position = letter.State, letter.Copy, Letters, letter.Position
	if job.Steps == nil { // the status of a replay has none
		job.Steps = letter.Steps
	}
	return &job
}

// withStatus adds what only its status says to a job that has not ended. A status may be left out, or come late.
func withStatus(live, last *Job) *Job {
	job := *live
	job.Untracked, job.UpdatedAt = false, last.UpdatedAt
	if last.Runs < live.Runs {
		return &job
	}
	job.History, job.Outputs = last.History, last.Outputs
	if last.State == status.Running && last.Runs > live.Runs && live.State == status.Queued && live.mayBeFetched {
		job.State, job.MayHaveEnded = status.Running, false
	}
	if !job.standsIn {
		job.MayHaveEnded = false // or its status would say so
	}
	return &job
}

// applyOrders applies those that no worker has acted on yet. A job that may be running is only being cancelled.
func (j *Job) applyOrders(orders *control.View) {
	if j.State.Ended() || j.State == Unknown || j.Cancelling {
		return
	}
	job := cmp.Or(j.Copy, &wire.Copy{Job: wire.Job{ID: j.ID, Kind: j.Kind}, Birth: j.Birth})
	switch cancelled, paused := orders.Check(job); {
	case cancelled:
		mark := orders.CancellationOf(job)
		j.Add(status.Event{State: status.Cancelled, At: mark.At, By: mark.By})
		j.Cancelling = true
		if !j.MayHaveEnded && j.State != status.Running && (j.State != status.Queued || !j.mayBeFetched) {
			j.endAsCancelled()
		}
	case j.State == status.Queued && (paused || orders.QueuePaused()):
		j.State = status.Paused
	}
}

// withoutPause returns a job of a backlog as it was before [Job.applyOrders], if no mark covers it.
func (j *Job) withoutPause() *Job {
	job := *j
	if job.State == status.Paused {
		job.State = status.Queued
	}
	return &job
}

func (j *Job) endAsCancelled() {
	j.State, j.Cancelling, j.Due, j.Gate = status.Cancelled, false, time.Time{}, Gate{}
}

// activity is what the workers are doing, as far as that is known.
type activity struct {
	running  map[string]runningJob // by id
	isWhole  bool                  // no other job is running
	isIdle   bool                  // no job can start
	pausedAt time.Time             // the whole queue; zero if it is not

	// isForCancelling keeps what is said of a job from depending on which others are asked about with it.
	isForCancelling bool
}

type runningJob struct {
	control.Running
	worker string
}

// applyActivity settles whether a job that has not ended is running, and so whether a cancellation has ended it.
func (j *Job) applyActivity(a *activity) {
	run, isRunning := a.running[j.ID]
	switch {
	case j.State.Ended(), j.Copy != nil && j.Copy.Verdict != "":
	case isRunning && (j.mayBeFetched || j.isLease):
		j.State, j.MayHaveEnded, j.At, j.Done, j.Total = status.Running, false, run.StartedAt, run.Done, run.Total
		if last := len(j.Attempts) - 1; last < 0 || !j.Attempts[last].EndedAt.IsZero() {
			j.Attempts = append(slices.Clip(j.Attempts), status.Attempt{Number: run.Attempt, Worker: run.worker, StartedAt: run.StartedAt})
		}
	case !a.isWhole || !j.Cancelling:
	case !j.MayHaveEnded:
		j.endAsCancelled()
	case a.isIdle && !j.isAtFront: // no worker will settle it soon
		j.MayHaveEnded = a.pausedAt.IsZero() || j.EnqueuedAt.Before(a.pausedAt)
		j.endAsCancelled()
	}
}
