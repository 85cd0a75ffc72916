package rule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Table is the rules of each kind, in the order of their gates.
type Table map[string][]Keyed

// Holder is embedded in shareq.Mux. It has no exported method, so it gives the worker
// the mux's rules and users no new name.
type Holder struct{ table Table }

func (h *Holder) holder() *Holder { return h }

type embedsHolder interface{ holder() *Holder }

// Of returns a mux's rules.
func Of(mux embedsHolder) Table { return mux.holder().table }

// Add gives a mux the rules of a kind.
func Add(mux embedsHolder, kind string, rules []Keyed) {
	h := mux.holder()
	if len(rules) == 0 {
		return
	}
	if h.table == nil {
		h.table = Table{}
	}
	h.table[kind] = slices.SortedFunc(slices.Values(rules), func(a, b Keyed) int { return a.Compare(b.ID) })
}

// Check reports the rules that contradict each other.
func (t Table) Check() error {
	type use struct {
		kind string
		rule Rule
	}
	var problems []error
	first := map[ID]use{}
	for _, kind := range slices.Sorted(maps.Keys(t)) {
		rules := t[kind]
		if len(rules) > 1 && rules[1].Type.ForLife() {
			problems = append(problems, fmt.Errorf("task %q: keep only one WithUnique or WithDebounce", kind))
			continue
		}
		for _, r := range rules {
			switch earlier, used := first[r.ID]; {
			case !used:
				first[r.ID] = use{kind, r.Rule}
			case earlier.kind == kind:
				problems = append(problems, fmt.Errorf("task %q has %v twice; give each a name of its own", kind, r.ID))
			case earlier.rule != r.Rule:
				problems = append(problems, fmt.Errorf("tasks %q and %q share %v, but give it different numbers", earlier.kind, kind, r.ID))
			default:
				first[r.ID] = use{kind, r.Rule}
			}
		}
	}
	return errors.Join(problems...)
}
