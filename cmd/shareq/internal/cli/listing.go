package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/letters"
)

// jobJSON is what all listed jobs have in common.
type jobJSON struct {
	ID         string    `json:"id"`
	Kind       string    `json:"kind"`
	Tenant     string    `json:"tenant,omitempty"`
	Queue      string    `json:"queue"`
	Attempts   int       `json:"attempts"`
	EnqueuedAt time.Time `json:"enqueued_at,omitzero"`
	Source     string    `json:"source"`

	Key         string          `json:"key,omitempty"`
	KeyBase64   []byte          `json:"key_base64,omitempty"`
	Headers     []headerJSON    `json:"headers,omitempty"`
	Args        json.RawMessage `json:"args,omitempty"` // never decoded, so that numbers keep their digits
	ValueBase64 []byte          `json:"value_base64,omitempty"`
	sealJSON
}

type sealJSON struct {
	Sealed   bool   `json:"sealed,omitempty"`
	Unopened string `json:"unopened,omitempty"` // why some values are left out, or still sealed
}

func newSealJSON(isSealed bool, unopened error) sealJSON {
	return sealJSON{Sealed: isSealed, Unopened: display.Unopened(unopened)}
}

type headerJSON struct {
	Name        string `json:"name"`
	Value       string `json:"value"`
	ValueBase64 []byte `json:"value_base64,omitempty"`
}

func newJobJSON(m shareq.Message) jobJSON {
	job := jobJSON{ID: m.ID, Kind: m.Kind, Tenant: m.Tenant(), Queue: m.Queue, Attempts: m.Attempt, EnqueuedAt: m.EnqueuedAt.UTC(), Source: m.Source.String()}
	job.Key, job.KeyBase64 = textOrBytes(m.Key)
	for _, h := range m.Headers {
		header := headerJSON{Name: h.Key}
		header.Value, header.ValueBase64 = textOrBytes(h.Value)
		job.Headers = append(job.Headers, header)
	}
	if isJSON(m.Value) && !m.Sealed() {
		job.Args = m.Value
	} else {
		job.ValueBase64 = m.Value
	}
	return job
}

func isJSON(value []byte) bool { return utf8.Valid(value) && json.Valid(value) }

func textOrBytes(data []byte) (string, []byte) {
	if utf8.Valid(data) {
		return string(data), nil
	}
	return "", data
}

// listing prints jobs as they are read.
type listing[T, J any] struct {
	plural string
	header []string
	row    func(T) []string
	asJSON func(T) J
	limit  int // negative until the user chooses
	paged  bool
	cursor string
}

const terminalRows = 100

func (l *listing[T, J]) addFlags(cmd *cobra.Command) {
	l.limit = -1
	cmd.Flags().Var(parsedFlag(&l.limit, parseCount), "limit", "print at most this `number`, or all for 0 (default: 100 in a terminal's table, else all)")
	cmd.Flags().BoolVar(&l.paged, "page", false, "print one sorted page of --limit (default 100), and the cursor of the next")
	l.addCursorFlag(cmd)
}

func (l *listing[T, J]) addCursorFlag(cmd *cobra.Command) {
	cmd.Flags().Var(parsedFlag(&l.cursor, parseName), "cursor", "print the page that this `cursor` from the page before leads to")
}

func (l *listing[T, J]) wantsPage() bool { return l.paged || l.cursor != "" }

func (l *listing[T, J]) printPage(c *console, read func(inspect.Page) ([]T, string, error)) error {
	items, next, err := read(inspect.Page{Limit: max(l.limit, 0), Cursor: l.cursor})
	if err != nil {
		return err
	}
	l.limit = 0
	err = l.print(c, func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	})
	if next != "" {
		c.notef("There are more: pass --cursor %s", next)
	}
	return err
}

func (l *listing[T, J]) print(c *console, items iter.Seq2[T, error]) error {
	if l.limit < 0 && !c.json && isTerminal(c.out) {
		l.limit = terminalRows
	}
	table := c.table(l.header...)
	var failure, firstUnreadable error
	printed, unreadable, more := 0, 0, false
	for item, err := range items {
		if errors.Is(err, letters.ErrUnreadable) {
			unreadable, firstUnreadable = unreadable+1, cmp.Or(firstUnreadable, err)
			continue
		}
		if failure, more = err, l.limit > 0 && printed == l.limit; failure != nil || more {
			break
		}
		if printed++; !c.json {
			table.row(l.row(item)...)
		} else if failure = printJSON(c, l.asJSON(item)); failure != nil {
			break
		}
	}
	if err := cmp.Or(table.flush(), failure); err != nil {
		return err
	}
	if unreadable > 0 {
		c.notef("Passed over %s, the first: %v", count(unreadable, "record"), firstUnreadable)
	}
	switch {
	case more:
		c.notef("There are more than %d; narrow the filter, or pass --limit 0.", printed)
	case printed == 0 && !c.json:
		c.notef("No %s match.", l.plural)
	}
	return nil
}

func parsePageSize(text string) (int, error) {
	if n, err := parseCount(text); err == nil && n > 0 {
		return n, nil
	}
	return 0, errors.New("it is not a whole number from 1 up")
}

func parseCount(text string) (int, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0, errors.New("it is not a whole number from 0 up")
	}
	return int(n), nil
}
