package wait

import "hash/maphash"

// table finds things by an id that each of them has. Half of a Go map's places can be empty, and each repeats its key.
// This has only a small reference in each, and finds it by linear probing; see BenchmarkFinished, and bench's workload "sleeping".
//
// The zero reference is none, and the zero value is empty. Each method is given the way from a reference to its id.
type table[R comparable] struct {
	slots []R
	count int
}

type idFunc[R any] func(R) [12]byte

// find returns the slot that has an id, or else the empty one that would get it.
func (t *table[R]) find(id [12]byte, idOf idFunc[R]) (slot int) {
	var none R
	slot = int(maphash.Comparable(seeds[0], id) % uint64(len(t.slots)))
	for t.slots[slot] != none && idOf(t.slots[slot]) != id {
		slot = (slot + 1) % len(t.slots)
	}
	return slot
}

func (t *table[R]) get(id [12]byte, idOf idFunc[R]) (ref R) {
	if t.count > 0 {
		ref = t.slots[t.find(id, idOf)]
	}
	return ref
}

// put adds a reference, or replaces the one with the same id.
func (t *table[R]) put(ref R, idOf idFunc[R]) {
	if 4*(t.count+1) > 3*len(t.slots) {
		t.resize(idOf)
	}
	var none R
	slot := t.find(idOf(ref), idOf)
	if t.slots[slot] == none {
		t.count++
	}
	t.slots[slot] = ref
}

// remove takes an id that the table has. It places anew the references that follow, since a search for one would now end before it.
func (t *table[R]) remove(id [12]byte, idOf idFunc[R]) {
	var none R
	slot := t.find(id, idOf)
	t.slots[slot] = none
	t.count--
	for slot = (slot + 1) % len(t.slots); t.slots[slot] != none; slot = (slot + 1) % len(t.slots) {
		ref := t.slots[slot]
		t.slots[slot] = none
		t.slots[t.find(idOf(ref), idOf)] = ref
	}
	if len(t.slots) > shrinkFrom && t.count < len(t.slots)/8 {
		t.resize(idOf)
	}
}

// resize leaves half of the slots empty.
func (t *table[R]) resize(idOf idFunc[R]) {
	old := *t
	t.slots = make([]R, 2*t.count+8)
	for ref := range old.all {
		t.slots[t.find(idOf(ref), idOf)] = ref
	}
}

// all yields the references in no order. The table must not change meanwhile.
func (t *table[R]) all(yield func(R) bool) {
	var none R
	for _, ref := range t.slots {
		if ref != none && !yield(ref) {
			return
		}
	}
}
