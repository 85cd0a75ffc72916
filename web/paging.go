package web

import (
	"slices"
	"strings"

	"strconv"
)

const (
	pageSize = 50

	// keptCursors is how many pages one can go back, before the way leads to the first.
	keptCursors = 20
)

// paging is where a page stands in its list. Cursors lead only forward, so its address has those of the pages before it.
type paging struct {
	cursor string
	trail  []string // the cursors of the pages before, but for the first page's
	before int      // items on those pages
	next   string
}

func (r *request) paging() paging {
	before, _ := strconv.ParseUint(r.param("from"), 10, 31) // it is only shown
	return paging{cursor: r.param("after"), trail: strings.FieldsFunc(r.param("back"), func(c rune) bool { return c == '.' }), before: int(before)}
}

// IsFirst reports whether this is the first page.
func (p paging) IsFirst() bool { return p.cursor == "" }

func (p paging) pairs() []string {
	if p.IsFirst() {
		return nil
	}
	return []string{"after", p.cursor, "back", strings.Join(p.trail, "."), "from", strconv.Itoa(p.before)}
}

func (p paging) following() paging {
	trail := p.trail
	if !p.IsFirst() {
		trail = append(slices.Clip(trail[max(len(trail)+1-keptCursors, 0):]), p.cursor)
	}
	return paging{cursor: p.next, trail: trail, before: p.before + pageSize}
}

// previous reports false on the first page, and where the trail does not reach.
func (p paging) previous() (paging, bool) {
	if last := len(p.trail) - 1; last >= 0 {
		return paging{cursor: p.trail[last], trail: p.trail[:last], before: max(p.before-pageSize, 0)}, true
	}
	return paging{}, !p.IsFirst() && p.before <= pageSize
}

// pageLinks has "" for each page that there is no way to.
type pageLinks struct{ First, Previous, Here, Next string }

func (p paging) links(link func(pairs ...string) string) pageLinks {
	links := pageLinks{Here: link(p.pairs()...)}
	if p.before > pageSize {
		links.First = link()
	}
	if previous, ok := p.previous(); ok {
		links.Previous = link(previous.pairs()...)
	}
	if p.next != "" {
		links.Next = link(p.following().pairs()...)
	}
	return links
}
