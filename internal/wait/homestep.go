package wait

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/plan"
	"github.com/shareq-go/shareq/internal/wire"
)

// homeMarkDelay is how much longer than a gate's the mark of a home waits. Most copies bid
// by then and need none, and a copy that is sent twice does no harm.
const homeMarkDelay = 2 * time.Second

// homeStep is the part of a [Step] that is about a job with steps.
type homeStep struct {
	job    uint64
	ticket wire.Ticket

	gotOn       bool  // the run whose lease has run out has recorded a step since its last renewal
	succeededAt int64 // of a job that has ended, or 0
}

type sentCopy struct {
	at  int64
	job *resident
	ref Ref
}

func (s *Step) homePlan(raw *kgo.Record) (p plan.Plan) {
	tombstone := s.toGates(homePrefix, nil)
	switch s.action {
	case sendFromHome:
		p.Then(toRetry(s.homeCopy(raw.Value)))
	case resendFromHome, dismissFromHome:
		p.Then(toRetry(s.homeCopy(raw.Value)))
		p.Then(tombstone)
	case markAtHome:
		mark := homeHead{form: formSent, job: s.home.job, offset: s.at}
		p.Then(s.toGates(homePrefix, mark.append(nil)))
	default:
		p.Then(tombstone)
	}
	return p
}

// homeCopy returns the job in a home's record, with its ticket or its verdict.
func (s *Step) homeCopy(value []byte) *kgo.Record {
	_, job, err := homeJob(value)
	if err != nil && job.Headers == nil {
		job.Key, job.Value = recordKey(homePrefix, s.key), value
		job.Headers = []kgo.RecordHeader{{Key: wire.HeaderID, Value: job.Key}}
		job.Verdict, job.Error = string(shareq.ReasonMalformed), "unreadable record of a job with steps"
		return job.Record("")
	}
	ticket := &s.home.ticket
	switch job.Ticket = ticket; {
	case s.action == dismissFromHome:
		job.Ticket, job.Verdict, job.SameJob = nil, s.verdict, true
		job.Doubled = !job.ReadyAt.IsZero() && len(job.Permits) == 0 // one that has passed a gate has a status, which must end
	case ticket.Has(wire.Ended) && s.home.succeededAt != 0:
		job.Due = time.UnixMicro(s.home.succeededAt)
	case ticket.Has(wire.Ended), ticket.Has(wire.Hurried):
		job.Due = time.Time{}
	case s.home.gotOn && job.Verdict == "": // so one crash is all that counts against it
		job.Attempts, job.Suspicion, job.SuspectLimit, job.Error = 0, min(job.Suspicion, 1), 0, ""
	}
	return job.Record("")
}

// departingJob returns the job that a step sends, unless a later record has overtaken it.
func (hs *homes) departingJob(s *Step) *resident {
	if j := hs.find(s.key.Gate, s.home.job); j != nil && j.phase == departing && j.latest().ref == s.Ref {
		return j
	}
	return nil
}

func (hs *homes) done(s *Step, written bool, now int64) {
	switch {
	case !written:
	case s.action != sendFromHome: // its tombstone may take a moment to be read back
		hs.applyTombstone(s.key.Gate, nameOf(s.key))
	default:
		if j := hs.departingJob(s); j != nil {
			hs.setPhase(j, away)
			hs.unmarked = append(hs.unmarked, sentCopy{at: now, job: j, ref: s.Ref})
		}
	}
}

// appendMarks is as [Machine.Marks].
func (hs *homes) appendMarks(steps []Step, partition int32, sentBy int64) []Step {
	for len(hs.unmarked) > 0 {
		first := hs.unmarked[0]
		isAway := first.job.phase == away && first.job.latest().ref == first.ref
		if isAway && first.at+homeMarkDelay.Microseconds() > sentBy {
			break
		}
		hs.unmarked[0], hs.unmarked = sentCopy{}, hs.unmarked[1:]
		if isAway {
			key := newRecordName().in(first.job.home)
			steps = append(steps, Step{action: markAtHome, partition: partition, key: key, at: first.ref.Offset(), home: &homeStep{job: first.job.job}})
		}
	}
	return steps
}

// appendRefs includes the records that must go, which a machine that is restored finds again.
func (hs *homes) appendRefs(refs []Ref) []Ref {
	for j := range hs.all() {
		if j.ref != 0 {
			refs = append(refs, j.ref)
		}
		for _, b := range j.details().bids {
			refs = append(refs, b.ref)
		}
		for _, n := range j.details().notes {
			refs = append(refs, n.ref)
		}
	}
	for _, all := range hs.signalsTo {
		for _, s := range all {
			refs = append(refs, s.ref)
		}
	}
	for _, s := range hs.untaken {
		refs = append(refs, s.Ref)
	}
	for _, ref := range hs.garbage {
		refs = append(refs, ref)
	}
	return refs
}

// latestIn returns the unfinished job whose latest record this is, or nil.
func (hs *homes) latestIn(raw *kgo.Record, home homeID) *resident {
	for j := range hs.withID(home) {
		if j.isLive() && j.latest().ref == RefOf(raw) {
			return j
		}
	}
	return nil
}

// comesSoon leaves out the jobs that are behind more than there is room for.
func (hs *homes) comesSoon(raw *kgo.Record, home homeID, now int64, room int) bool {
	if j := hs.latestIn(raw, home); j != nil {
		return !j.details().isLease && j.phase <= inTurn && hs.due < room && hs.isDue(j, now+time.Second.Microseconds())
	}
	for j := range hs.withID(home) {
		if slices.ContainsFunc(j.details().notes, func(n note) bool { return n.form == formReturn && n.ref == RefOf(raw) }) {
			return true
		}
	}
	return false
}
