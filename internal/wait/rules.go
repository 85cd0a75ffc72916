package wait

import (
	"math"

	"github.com/shareq-go/shareq/internal/rule"
)

// unlimited is the limit of a rule that has been removed.
const unlimited = math.MaxInt

// Rules is what one worker knows. The zero value knows no task.
type Rules struct {
	byID  map[rule.ID]rule.Rule
	kinds map[string]bool
}

// NewRules takes a table with every kind that the worker has a handler for, also those without rules.
func NewRules(table rule.Table) Rules {
	r := Rules{byID: map[rule.ID]rule.Rule{}, kinds: map[string]bool{}}
	for kind, rules := range table {
		r.kinds[kind] = true
		for _, keyed := range rules {
			r.byID[keyed.ID] = keyed.Rule
		}
	}
	return r
}

// Knows reports whether the worker has a rule, or any worker would.
func (r Rules) Knows(id rule.ID) bool {
	_, known := r.byID[id]
	return known || (!id.Type.IsDeclared() && id.Name == "")
}

// inForce prefers the worker's own numbers to a record's, since a job may have waited through
// many deploys. A task that the worker has without the rule has had it removed.
func (r Rules) inForce(h *gateHead) rule.Rule {
	if own, known := r.byID[h.rule.ID]; known {
		return own
	}
	stored := h.rule
	if h.form == formEntry && stored.Type.IsDeclared() && r.kinds[h.kind] {
		stored.Limit = unlimited
	}
	return stored
}
