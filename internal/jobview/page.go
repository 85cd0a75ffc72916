package jobview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"encoding/base64"
	"encoding/json"
)

// MaxPageSize is the most jobs of a page.
const MaxPageSize = 10_000

const defaultPageSize = 100

// Page has the fields of an inspect.Page.
type Page struct {
	Limit         int
	Cursor        string
	MaxValueBytes int
	Progress      func(searched, total int64)
}

// Cursor is where the next page of one listing begins.
type Cursor struct {
	Listing string             `json:"l"`
	Section int                `json:"s,omitempty"` // of a listing that has several, or the place in a list of ids
	After   *Key               `json:"a,omitempty"`
	Offsets map[string][]int64 `json:"o,omitempty"` // in a backlog, by topic and partition
}

// Open checks a page of a listing, and returns its limit and where it begins.
func (p Page) Open(listing string) (limit int, from Cursor, err error) {
	if p.Limit < 0 || p.Limit > MaxPageSize {
		return 0, from, fmt.Errorf("the limit %d is not between 1 and %d", p.Limit, MaxPageSize)
	}
	if text := strings.TrimSpace(p.Cursor); text == "" {
		from.Listing = listing
	} else if data, err := base64.RawURLEncoding.DecodeString(text); err != nil || json.Unmarshal(data, &from) != nil || from.Listing != listing || from.Section < 0 {
		return 0, from, fmt.Errorf("%.40q is not the cursor of a page of %s", text, listing)
	}
	return cmp.Or(p.Limit, defaultPageSize), from, nil
}

func (c Cursor) String() string {
	data, _ := json.Marshal(c) // it always encodes
	return base64.RawURLEncoding.EncodeToString(data)
}

// Key is an item's place in a listing.
type Key struct {
	Micros    int64  `json:"t"`
	Name      string `json:"n"`
	Partition int32  `json:"p,omitempty"`
	Offset    int64  `json:"o,omitempty"`
}

func (k Key) compare(other Key) int {
	if k.Micros != other.Micros { // the usual case, a million times for a page
		return cmp.Compare(k.Micros, other.Micros)
	}
	return cmp.Or(strings.Compare(k.Name, other.Name), cmp.Compare(k.Partition, other.Partition), cmp.Compare(k.Offset, other.Offset))
}

// First keeps the first Limit of the items that come after a key. They may be added in any order.
type First[T any] struct {
	Limit int
	After *Key
	Keys  []Key
	Items []T
}

// IsFull reports whether there may be more items than are kept.
func (f *First[T]) IsFull() bool { return len(f.Keys) == f.Limit }

func (f *First[T]) wants(key Key) bool {
	return (f.After == nil || key.compare(*f.After) > 0) && (!f.IsFull() || key.compare(f.Keys[f.Limit-1]) < 0)
}

// Add reports whether the item is kept, and calls build only then.
func (f *First[T]) Add(key Key, build func() T) bool {
	if !f.wants(key) {
		return false
	}
	i, _ := slices.BinarySearchFunc(f.Keys, key, Key.compare)
	kept := min(len(f.Keys), f.Limit-1)
	f.Keys, f.Items = slices.Insert(f.Keys[:kept], i, key), slices.Insert(f.Items[:kept], i, build())
	return true
}
