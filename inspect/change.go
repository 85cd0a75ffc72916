package inspect

import (
	"errors"
	"time"
)

// ErrDeclined means that [ChangeOptions.Confirm] said no, so nothing was changed.
var ErrDeclined = errors.New("not confirmed, so nothing was changed")

// ChangeOptions steers a change to many jobs. The change first counts its jobs, and
// never takes in one that it did not count.
type ChangeOptions struct {
	DryRun   bool                     // count, and change nothing
	Preview  func(Selection)          // if set, is called after a count that found jobs to change, also in a dry run
	Confirm  func(jobs int) bool      // if set, is asked before the first change
	Progress func(sofar ChangeResult) // if set, is called as the work goes on
}

// ChangeResult is how far a change came. It is valid beside an error too.
type ChangeResult struct {
	Matched int // jobs that the filter selected
	Done    int
	Skipped int // jobs that were left as they were; each method says why
}

// Selection describes the jobs that a change is about to take.
type Selection struct {
	Jobs  int
	Kinds map[string]int // the jobs of each kind

	// First and Last bound the times at which the letters failed, or the timers are due.
	First, Last time.Time
}

func (s *Selection) add(kind string, at time.Time) {
	if s.Jobs == 0 {
		s.Kinds, s.First, s.Last = map[string]int{}, at, at
	}
	s.Jobs++
	s.Kinds[kind]++
	if at.Before(s.First) {
		s.First = at
	}
	if at.After(s.Last) {
		s.Last = at
	}
}

// begin reports whether the change is to go ahead.
func (o ChangeOptions) begin(counted ChangeResult, selected Selection) (bool, error) {
	if selected.Jobs == 0 {
		return false, nil
	}
	if o.Preview != nil {
		o.Preview(selected)
	}
	switch {
	case o.DryRun:
		return false, nil
	case o.Confirm != nil && !o.Confirm(selected.Jobs):
		return false, ErrDeclined
	}
	o.report(counted)
	return true, nil
}

func (o ChangeOptions) report(sofar ChangeResult) {
	if o.Progress != nil {
		o.Progress(sofar)
	}
}
