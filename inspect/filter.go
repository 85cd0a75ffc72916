package inspect

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
)

// Filter selects dead letters, timers or queued jobs. A job must pass every field that is
// set, and match any one element of a list.
//
// A change refuses a filter that has no value in any field, unless it says All. So a search
// for ids that found none is an error, whether its slice is nil or empty. Beside a field that
// has a value, a nil list or map is not set, and an empty one selects nothing.
type Filter struct {
	// All lets a change take every job, or every one in the state that Wait or LetterState
	// names. It is an error beside any other field. A listing does not need it.
	All bool

	Kinds []string
	IDs   []string

	// Headers has the allowed values of each header that it names. Both are compared
	// exactly, and with the header that [shareq.Message.Header] returns.
	Headers map[string][]string

	// Since and Until bound the time at which a letter failed, a timer is due, or a queued job
	// was enqueued. Since is included and Until is not.
	Since, Until time.Time

	// ErrorText must be in the job's last error, in any letter case.
	ErrorText string

	Wait Wait // for timers only

	// The rest is for dead letters only.
	Reasons     []shareq.Reason
	Causes      []Cause // as in a [LetterGroup]
	LetterState LetterState
}

// Wait selects timers by why their jobs wait.
type Wait int

// The reasons to wait. A lease or a dead letter is neither scheduled nor retrying.
const (
	WaitAny       Wait = iota
	WaitScheduled      // delayed or snoozed, and no run of it has failed
	WaitRetrying       // a run of it has failed
)

// LetterState selects dead letters by whether they were replayed.
type LetterState int

// The states of a dead letter. No state selects a purged one.
const (
	LetterPending LetterState = iota // not replayed yet
	LetterReplayed
	LetterAny
)

// checkForChange refuses a filter that takes every job without saying so. All is refused beside
// a condition, because a program that always sets it would take every job once its list is empty.
func (f Filter) checkForChange() error {
	hasList := len(f.Kinds)+len(f.IDs)+len(f.Headers)+len(f.Reasons)+len(f.Causes) > 0
	hasCondition := hasList || !f.Since.IsZero() || !f.Until.IsZero() || strings.TrimSpace(f.ErrorText) != ""
	hasState := f.Wait != WaitAny || f.LetterState == LetterReplayed // LetterAny rules no job out
	switch {
	case f.All && hasCondition:
		return errors.New("the filter has All and also names jobs; choose one")
	case !f.All && !hasCondition && !hasState:
		return errors.New("the filter is empty, so nothing was changed; name the jobs, or set All to take every one")
	}
	return nil
}

func (f Filter) matchesJob(kind, id, errorText string, at time.Time) bool {
	return allows(f.Kinds, kind) && allows(f.IDs, id) &&
		(f.Since.IsZero() || !at.Before(f.Since)) && (f.Until.IsZero() || at.Before(f.Until)) &&
		(f.ErrorText == "" || strings.Contains(strings.ToLower(errorText), strings.ToLower(f.ErrorText)))
}

func (f Filter) matchesLetter(l *Letter) bool {
	return f.allowsState(l.Replayed) && allows(f.Reasons, l.Reason) && f.matchesJob(l.Kind, l.ID, l.Error, l.FailedAt) &&
		(f.Causes == nil || (!l.ByBroker && slices.Contains(f.Causes, causeOf(l.Kind, l.Reason, l.Error))))
}

func (f Filter) allowsCause(cause Cause) bool {
	return allows(f.Kinds, cause.Kind) && allows(f.Reasons, cause.Reason) && allows(f.Causes, cause)
}

// allowsMicros is true for every time within the bounds that rounds down to micros.
func (f Filter) allowsMicros(micros int64) bool {
	return (f.Since.IsZero() || micros >= f.Since.UnixMicro()) && (f.Until.IsZero() || micros <= f.Until.UnixMicro())
}

// checkPlain refuses the fields that only timers or dead letters have.
func (f Filter) checkPlain(listing string) error {
	if f.Reasons != nil || f.Causes != nil || f.LetterState != LetterPending || f.Wait != WaitAny {
		return fmt.Errorf("%s can be filtered only by kind, id, header, error and time", listing)
	}
	return nil
}

func (f Filter) matchesHeaders(job *shareq.Message) bool {
	for name, values := range f.Headers {
		present := slices.ContainsFunc(job.Headers, func(h kgo.RecordHeader) bool { return h.Key == name })
		if !present || !slices.Contains(values, job.Header(name)) {
			return false
		}
	}
	return f.Headers == nil || len(f.Headers) > 0
}

func (f Filter) matchesTimer(t *Timer, lease bool) bool {
	wait := WaitScheduled
	switch {
	case lease || t.State == TimerDead:
		wait = WaitAny
	case t.Error != "":
		wait = WaitRetrying
	}
	if f.Wait != WaitAny && f.Wait != wait {
		return false
	}
	return f.matchesJob(t.Kind, t.ID, t.Error, t.Due) && f.matchesHeaders(&t.Message) && f.Reasons == nil && f.Causes == nil
}

func (f Filter) allowsState(replayed bool) bool {
	return f.LetterState == LetterAny || replayed == (f.LetterState == LetterReplayed)
}

func allows[T comparable](list []T, value T) bool {
	return list == nil || slices.Contains(list, value)
}
