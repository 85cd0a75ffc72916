package inspect

import (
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
	Reasons     []shareq.Reason
	LetterState LetterState
}

// LetterState selects dead letters by whether they were replayed.
type LetterState int

// The states of a dead letter. No state selects a purged one.
const (
	LetterPending LetterState = iota // not replayed yet
	LetterReplayed
	LetterAny
)

func (f Filter) matchesJob(kind, id string, at time.Time) bool {
	return allows(f.Kinds, kind) && allows(f.IDs, id) &&
		(f.Since.IsZero() || !at.Before(f.Since)) && (f.Until.IsZero() || at.Before(f.Until))
}

func (f Filter) matchesLetter(l *Letter) bool {
	return f.allowsState(l.Replayed) && allows(f.Reasons, l.Reason) && f.matchesJob(l.Kind, l.ID, l.FailedAt)
}

func (f Filter) allowsState(replayed bool) bool {
	return f.LetterState == LetterAny || replayed == (f.LetterState == LetterReplayed)
}

func allows[T comparable](list []T, value T) bool {
	return len(list) == 0 || slices.Contains(list, value)
}
