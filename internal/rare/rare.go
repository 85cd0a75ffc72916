// Package rare marks the branches that only an unlucky order of events reaches. A campaign of the
// simulation fails if it has missed one, since its passing would then say nothing about that branch.
package rare

import "sync/atomic"

// Branch is one marked branch.
type Branch struct {
	name    string
	reached atomic.Bool
}

var all []*Branch

// Mark returns a new branch. Call it only to initialise a package's variable.
func Mark(name string) *Branch {
	b := &Branch{name: name}
	all = append(all, b)
	return b
}

// Reach notes that the branch has been taken.
func (b *Branch) Reach() { b.reached.Store(true) }

// Missed returns the names of the branches that the process has never taken.
func Missed() (names []string) {
	for _, b := range all {
		if !b.reached.Load() {
			names = append(names, b.name)
		}
	}
	return names
}
