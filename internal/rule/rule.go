// Package rule is the rules that hold across all workers of a queue and group. It has
// only plain values, which tasks declare and package wait enforces.
package rule

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// MaxKeyBytes is the longest key that a key function may return.
const MaxKeyBytes = 512

// Type is a sort of rule. Its values are stored, and a job passes its gates in their order.
type Type uint8

// The types.
const (
	Ordered Type = 1 + iota
	Unique
	Debounce
	Concurrency
	Rate

	// Batch is the wait of a callback for its members. It has no permit, and comes first.
	Batch

	// Steps is no rule with gates. It names the homes of jobs with steps, wherever those are shown beside gates.
	Steps
	// Turn is the wait of a job in a fair queue for a slot. It has a gate for each tenant, and comes last.
	Turn
)

var typeNames = [...]string{
	Ordered: "ordered", Unique: "unique", Debounce: "debounce", Concurrency: "concurrency", Rate: "rate",
	Batch: "batch", Steps: "steps", Turn: "turn",
}

// Known reports whether this release has gates of the type.
func (t Type) Known() bool { return Ordered <= t && t <= Turn && t != Steps }

// IsLimit reports whether rules of the type have a name and a number, and so can have costs, throttles and overrides.
func (t Type) IsLimit() bool { return t == Concurrency || t == Rate }

// ForLife reports whether a permit lasts until its job ends for good, and not for one run.
func (t Type) ForLife() bool { return t < Concurrency }

func (t Type) String() string {
	if !t.Known() && t != Steps {
		return fmt.Sprintf("Type(%d)", uint8(t))
	}
	return typeNames[t]
}

// ID tells rules apart. The name of a unique or debounce rule is its task's kind, and
// the rules that no task declares have none.
type ID struct {
	Type Type
	Name string
}

// Compare gives the order in which a job passes gates, which keeps two jobs from each
// waiting for the other's permit.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Type, other.Type), cmp.Compare(id.Name, other.Name))
}

func (id ID) String() string {
	switch id.Type {
	case Ordered:
		return "the queue's order"
	case Batch:
		return "the members of its batch"
	case Steps:
		return "its next run"
	case Turn:
		return "its tenant's turn"
	}
	return fmt.Sprintf("the %v rule %q", id.Type, id.Name)
}

// Rule is a rule with its numbers.
type Rule struct {
	ID
	Limit  int           // of the holders of one gate, or of their costs together
	Period time.Duration // a rate's period, a unique rule's window, or a debounce's quiet
	Most   time.Duration // of a debounce
}

// Order returns the rule of an ordered queue.
func Order() Rule { return Rule{ID: ID{Type: Ordered}, Limit: 1} }

// MaxWeight is the highest that a tenant of a fair queue may have.
const MaxWeight = 1_000_000

// Fairness returns the rule of a fair queue.
func Fairness() Rule { return Rule{ID: ID{Type: Turn}, Limit: math.MaxInt} }

// IsDeclared reports whether tasks declare rules of the type, so that a deploy can remove one.
func (t Type) IsDeclared() bool { return Unique <= t && t <= Rate }

// Keyed is a task's rule with its key function.
type Keyed struct {
	Rule

	// Key decodes a job's value and runs the user's code. It is nil if all jobs have one key.
	Key func(value []byte) (string, error)
	// Cost does the same. It is nil if every job costs 1.
	Cost func(value []byte) (int, error)
}
