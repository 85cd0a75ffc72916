package shareq

import (
	"slices"
	"time"
)

// Periodic is a job that a worker enqueues at every tick of a schedule.
type Periodic struct {
	Name  string // unique in its mux; the id of each job is made from it and the tick
	Kind  string
	Value []byte
	Next  func(after time.Time) time.Time // the first tick later than after; zero if there is none
}

// Periodics returns the periodic jobs that are registered.
func (m *Mux) Periodics() []Periodic { return slices.Clone(m.periodic) }
