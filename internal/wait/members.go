package wait

import (
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/shareq-go/shareq/internal/wire"
)

// Outcome is how a member of a batch has ended. If a fault or a replay gives it several, the lowest counts.
type Outcome uint8

// The outcomes. Their values are stored.
const (
	Succeeded Outcome = iota
	Dead
	Cancelled
	Skipped
)

const pageMembers = 256

// members is the outcomes that the log has for each index of a batch, as the bits of a byte.
type members struct {
	pages  map[int]*[pageMembers]byte // none is empty
	size   int                        // only the indexes below it count
	counts [Skipped + 1]int
}

func newMembers() members {
	return members{pages: map[int]*[pageMembers]byte{}, size: wire.MaxBatchMembers}
}

func (m *members) set(index int, outcome Outcome, present bool) {
	page := m.pages[index/pageMembers]
	if page == nil && !present {
		return
	}
	if page == nil {
		page = new([pageMembers]byte)
		m.pages[index/pageMembers] = page
	}
	outcomes := &page[index%pageMembers]
	m.count(index, *outcomes, -1)
	if present {
		*outcomes |= 1 << outcome
	} else {
		*outcomes &^= 1 << outcome
	}
	m.count(index, *outcomes, +1)
	if !present && *page == [pageMembers]byte{} {
		delete(m.pages, index/pageMembers)
	}
}

func (m *members) count(index int, outcomes byte, change int) {
	if outcomes != 0 && index < m.size {
		m.counts[bits.TrailingZeros8(outcomes)] += change
	}
}

func (m *members) setSize(size int) {
	if size == m.size {
		return
	}
	m.size = size
	clear(m.counts[:])
	for number, page := range m.pages {
		for i, outcomes := range page {
			m.count(number*pageMembers+i, outcomes, +1)
		}
	}
}

// all yields each index with each of its outcomes, which may be removed meanwhile.
func (m *members) all() iter.Seq2[int, Outcome] {
	return func(yield func(int, Outcome) bool) {
		for _, number := range slices.Sorted(maps.Keys(m.pages)) {
			for i, outcomes := range *m.pages[number] {
				for ; outcomes != 0; outcomes &= outcomes - 1 {
					if !yield(number*pageMembers+i, Outcome(bits.TrailingZeros8(outcomes))) {
						return
					}
				}
			}
		}
	}
}
