package inspect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/jobview"
)

// ErrDeclined means that [ChangeOptions.Confirm] said no, so nothing was changed.
var ErrDeclined = errors.New("not confirmed, so nothing was changed")

type userKey struct{}

// WithUser names the person for whom a cancellation, a replay or a purge is made. The jobs' statuses then
// say so, in [JobEvent.By]. Up to 100 characters of the name are kept, and nothing checks that it is true.
func WithUser(ctx context.Context, name string) context.Context {
	const mostRunes = 100
	return context.WithValue(ctx, userKey{}, fmt.Sprintf("%.*s", mostRunes, strings.ToValidUTF8(strings.TrimSpace(name), "?")))
}

func userOf(ctx context.Context) string {
	name, _ := ctx.Value(userKey{}).(string)
	return name
}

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

	// First and Last bound the times at which the jobs died, or are due.
	First, Last time.Time
}

// change is the course of one: the count, the question, and the progress.
type change struct {
	opts      ChangeOptions
	result    ChangeResult
	selection jobview.Selection
}

// count takes in a job that the filter has selected, and returns whether it can be changed.
func (c *change) count(kind string, at time.Time, canChange bool) bool {
	c.result.Matched++
	if canChange {
		c.selection.Add(kind, at)
	} else {
		c.result.Skipped++
	}
	return canChange
}

// begin reports whether the change is to go ahead.
func (c *change) begin() (bool, error) {
	if c.selection.Jobs == 0 {
		return false, nil
	}
	if c.opts.Preview != nil {
		c.opts.Preview(Selection(c.selection))
	}
	switch {
	case c.opts.DryRun:
		return false, nil
	case c.opts.Confirm != nil && !c.opts.Confirm(c.selection.Jobs):
		return false, ErrDeclined
	}
	c.done(0)
	return true, nil
}

func (c *change) done(jobs int) {
	c.result.Done += jobs
	if c.opts.Progress != nil {
		c.opts.Progress(c.result)
	}
}
