package policy

import (
	"cmp"
	"math"
	"time"
)

// The levels of suspicion. They are stored, and every release reads them alike.
const (
	suspect = 2 // runs under a lease, so that a crash is counted against it
	halving = 3 // and beside a limited number of suspects, which each lapse halves
	alone   = 4 // and with no other job in its worker
	crashed = 5 // is a dead letter
)

const (
	// leastSuspects is assumed however few a worker has seen, because the first of
	// a crowd must not be taken for a lone one.
	leastSuspects = 8

	// lateCrashes make a dead letter of a job that has had its worker to itself only at the start of each run, so that
	// any of them may have been another's doing. At the level alone, Job.SuspectLimit counts them.
	lateCrashes = 5
	// turnRetry is about how long a suspect that got no turn stays away.
	turnRetry = 5 * time.Second
)

// MostSuspects returns how many suspects, this one included, may run while it does.
func (j *Job) MostSuspects() int {
	switch {
	case j.Suspicion < halving:
		return math.MaxInt
	case j.Suspicion == halving:
		return cmp.Or(j.SuspectLimit, leastSuspects) // format version 1 has no limit
	}
	return 1
}

// TurnLeases returns for how many leases [Job.MostSuspects] holds. Each late crash doubles them, or else the poison
// job that waits for the end of a healthy long job's turn would kill that each time, until it was a dead letter.
func (j *Job) TurnLeases() int {
	if !j.RunsAlone() {
		return 1
	}
	return 1 << min(max(j.SuspectLimit, 0), lateCrashes-1)
}

// IsSuspect reports whether a crash is counted against the job.
func (j *Job) IsSuspect() bool { return j.Suspicion >= suspect }

// RunsAlone reports whether no other job may run in the worker while this one does.
func (j *Job) RunsAlone() bool { return j.Suspicion >= alone }

// suspicion counts in the record's earlier deliveries, which a copy would lose.
func (p *Policy) suspicion(job *Job) int {
	if p.Late(job.Deliveries) {
		return max(job.Suspicion, suspect)
	}
	return max(job.Suspicion, min(job.Suspicion+job.Deliveries-1, suspect))
}

// lapsed returns the job as it is to be if its process dies among so many suspects, under a lease that is renewed at an age.
func (p *Policy) lapsed(job *Job, suspects int, age time.Duration) Decision {
	d := p.unchanged(job)
	d.SuspectLimit = 0
	// The next renewal may be late, and by then other jobs run beside it.
	mayHaveCompany := job.RunsAlone() && age > p.Lease/2
	switch most := job.MostSuspects(); {
	case job.Suspicion < suspect: // it did not run as a suspect, so it can only become one
		d.Suspicion = min(d.Suspicion+1, suspect)
	case most > 1:
		d.Suspicion, d.SuspectLimit = halving, min(most, max(suspects, leastSuspects))/2
	case mayHaveCompany && job.SuspectLimit < lateCrashes-1:
		d.SuspectLimit = job.SuspectLimit + 1
	default:
		d.Suspicion++
	}
	return d
}

func (p *Policy) deferSuspect(job *Job, now time.Time, jitter float64) Decision {
	pause := turnRetry
	if job.RunsAlone() { // each try stops a worker's other jobs from starting
		pause = p.Lease
	}
	d := p.unstarted(job, now).timerAt(now.Add(pause/2 + time.Duration(jitter*float64(pause))))
	// Each gate takes a turn, so it would otherwise need several in a row. One that must run alone
	// may wait for ever, and must not close its gates meanwhile.
	d.KeepsPermits = job.HasPermits && !job.RunsAlone()
	return d
}
