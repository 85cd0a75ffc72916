package rule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Table is the rules of each kind, in the order of their gates.
type Table map[string][]Keyed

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
