package wait

import (
	"hash/maphash"
	"iter"
	"math/bits"

	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

// idleGate is a gate that is nothing but one end. Most gates are, most of the time.
type idleGate struct {
	id, wait [12]byte
	ref      Ref
	at       int64
	job      wire.Identity
}

// idleGates is a hash table of idle gates and the types of their rules. Half of a Go map's places can be
// empty, so this keeps the gates side by side, and leaves only small slots empty; see BenchmarkFinished.
// The zero value is empty.
type idleGates struct {
	pages []*idlePage
	count int
	slots []int32 // a gate's number plus one, or 0; found by linear probing
}

const idlePageGates = 256

// idlePage has the types apart, since a gate with one more byte would take eight.
type idlePage struct {
	gates [idlePageGates]idleGate
	types [idlePageGates]rule.Type
}

func (t *idleGates) at(number int) (*idleGate, *rule.Type) {
	page := t.pages[number/idlePageGates]
	return &page.gates[number%idlePageGates], &page.types[number%idlePageGates]
}

// find returns the slot that has a gate, or else the empty one that would get it.
func (t *idleGates) find(id [12]byte) (slot int) {
	slot = int(maphash.Comparable(seeds[0], id) % uint64(len(t.slots)))
	for ; t.slots[slot] != 0; slot = (slot + 1) % len(t.slots) {
		if g, _ := t.at(int(t.slots[slot]) - 1); g.id == id {
			break
		}
	}
	return slot
}

// add takes a gate that the table does not have.
func (t *idleGates) add(g idleGate, of rule.Type) {
	if 2*(t.count+1) > len(t.slots) {
		t.resize()
	}
	if t.count == len(t.pages)*idlePageGates {
		t.pages = append(t.pages, new(idlePage))
	}
	place, placeOfType := t.at(t.count)
	*place, *placeOfType = g, of
	t.count++
	t.slots[t.find(g.id)] = int32(t.count)
}

// take removes a gate. The last gate gets its number.
func (t *idleGates) take(id [12]byte) (g idleGate, of rule.Type, found bool) {
	if t.count == 0 {
		return g, of, false
	}
	slot := t.find(id)
	number := t.slots[slot]
	if number == 0 {
		return g, of, false
	}
	place, placeOfType := t.at(int(number) - 1)
	g, of = *place, *placeOfType
	t.clearSlot(slot)
	t.count--
	if last, typeOfLast := t.at(t.count); last != place {
		t.slots[t.find(last.id)] = number
		*place, *placeOfType = *last, *typeOfLast
	}
	if spare := len(t.pages) - 1; t.count <= (spare-1)*idlePageGates {
		t.pages[spare] = nil
		t.pages = t.pages[:spare]
	}
	if len(t.slots) > shrinkFrom && t.count < len(t.slots)/16 {
		t.resize()
	}
	return g, of, true
}

// clearSlot places anew the gates that follow the slot, since a search for one would now end before it.
func (t *idleGates) clearSlot(slot int) {
	t.slots[slot] = 0
	for slot = (slot + 1) % len(t.slots); t.slots[slot] != 0; slot = (slot + 1) % len(t.slots) {
		number := t.slots[slot]
		g, _ := t.at(int(number) - 1)
		t.slots[slot] = 0
		t.slots[t.find(g.id)] = number
	}
}

func (t *idleGates) resize() {
	t.slots = make([]int32, 2<<bits.Len(uint(t.count+1)))
	for number := range t.count {
		g, _ := t.at(number)
		t.slots[t.find(g.id)] = int32(number + 1)
	}
}

func (t *idleGates) all() iter.Seq[*idleGate] {
	return func(yield func(*idleGate) bool) {
		for number := range t.count {
			if g, _ := t.at(number); !yield(g) {
				return
			}
		}
	}
}
