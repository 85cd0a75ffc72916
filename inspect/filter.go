package inspect

import (
	"errors"
	"slices"
	"time"

	"github.com/shareq-go/shareq"
)

// Filter selects dead letters or timers. A job must pass every field that is
// set, and match any one element of a list.
type Filter struct {
	Kinds []string
	IDs   []string

	// Since and Until bound the time at which a letter failed, or a timer is due.
	// Since is included and Until is not.
	Since, Until time.Time

	// The rest is for dead letters only.
	Reasons []shareq.Reason
	State   State
}

// State selects dead letters by whether they were replayed.
type State int

// The states of a dead letter. No state selects a purged one.
const (
	Pending State = iota // not replayed yet
	Replayed
	AnyState
)

func (f Filter) matchesJob(kind, id string, at time.Time) bool {
	return allows(f.Kinds, kind) && allows(f.IDs, id) &&
		(f.Since.IsZero() || !at.Before(f.Since)) && (f.Until.IsZero() || at.Before(f.Until))
}

func (f Filter) matchesLetter(l *Letter) bool {
	return f.allowsState(l.Replayed) && allows(f.Reasons, l.Reason) && f.matchesJob(l.Kind, l.ID, l.FailedAt)
}

func (f Filter) allowsState(replayed bool) bool {
	return f.State == AnyState || replayed == (f.State == Replayed)
}

func allows[T comparable](list []T, value T) bool {
	return len(list) == 0 || slices.Contains(list, value)
}

// ErrDeclined means that [Options.Confirm] said no, so nothing was changed.
var ErrDeclined = errors.New("not confirmed, so nothing was changed")

// Options steers a change to many jobs. The change first counts its jobs, and
// never takes in one that arrives after the count.
type Options struct {
	DryRun   bool                // count, and change nothing
	Confirm  func(jobs int) bool // if set, is asked before the first change
	Progress func(sofar Result)  // if set, is called as the work goes on
}

// Result is how far a change came. It is valid beside an error too.
type Result struct {
	Matched int // jobs that the filter selected
	Done    int
	Skipped int // jobs that were left as they were; each method says why
}

// begin reports whether the change is to go ahead.
func (o Options) begin(counted Result) (bool, error) {
	switch {
	case o.DryRun || counted.Matched == counted.Skipped:
		return false, nil
	case o.Confirm != nil && !o.Confirm(counted.Matched-counted.Skipped):
		return false, ErrDeclined
	}
	o.report(counted)
	return true, nil
}

func (o Options) report(sofar Result) {
	if o.Progress != nil {
		o.Progress(sofar)
	}
}
