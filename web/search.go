package web

import (
	"fmt"
	"strings"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
)

const maxTermBytes = 2048

// search is the part of an address that selects jobs.
type search struct {
	ID, Kind, Header, Error string
	Cause                   *inspect.Cause // of a group of dead letters

	headerName, headerValue string
}

func (r *request) search() (s search, err error) {
	for _, name := range []string{"id", "kind", "header", "error", "of-kind", "of-reason", "of-error"} {
		if len(r.http.Form.Get(name)) > maxTermBytes {
			return s, badInput("A search term may have up to %d bytes, and %q has more.", maxTermBytes, name)
		}
	}
	s = search{ID: r.param("id"), Kind: r.param("kind"), Header: r.param("header"), Error: r.param("error")}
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
		return "", "", badInput("Write a header as name=value, such as tenant=acme.")
	}
	return strings.TrimSpace(text[:i]), strings.TrimSpace(text[i+1:]), nil
}

// IsSet reports whether the search rules any job out.
func (s search) IsSet() bool { return s != search{} }

func (s search) filter() inspect.Filter {
	filter := inspect.Filter{All: !s.IsSet(), ErrorText: s.Error}
	if s.ID != "" {
		filter.IDs = []string{s.ID}
	}
	if s.Kind != "" {
		filter.Kinds = []string{s.Kind}
	}
	if s.Header != "" {
		filter.Headers = map[string][]string{s.headerName: {s.headerValue}}
	}
	if s.Cause != nil {
		filter.Causes = []inspect.Cause{*s.Cause}
	}
	return filter
}

// IsMatch reports whether a pause or a cancellation can select as the search does.
func (s search) IsMatch() bool { return s.Error == "" && s.Cause == nil }

func (s search) match() (inspect.Match, error) {
	if !s.IsMatch() {
		return inspect.Match{}, badInput("Jobs cannot be paused or cancelled by their error. Select them by id, kind or header.")
	}
	match := inspect.Match{ID: s.ID, Kind: s.Kind, All: !s.IsSet()}
	if s.Header != "" {
		match.Header = map[string]string{s.headerName: s.headerValue}
	}
	return match, nil
}

func (s search) pairs() []string {
	pairs := []string{"id", s.ID, "kind", s.Kind, "header", s.Header, "error", s.Error}
	if c := s.Cause; c != nil {
		pairs = append(pairs, "of-kind", c.Kind, "of-reason", string(c.Reason), "of-error", c.Pattern)
	}
	return pairs
}

// Terms words the search for a person.
func (s search) Terms() []string { return s.terms(s.Header, s.Error) }

// logged leaves out the header's value and the error's text, which may be private.
func (s search) logged() string {
	if !s.IsSet() {
		return "all"
	}
	if s.Cause != nil {
		s.Cause = &inspect.Cause{Kind: s.Cause.Kind, Reason: s.Cause.Reason, Pattern: "…"}
	}
	return strings.Join(s.terms(s.headerName+"=…", "…"), ", ")
}

func (s search) terms(header, errorText string) (terms []string) {
	for _, term := range [][3]string{{s.ID, "id", s.ID}, {s.Kind, "kind", s.Kind}, {s.Header, "header", header}, {s.Error, "error with", errorText}} {
		if term[0] != "" {
			terms = append(terms, fmt.Sprintf("%s “%s”", term[1], term[2]))
		}
	}
	if c := s.Cause; c != nil {
		terms = append(terms, fmt.Sprintf("kind “%s”", c.Kind), fmt.Sprintf("reason “%s”", c.Reason), fmt.Sprintf("error like “%s”", c.Pattern))
	}
	return terms
}
