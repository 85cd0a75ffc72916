package web

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
)

const maxTermBytes = 2048

// search is the part of an address or a form that selects jobs.
type search struct {
	ID, Kind, Tenant, Batch, Header, Error, Rule, Key string
	Cause                                             *inspect.Cause // of a group of dead letters

	headerName, headerValue string
}

// term is one field of a search.
type term struct {
	param, words string
	value        *string
	isPrivate    bool // it stays out of the log
}

func (s *search) terms() []term {
	return []term{
		{param: "id", words: "id", value: &s.ID},
		{param: "kind", words: "kind", value: &s.Kind},
		{param: "tenant", words: "tenant", value: &s.Tenant},
		{param: "batch", words: "batch", value: &s.Batch},
		{param: "header", words: "header", value: &s.Header, isPrivate: true},
		{param: "error", words: "error with", value: &s.Error, isPrivate: true},
		{param: "rule", words: "rule", value: &s.Rule},
		{param: "key", words: "gate's key", value: &s.Key, isPrivate: true},
	}
}

func (r *request) search() (s search, err error) {
	for name, values := range r.http.Form {
		isTerm := strings.HasPrefix(name, "of-") || slices.ContainsFunc(s.terms(), func(t term) bool { return t.param == name })
		if isTerm && len(values[0]) > maxTermBytes {
			return s, badInput("A search term may have up to %d bytes, and %.40q has more.", maxTermBytes, name)
		}
	}
	for _, t := range s.terms() {
		*t.value = r.param(t.param)
	}
	if form := r.http.Form; form.Has("of-reason") || form.Has("of-kind") || form.Has("of-error") {
		s.Cause = &inspect.Cause{Kind: form.Get("of-kind"), Reason: shareq.Reason(form.Get("of-reason")), Pattern: form.Get("of-error")}
	}
	if s.Header != "" {
		s.headerName, s.headerValue, err = parseHeader(s.Header)
	}
	return s, err
}

// checkForChange refuses a change that would take every job only because its terms are blank.
func (r *request) checkForChange(s search) error {
	if !s.IsSet() && r.param("all") == "" {
		return badInput("The request names no jobs, so nothing was changed. Search for some, or choose the action for all of a list.")
	}
	return nil
}

// parseHeader reads "name=value" or "name: value", at whichever sign comes first.
func parseHeader(text string) (name, value string, err error) {
	i := strings.Index(text, "=")
	if colon := strings.Index(text, ": "); i < 0 {
		i = strings.Index(text, ":")
	} else if colon >= 0 {
		i = min(i, colon)
	}
	if i < 0 || strings.TrimSpace(text[:i]) == "" {
		return "", "", badInput("Write a header as name=value, such as region=eu.")
	}
	return strings.TrimSpace(text[:i]), strings.TrimSpace(text[i+1:]), nil
}

// IsSet reports whether the search rules any job out.
func (s search) IsSet() bool { return s != search{} }

func (s search) filter(states []inspect.JobState) inspect.Filter {
	listOf := func(value string) []string {
		if value == "" {
			return nil
		}
		return []string{value}
	}
	filter := inspect.Filter{
		All: !s.IsSet(), States: states, IDs: listOf(s.ID), Kinds: listOf(s.Kind), Tenants: listOf(s.Tenant),
		Batch: s.Batch, Rule: s.Rule, Key: s.Key, ErrorText: s.Error,
	}
	if s.Header != "" {
		filter.Headers = map[string][]string{s.headerName: {s.headerValue}}
	}
	if s.Cause != nil {
		filter.Causes = []inspect.Cause{*s.Cause}
	}
	return filter
}

// IsMatch reports whether a pause or one cancellation can select as the search does.
func (s search) IsMatch() bool { return s.Error == "" && s.Cause == nil && s.Rule == "" && s.Key == "" }

func (s search) match() (inspect.Match, error) {
	if !s.IsMatch() {
		return inspect.Match{}, badInput("Jobs cannot be paused by their error or their gate. Select them by id, kind, tenant, batch or header.")
	}
	match := s.matchOfSome()
	match.All = !s.IsSet()
	return match, nil
}

// matchOfSome has those of the search's terms that a match can have.
func (s search) matchOfSome() inspect.Match {
	match := inspect.Match{ID: s.ID, Kind: s.Kind, Tenant: s.Tenant, Batch: s.Batch}
	if s.Header != "" {
		match.Header = map[string]string{s.headerName: s.headerValue}
	}
	return match
}

func (s search) pairs() (pairs []string) {
	for _, t := range s.terms() {
		pairs = append(pairs, t.param, *t.value)
	}
	if c := s.Cause; c != nil {
		pairs = append(pairs, "of-kind", c.Kind, "of-reason", string(c.Reason), "of-error", c.Pattern)
	}
	return pairs
}

// Terms words the search for a person.
func (s search) Terms() (words []string) {
	for _, t := range s.terms() {
		if *t.value != "" {
			words = append(words, fmt.Sprintf("%s “%s”", t.words, *t.value))
		}
	}
	if c := s.Cause; c != nil {
		words = append(words, fmt.Sprintf("kind “%s”", c.Kind), fmt.Sprintf("reason “%s”", c.Reason), fmt.Sprintf("error like “%s”", c.Pattern))
	}
	return words
}

// logged leaves out what may be private.
func (s search) logged() string {
	if !s.IsSet() {
		return "all"
	}
	return strings.Join(s.masked().Terms(), ", ")
}

// masked has an ellipsis for each term that may be private.
func (s search) masked() search {
	for _, t := range s.terms() {
		if t.isPrivate && *t.value != "" {
			*t.value = "…"
		}
	}
	if s.Header != "" {
		s.Header = s.headerName + "=…"
	}
	if s.Cause != nil {
		s.Cause = &inspect.Cause{Kind: s.Cause.Kind, Reason: s.Cause.Reason, Pattern: "…"}
	}
	return s
}
