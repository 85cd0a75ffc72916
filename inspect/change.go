package inspect

import "errors"

// ErrDeclined means that [ChangeOptions.Confirm] said no, so nothing was changed.
var ErrDeclined = errors.New("not confirmed, so nothing was changed")

// ChangeOptions steers a change to many jobs. The change first counts its jobs, and
// never takes in one that arrives after the count.
type ChangeOptions struct {
	DryRun   bool                     // count, and change nothing
	Confirm  func(jobs int) bool      // if set, is asked before the first change
	Progress func(sofar ChangeResult) // if set, is called as the work goes on
}

// ChangeResult is how far a change came. It is valid beside an error too.
type ChangeResult struct {
	Matched int // jobs that the filter selected
	Done    int
	Skipped int // jobs that were left as they were; each method says why
}

// begin reports whether the change is to go ahead.
func (o ChangeOptions) begin(counted ChangeResult) (bool, error) {
	switch {
	case o.DryRun || counted.Matched == counted.Skipped:
		return false, nil
	case o.Confirm != nil && !o.Confirm(counted.Matched-counted.Skipped):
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
