package inspect

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/internal/wire"
)

// Match selects the jobs to cancel or pause: those that have all that it names, or All.
// One that names nothing is an error, so that an id which is empty by mistake does no harm.
type Match struct {
	ID     string
	Kind   string
	Tenant string
	Batch  string // selects its members, and not its callback

	// Header has the value of each header that it names. Both are compared exactly, and
	// with the header that [shareq.Message.Header] returns.
	Header map[string]string

	All bool
}

// String describes the jobs, as in `jobs with kind "email.send"`.
func (m Match) String() string {
	var parts []string
	if m.ID != "" {
		parts = append(parts, "id "+strconv.Quote(m.ID))
	}
	if m.Kind != "" {
		parts = append(parts, "kind "+strconv.Quote(m.Kind))
	}
	if m.Tenant != "" {
		parts = append(parts, "tenant "+strconv.Quote(m.Tenant))
	}
	if m.Batch != "" {
		parts = append(parts, "batch "+strconv.Quote(m.Batch))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Header)) {
		parts = append(parts, "header "+strconv.Quote(name+"="+m.Header[name]))
	}
	switch {
	case len(parts) > 0:
		return "jobs with " + strings.Join(parts, " and ")
	case m.All:
		return "all jobs"
	}
	return "no jobs"
}

func (m Match) stored() (control.Match, error) {
	stored := control.Match{ID: strings.TrimSpace(m.ID), Kind: strings.TrimSpace(m.Kind), Batch: strings.TrimSpace(m.Batch), Header: m.Header}
	tenant := strings.TrimSpace(m.Tenant)
	if tenant != "" { // as a header, which workers of every release can match
		stored.Header = map[string]string{}
		maps.Copy(stored.Header, m.Header)
		stored.Header[wire.HeaderTenant] = tenant
	}
	texts := slices.Concat([]string{m.ID, m.Kind, m.Tenant, m.Batch}, slices.Collect(maps.Keys(m.Header)), slices.Collect(maps.Values(m.Header)))
	switch {
	case (m.ID != "" && stored.ID == "") || (m.Kind != "" && stored.Kind == "") || (m.Batch != "" && stored.Batch == ""), m.Tenant != "" && tenant == "":
		return stored, errors.New("the match has a blank ID, Kind, Tenant or Batch")
	case stored.All() && !m.All:
		return stored, errors.New("the match is empty; give an ID, a Kind, a Tenant, a Batch or a Header, or set All")
	case !stored.All() && m.All:
		return stored, errors.New("the match has All and also names jobs; choose one")
	case slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }):
		return stored, errors.New("the match has text that is not UTF-8")
	case len(stored.String()) > control.MaxMatchBytes:
		return stored, fmt.Errorf("the match is over the limit of %d bytes", control.MaxMatchBytes)
	}
	return stored, nil
}

func matchOf(stored control.Match) Match {
	m := Match{ID: stored.ID, Kind: stored.Kind, Tenant: stored.Header[wire.HeaderTenant], Batch: stored.Batch, All: stored.All()}
	for name, value := range stored.Header {
		if name == wire.HeaderTenant && m.Tenant != "" {
			continue
		}
		if m.Header == nil {
			m.Header = map[string]string{}
		}
		m.Header[name] = value
	}
	return m
}
