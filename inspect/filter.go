package inspect

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
	"github.com/shareq-go/shareq/internal/status"
)

// Filter selects jobs. A job must pass every field that is set, and match any one element of a list.
//
// A change refuses a filter that has no value in any field, unless it says All. So a search
// for ids that found none is an error, whether its slice is nil or empty. Beside a field that
// has a value, a nil list or map is not set, and an empty one selects nothing.
type Filter struct {
	// All lets a change take every job that it can, or every one in the States. It is an
	// error beside any other field. A listing does not need it.
	All bool

	// States are by default all but JobReplayed, which lists the letters that were replayed, whatever became of the replay.
	States []JobState

	Kinds   []string
	IDs     []string
	Tenants []string
	Batch   string // selects its members, and not its callback

	// Rule and Key, as in [Gate], select the jobs that wait at such gates or hold their permits.
	Rule, Key string

	// Headers has the allowed values of each header that it names. Both are compared exactly, and with the
	// header that [shareq.Message.Header] returns. A job of which only a status is left has no headers.
	Headers map[string][]string

	// Since and Until bound the time at which a job ended; at which it is or was due, if it waits
	// for a time; or else at which it was enqueued. Since is included and Until is not.
	Since, Until time.Time

	// ErrorText must be in the job's last error, in any letter case.
	ErrorText string

	Reasons []shareq.Reason
	Causes  []Cause // as in a [LetterGroup]
}

var listedStates = []JobState{
	JobQueued, JobScheduled, JobRetrying, JobPaused, JobWaiting, JobRunning, JobSucceeded, JobDead, JobCancelled, JobSkipped, JobPurged, JobReplayed,
}

func (f Filter) check() error { return f.checkStates("listed", listedStates) }

func (f Filter) checkStates(verb string, allowed []JobState) error {
	for _, state := range f.States {
		if !slices.Contains(allowed, state) {
			return fmt.Errorf("a job that is %.40q cannot be %s; the states are %v", state, verb, allowed)
		}
	}
	return nil
}

// forChange refuses a filter that takes every job without saying so. All is refused beside a condition, because
// a program that always sets it would take every job once its list is empty. usual is what the change takes if States is nil.
func (f Filter) forChange(verb string, usual []JobState, others ...JobState) (*jobview.Filter, error) {
	hasList := len(f.Kinds)+len(f.IDs)+len(f.Tenants)+len(f.Headers)+len(f.Reasons)+len(f.Causes) > 0
	hasText := strings.TrimSpace(f.ErrorText+f.Batch+f.Rule+f.Key) != ""
	hasCondition := hasList || hasText || !f.Since.IsZero() || !f.Until.IsZero()
	leavesOutState := len(f.States) > 0 && slices.ContainsFunc(usual, func(s JobState) bool { return !slices.Contains(f.States, s) })
	switch err := f.checkStates(verb, slices.Concat(usual, others)); {
	case err != nil:
		return nil, err
	case f.All && hasCondition:
		return nil, errors.New("the filter has All and also names jobs; choose one")
	case !f.All && !hasCondition && !leavesOutState:
		return nil, errors.New("the filter is empty, so nothing was changed; name the jobs, or set All to take every one")
	case f.States == nil:
		f.States = usual
	}
	return f.compile(), nil
}

func (f Filter) compile() *jobview.Filter {
	compiled := &jobview.Filter{
		IDs: jobview.SetOf(f.IDs), Kinds: jobview.SetOf(f.Kinds), Tenants: jobview.SetOf(f.Tenants), Reasons: jobview.SetOf(f.Reasons),
		Batch: f.Batch, Rule: f.Rule, Key: f.Key, Headers: f.Headers, Since: f.Since, Until: f.Until, ErrorText: f.ErrorText,
	}
	if f.States != nil {
		compiled.States = jobview.Set[status.State]{}
	}
	for _, state := range f.States {
		compiled.States[status.State(state)] = true
	}
	if f.Causes != nil {
		compiled.Causes = jobview.Set[jobview.Cause]{}
	}
	for _, cause := range f.Causes {
		compiled.Causes[jobview.Cause(cause)] = true
	}
	return compiled
}
