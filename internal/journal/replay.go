package journal

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"
)

// Reopened is the state of a call that a replay is to make again, for the children that have not succeeded.
const Reopened State = "reopened"

// The most bytes of the journals that a call keeps for its children's sake: of one, and of all together.
const (
	maxChildJournal  = 64 << 10
	MaxChildJournals = 1 << 20
)

// Death is how a job has ended without success.
type Death struct {
	IsOwnFault  bool // its handler's error has ended it, and not a crash, a deadline or a cancellation
	IsPermanent bool // that error could be a wait's timeout
}

// Resume readies a dead job's journal for a replay, in which the steps that it died of run again. It refuses
// if the handler has gone on from a failure, since what followed may have undone the steps before it.
// After a crash or a deadline, the job goes on where it was.
func (j *Journal) Resume(death Death) error {
	if j.Lost {
		return errors.New("its steps were too large to be kept")
	}
	j.EndedAt, j.Result, j.MayRepeat = time.Time{}, nil, false
	hasFailed := func(s *Step) bool {
		return death.IsOwnFault && (s.State == Failed || (s.State == TimedOut && death.IsPermanent))
	}
	seen := 0 // how many steps the handler had seen when it began its last
	for i := range j.Steps {
		seen = max(seen, min(j.Steps[i].After, i))
	}
	handled := -1 // the last failure that it went on from
	for i := range seen {
		if hasFailed(&j.Steps[i]) {
			handled = i
		}
	}
	kept, reopens := make([]Step, 0, len(j.Steps)), false
	for i, s := range j.Steps {
		runsAgain := hasFailed(&s) && i >= seen && s.After > handled // one that ran beside the handled failure shares its fate
		reopens = reopens || runsAgain
		if s.Type == Call && (runsAgain || s.State == Waiting) {
			if err := s.reopenCall(); err != nil {
				return err
			}
		} else if runsAgain {
			continue
		}
		kept = append(kept, s)
	}
	if handled >= 0 && !reopens {
		return fmt.Errorf("its handler went on to another step after step %q had failed", j.Steps[handled].Name)
	}
	j.Steps = kept
	return nil
}

func (s *Step) reopenCall() error {
	if s.Refused {
		return fmt.Errorf("the results of the children of step %q were too large to be kept", s.Name)
	}
	s.State, s.Error, s.EndedAt = Reopened, "", time.Time{}
	s.Children = slices.Clone(s.Children)
	for i, c := range s.Children {
		switch {
		case c.State == Waiting: // it reports to the job that is dead
			return fmt.Errorf("it ended before its child %q, and does not know what that has done", c.ID)
		case c.MustStartOver:
			return fmt.Errorf("its child %q cannot resume", c.ID)
		case c.State != Succeeded:
			s.Children[i] = Child{ID: c.ID, State: Waiting, Journal: c.Journal}
		}
	}
	return nil
}

// KeepJournal notes how a child that did not succeed could go on.
func (c *Child) KeepJournal(own Journal, death Death) {
	if len(own.Steps) == 0 && own.Origin == "" && !own.Lost {
		return
	}
	if own.Resume(death) != nil || own.Bytes() > maxChildJournal {
		c.MustStartOver = true
		return
	}
	c.Journal = own.String()
}

// FailedChildren yields the ids of the children that did not succeed, each after the start of its call: of all calls, or of those that are reopened.
func (j *Journal) FailedChildren(ofAllCalls bool) iter.Seq2[time.Time, string] {
	return func(yield func(time.Time, string) bool) {
		for _, s := range j.Steps {
			for _, c := range s.Children {
				if c.State != Succeeded && (ofAllCalls || s.State == Reopened) && !yield(s.StartedAt, c.ID) {
					return
				}
			}
		}
	}
}

// DeathFor takes the reason of a dead letter.
func DeathFor(reason string) Death {
	return Death{IsOwnFault: reason == "permanent" || reason == "exhausted", IsPermanent: reason == "permanent"}
}
