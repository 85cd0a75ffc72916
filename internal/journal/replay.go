package journal

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Resume readies a dead job's journal for a replay, in which the steps that it died of run again. It refuses
// if the handler has gone on from a failure, since what followed may have undone the steps before it.
//
// isOwnFault means that the handler's error ended the job, and isPermanent that this could be a wait's timeout.
// After a crash or a deadline, the job goes on where it was.
func (j *Journal) Resume(isOwnFault, isPermanent bool) error {
	if j.Lost {
		return errors.New("its steps were too large to be kept")
	}
	j.EndedAt, j.Result, j.MayRepeat = time.Time{}, nil, false
	hasFailed := func(s *Step) bool { return s.State == Failed || (s.State == TimedOut && isPermanent) }
	settled := 0 // the steps that the handler had seen when it began its last
	for i := range j.Steps {
		settled = max(settled, min(j.Steps[i].After, i))
	}
	var refusal error
	kept, reopens := make([]Step, 0, len(j.Steps)), false
	for i, s := range j.Steps {
		failed := isOwnFault && hasFailed(&s)
		switch {
		case failed && i < settled:
			refusal = fmt.Errorf("its handler went on to another step after step %q had failed", s.Name)
		case failed, s.Type == Call && s.State == Waiting: // the children of a call report to the job that is dead
			reopens = reopens || failed
			if s.Type != Call {
				continue
			}
			s.reopenCall()
		}
		kept = append(kept, s)
	}
	if refusal != nil && !reopens {
		return refusal
	}
	j.Steps = kept
	return nil
}

// Reopened is the state of a call that a replay is to make again, for the children that have not succeeded.
const Reopened State = "reopened"

func (s *Step) reopenCall() {
	s.State, s.Error, s.EndedAt = Reopened, "", time.Time{}
	s.Children = slices.Clone(s.Children)
	for i, c := range s.Children {
		if c.State != Succeeded {
			s.Children[i] = Child{ID: c.ID, State: Waiting}
		}
	}
}
