package inspect

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
)

const defaultPageSize, maxPageSize = 100, 10_000

// Page asks for one part of a listing.
type Page struct {
	Limit  int    // 100 by default, and at most 10,000
	Cursor string // as the page before returned it; "" for the first

	// MaxValueBytes, if set, bounds a page's memory: a job's Value that is larger is left out.
	MaxValueBytes int

	// Progress, if set, is told now and then how many records a search has read, and how many it may have to.
	Progress func(searched, total int64)
}

// openPage is a Page that has been checked.
type openPage struct {
	limit         int
	from          cursor
	maxValueBytes int
	report        func(searched, total int64)
}

func (p openPage) progress(searched, total int64) {
	if p.report != nil {
		p.report(searched, total)
	}
}

// cursor is where the next page of one listing begins.
type cursor struct {
	Listing string             `json:"l"`
	After   *sortKey           `json:"a,omitempty"`
	Offsets map[string][]int64 `json:"o,omitempty"` // by topic and partition
}

func (p Page) open(listing string) (openPage, error) {
	if p.Limit < 0 || p.Limit > maxPageSize {
		return openPage{}, fmt.Errorf("the limit %d is not between 1 and %d", p.Limit, maxPageSize)
	}
	from := cursor{Listing: listing}
	if text := strings.TrimSpace(p.Cursor); text != "" {
		data, err := base64.RawURLEncoding.DecodeString(text)
		if from.Listing = ""; err != nil || json.Unmarshal(data, &from) != nil || from.Listing != listing {
			return openPage{}, fmt.Errorf("%.40q is not the cursor of a page of %s", text, listing)
		}
	}
	return openPage{cmp.Or(p.Limit, defaultPageSize), from, p.MaxValueBytes, p.Progress}, nil
}

func (c cursor) String() string {
	data, _ := json.Marshal(c) // it always encodes
	return base64.RawURLEncoding.EncodeToString(data)
}

// sortKey is an item's place in a listing.
type sortKey struct {
	Micros    int64  `json:"t"`
	Name      string `json:"n"`
	Partition int32  `json:"p,omitempty"`
	Offset    int64  `json:"o,omitempty"`
}

func (k sortKey) compare(other sortKey) int {
	if k.Micros != other.Micros { // the usual case, a million times for a page
		return cmp.Compare(k.Micros, other.Micros)
	}
	return cmp.Or(strings.Compare(k.Name, other.Name), cmp.Compare(k.Partition, other.Partition), cmp.Compare(k.Offset, other.Offset))
}

// firstItems keeps the first of the items that it is given in any order, and one more.
type firstItems[T any] struct {
	limit int
	after *sortKey
	keys  []sortKey
	items []T
}

func (f *firstItems[T]) full() bool { return len(f.keys) > f.limit }

func (f *firstItems[T]) wants(key sortKey) bool {
	return (f.after == nil || key.compare(*f.after) > 0) && (!f.full() || key.compare(f.keys[f.limit]) <= 0)
}

// add reports whether the item is kept, and calls build only then.
func (f *firstItems[T]) add(key sortKey, build func() T) bool {
	if !f.wants(key) {
		return false
	}
	i, _ := slices.BinarySearchFunc(f.keys, key, sortKey.compare)
	kept := min(len(f.keys), f.limit)
	f.keys, f.items = slices.Insert(f.keys[:kept], i, key), slices.Insert(f.items[:kept], i, build())
	return true
}

func (f *firstItems[T]) page(from cursor) (items []T, next string) {
	if !f.full() {
		return f.items, ""
	}
	from.After = &f.keys[f.limit-1]
	return f.items[:f.limit], from.String()
}

func (p openPage) keep(m *shareq.Message) {
	if p.maxValueBytes > 0 && len(m.Value) > p.maxValueBytes {
		m.Value = nil
	}
	detach(m)
}

// detach lets go of the fetch that a message came in.
func detach(m *shareq.Message) { m.Key, m.Value, m.Headers = wire.Clone(m.Key, m.Value, m.Headers) }
