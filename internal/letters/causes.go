package letters

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/jobview"
)

const maxCauses = 1000

// Group is the pending letters of one cause.
type Group struct {
	jobview.Cause
	Count       int64
	First, Last time.Time // when they failed
}

// Groups returns the largest first, and the number of letters in none: the broker's own, and those of causes after maxCauses.
func (v *Snapshot) Groups(ctx context.Context) (groups []Group, others int64, err error) {
	if err := v.count(ctx); err != nil {
		return nil, 0, err
	}
	var causes []jobview.Cause
	var sums [maxCauses + 1]struct{ count, first, last int64 }
	for _, box := range v.boxes {
		counted := v.tallies[box.topic]
		causes = counted.causes
		for _, span := range box.spans {
			for _, l := range counted.letters[span.Partition] {
				if !box.has(counted, pending, span, &l) {
					continue
				}
				sum := &sums[l.cause]
				if sum.count == 0 {
					sum.first, sum.last = l.failedAt, l.failedAt
				}
				sum.count++
				sum.first, sum.last = min(sum.first, l.failedAt), max(sum.last, l.failedAt)
			}
		}
	}
	for i, cause := range causes {
		if sum := sums[i]; i != unknownCause && sum.count > 0 {
			groups = append(groups, Group{Cause: cause, Count: sum.count, First: time.UnixMicro(sum.first), Last: time.UnixMicro(sum.last)})
		}
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Count, a.Count) })
	return groups, sums[unknownCause].count, nil
}

// unknownCause is the number of a broker's letter, and of all causes after maxCauses.
const unknownCause = 0

// causeTable numbers causes, so that a letter's takes two bytes.
type causeTable struct {
	list    []jobview.Cause // it only grows, so a copy of the slice can be read without a lock
	numbers map[jobview.Cause]uint16
}

func newCauseTable() causeTable {
	return causeTable{list: make([]jobview.Cause, unknownCause+1), numbers: map[jobview.Cause]uint16{}}
}

func (t *causeTable) number(cause jobview.Cause) uint16 {
	number, known := t.numbers[cause]
	if !known && len(t.list) <= maxCauses {
		cause.Kind, cause.Reason = strings.Clone(cause.Kind), shareq.Reason(strings.Clone(string(cause.Reason)))
		number = uint16(len(t.list))
		t.list, t.numbers[cause] = append(t.list, cause), number
	}
	return number
}
