package inspect

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/timer"
	"github.com/shareq-go/shareq/internal/wire"
)

const defaultPageSize, maxPageSize = 100, 10_000

// Page asks for one part of a listing.
type Page struct {
	Limit  int    // 100 by default, and at most 10,000
	Cursor string // as the page before returned it; "" for the first
}

// cursor is where the next page of one listing begins.
type cursor struct {
	Listing string             `json:"l"`
	After   *sortKey           `json:"a,omitempty"`
	Offsets map[string][]int64 `json:"o,omitempty"` // by topic and partition
}

func (p Page) open(listing string) (limit int, from cursor, err error) {
	if p.Limit < 0 || p.Limit > maxPageSize {
		return 0, from, fmt.Errorf("the limit %d is not between 1 and %d", p.Limit, maxPageSize)
	}
	from.Listing = listing
	if text := strings.TrimSpace(p.Cursor); text != "" {
		data, err := base64.RawURLEncoding.DecodeString(text)
		if from.Listing = ""; err != nil || json.Unmarshal(data, &from) != nil || from.Listing != listing {
			return 0, from, fmt.Errorf("%.40q is not the cursor of a page of %s", text, listing)
		}
	}
	return cmp.Or(p.Limit, defaultPageSize), from, nil
}

func (c cursor) String() string {
	data, _ := json.Marshal(c) // it always encodes
	return base64.RawURLEncoding.EncodeToString(data)
}

// sortKey is an item's place in a listing.
type sortKey struct {
	Micros int64  `json:"t"`
	Name   string `json:"n"`
}

func (k sortKey) compare(other sortKey) int {
	return cmp.Or(cmp.Compare(k.Micros, other.Micros), cmp.Compare(k.Name, other.Name))
}

// firstItems keeps the first of the items that it is given in any order, and one more.
type firstItems[T any] struct {
	limit int
	after *sortKey
	keys  []sortKey
	items []T
}

// add reports whether the item is kept, and calls build only then.
func (f *firstItems[T]) add(key sortKey, build func() T) bool {
	i, _ := slices.BinarySearchFunc(f.keys, key, sortKey.compare)
	if i > f.limit || (f.after != nil && key.compare(*f.after) <= 0) {
		return false
	}
	kept := min(len(f.keys), f.limit)
	f.keys, f.items = slices.Insert(f.keys[:kept], i, key), slices.Insert(f.items[:kept], i, build())
	return true
}

func (f *firstItems[T]) page(from cursor) (items []T, next string) {
	if len(f.items) <= f.limit {
		return f.items, ""
	}
	from.After = &f.keys[f.limit-1]
	return f.items[:f.limit], from.String()
}

// detach lets go of the fetch that a message came in.
func detach(m *shareq.Message) { m.Key, m.Value, m.Headers = wire.Clone(m.Key, m.Value, m.Headers) }

// DeadLetterPage returns a page of what [Inspector.DeadLetters] yields, newest first, and the
// cursor of the next, or "". It reads all the letters, and passes over those that it cannot.
func (in *Inspector) DeadLetterPage(ctx context.Context, filter Filter, page Page) (letters []Letter, next string, err error) {
	limit, from, err := page.open("dead letters")
	if err != nil {
		return nil, "", err
	}
	first := firstItems[Letter]{limit: limit, after: from.After}
	for letter, err := range in.DeadLetters(ctx, filter) {
		if errors.Is(err, ErrUnreadable) {
			continue
		}
		if err != nil {
			return nil, "", err
		}
		first.add(sortKey{-letter.FailedAt.UnixMicro(), letter.Position.String()}, func() Letter {
			detach(&letter.Message)
			return letter
		})
	}
	letters, next = first.page(from)
	return letters, next, nil
}

// TimerPage returns a page of what [Inspector.Timers] yields, the soonest due first and
// paused ones last, and the cursor of the next, or "". It reads all the timers.
func (in *Inspector) TimerPage(ctx context.Context, filter Filter, page Page) (timers []Timer, next string, err error) {
	limit, from, err := page.open("timers")
	if err == nil {
		err = in.checkTimers(ctx, filter, kmsg.ACLOperationRead)
	}
	if err != nil {
		return nil, "", err
	}
	first := firstItems[Timer]{limit: limit, after: from.After}
	err = in.eachTimer(ctx, filter, func(t Timer, entry timer.Entry, _ wire.Copy) bool {
		first.add(sortKey{entry.Due.UnixMicro(), entry.Key}, func() Timer {
			detach(&t.Message)
			return t
		})
		return true
	})
	if err != nil {
		return nil, "", err
	}
	timers, next = first.page(from)
	return timers, next, nil
}
