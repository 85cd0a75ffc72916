package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/shareq-go/shareq"
)

const maxCauses, maxPatternBytes = 1000, 200

// Cause is what dead letters that failed alike have in common.
type Cause struct {
	Kind   string
	Reason shareq.Reason

	// Pattern is the start of the error, with "…" for each word that has a digit, such as
	// an id, an address or a duration. A number after "status", "code" or "HTTP" stays.
	Pattern string
}

// LetterGroup is the dead letters of one cause that are neither replayed nor purged.
type LetterGroup struct {
	Cause
	Count       int64
	First, Last time.Time // when they failed
}

// DeadLetterGroups returns the groups, the largest first, and the number of letters in none:
// the broker's own, and those of causes after the first 1,000. It reads as [Inspector.Stats] does.
func (in *Inspector) DeadLetterGroups(ctx context.Context) (groups []LetterGroup, others int64, err error) {
	view, err := in.viewLetters(ctx)
	if err == nil {
		err = view.count(ctx)
	}
	if err != nil {
		return nil, 0, err
	}
	var causes []Cause
	var sums [maxCauses + 1]struct{ count, first, last int64 }
	for _, box := range view.boxes {
		causes = view.tallies[box.topic].causes
		box.eachCounted(view.tallies[box.topic], Filter{}, func(_ int32, l *countedLetter) {
			sum := &sums[l.cause]
			if sum.count++; sum.count == 1 {
				sum.first, sum.last = l.failedAt, l.failedAt
			}
			sum.first, sum.last = min(sum.first, l.failedAt), max(sum.last, l.failedAt)
		})
	}
	for i, cause := range causes {
		if sum := sums[i]; i != unknownCause && sum.count > 0 {
			groups = append(groups, LetterGroup{cause, sum.count, time.UnixMicro(sum.first), time.UnixMicro(sum.last)})
		}
	}
	slices.SortStableFunc(groups, func(a, b LetterGroup) int { return cmp.Compare(b.Count, a.Count) })
	return groups, sums[unknownCause].count, nil
}

func causeOf(kind string, reason shareq.Reason, errorText string) Cause {
	var pattern strings.Builder
	previous := ""
	for word := range strings.FieldsSeq(errorText) {
		if pattern.Len() >= maxPatternBytes {
			break
		}
		if previous != "" {
			pattern.WriteByte(' ')
		}
		if strings.ContainsFunc(word, unicode.IsDigit) && !introducesCode(previous) {
			pattern.WriteString("…" + word[len(strings.TrimRight(word, ":,;")):])
		} else {
			pattern.WriteString(word)
		}
		previous = word
	}
	return Cause{kind, reason, strings.ToValidUTF8(pattern.String()[:min(pattern.Len(), maxPatternBytes)], "\uFFFD")}
}

func introducesCode(word string) bool {
	word = strings.TrimSuffix(word, ":")
	return strings.EqualFold(word, "status") || strings.EqualFold(word, "code") || strings.EqualFold(word, "http")
}

// unknownCause is the number of a broker's letter, and of all causes after maxCauses.
const unknownCause = 0

// causeTable numbers causes, so that a letter's takes two bytes.
type causeTable struct {
	list    []Cause // it only grows, so a copy of the slice can be read without a lock
	numbers map[Cause]uint16
}

func newCauseTable() causeTable {
	return causeTable{list: make([]Cause, unknownCause+1), numbers: map[Cause]uint16{}}
}

func (t *causeTable) number(cause Cause) uint16 {
	number, known := t.numbers[cause]
	if !known && len(t.list) <= maxCauses {
		cause.Kind, cause.Reason = strings.Clone(cause.Kind), shareq.Reason(strings.Clone(string(cause.Reason)))
		number = uint16(len(t.list))
		t.list, t.numbers[cause] = append(t.list, cause), number
	}
	return number
}
