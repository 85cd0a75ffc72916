package jobview

import (
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/wire"
)

// Set is the values that a field may have. Nil allows any.
type Set[T comparable] map[T]bool

// SetOf returns nil for nil.
func SetOf[T comparable](values []T) Set[T] {
	if values == nil {
		return nil
	}
	set := make(Set[T], len(values))
	for _, value := range values {
		set[value] = true
	}
	return set
}

// Allows reports whether the set is nil, or has one of the values.
func (s Set[T]) Allows(values ...T) bool {
	return s == nil || slices.ContainsFunc(values, func(value T) bool { return s[value] })
}

// Filter is an inspect.Filter that is ready for use.
type Filter struct {
	States              Set[status.State]
	IDs, Kinds, Tenants Set[string]
	Headers             map[string][]string
	Batch, Rule, Key    string
	Since, Until        time.Time
	ErrorText           string
	Reasons             Set[shareq.Reason]
	Causes              Set[Cause]

	Store Store // to list only the records of one

	errorOf func(*Job) string // nil until [Filter.OpenErrors]
}

// Matches reports whether a job passes the filter.
func (f *Filter) Matches(job *Job) bool {
	return f.States.Allows(job.State) && f.MatchesInAnyState(job)
}

// MatchesInAnyState is [Filter.Matches] without the states.
func (f *Filter) MatchesInAnyState(job *Job) bool {
	return f.MatchesName(job) && f.Tenants.Allows(job.Tenant) && f.matchesHeaders(job.Copy) &&
		(f.Batch == "" || f.Batch == job.Batch) && (f.Rule == "" || f.Rule == job.Gate.Rule) && (f.Key == "" || f.Key == job.Gate.Key)
}

// MatchesName applies the fields that need none of the job's headers.
func (f *Filter) MatchesName(job *Job) bool {
	return f.IDs.Allows(job.ID) && f.Kinds.Allows(job.Kind) && f.Reasons.Allows(job.Reason) &&
		(f.Since.IsZero() || !job.At.Before(f.Since)) && (f.Until.IsZero() || job.At.Before(f.Until)) &&
		(f.ErrorText == "" || f.matchesError(job)) &&
		(f.Causes == nil || f.Causes[CauseOf(job.Kind, job.Reason, job.visibleError())])
}

func (f *Filter) matchesError(job *Job) bool {
	text := job.visibleError()
	if f.errorOf != nil {
		text = f.errorOf(job)
	}
	return strings.Contains(strings.ToLower(text), strings.ToLower(f.ErrorText))
}

func (f *Filter) matchesHeaders(job *wire.Copy) bool {
	if f.Headers == nil {
		return true
	}
	if job == nil || len(f.Headers) == 0 {
		return false
	}
	for name, values := range f.Headers {
		last := len(job.Headers) - 1
		for last >= 0 && job.Headers[last].Key != name {
			last--
		}
		if last < 0 || !slices.Contains(values, string(job.Headers[last].Value)) {
			return false
		}
	}
	return true
}

// AllowsMicros is true for every time within the bounds that rounds down to micros.
func (f *Filter) AllowsMicros(micros int64) bool {
	return (f.Since.IsZero() || micros >= f.Since.UnixMicro()) && (f.Until.IsZero() || micros <= f.Until.UnixMicro())
}

func (f *Filter) namesGate() bool { return f.Rule != "" || f.Key != "" }
