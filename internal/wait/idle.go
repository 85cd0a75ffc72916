package wait

import (
	"iter"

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

// idleGates is the idle gates and the types of their rules, side by side. The zero value is empty.
type idleGates struct {
	pages []*idlePage
	count int
	byID  table[int32] // a gate's number plus one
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

func (t *idleGates) idOf(ref int32) [12]byte {
	g, _ := t.at(int(ref) - 1)
	return g.id
}

// add takes a gate that the table does not have.
func (t *idleGates) add(g idleGate, of rule.Type) {
	if t.count == len(t.pages)*idlePageGates {
		t.pages = append(t.pages, new(idlePage))
	}
	place, placeOfType := t.at(t.count)
	*place, *placeOfType = g, of
	t.count++
	t.byID.put(int32(t.count), t.idOf)
}

// take removes a gate. The last gate gets its number.
func (t *idleGates) take(id [12]byte) (g idleGate, of rule.Type, found bool) {
	number := t.byID.get(id, t.idOf)
	if number == 0 {
		return g, of, false
	}
	place, placeOfType := t.at(int(number) - 1)
	g, of = *place, *placeOfType
	t.byID.remove(id, t.idOf)
	t.count--
	if last, typeOfLast := t.at(t.count); last != place {
		*place, *placeOfType = *last, *typeOfLast
		t.byID.put(number, t.idOf)
	}
	if spare := len(t.pages) - 1; t.count <= (spare-1)*idlePageGates {
		t.pages[spare] = nil
		t.pages = t.pages[:spare]
	}
	return g, of, true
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
