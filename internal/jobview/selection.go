package jobview

import (
	"time"
)

// Selection has the fields of an inspect.Selection.
type Selection struct {
	Jobs        int
	Kinds       map[string]int
	First, Last time.Time
}

// Add takes in a job, with the time at which it died or is due.
func (s *Selection) Add(kind string, at time.Time) {
	if s.Jobs == 0 {
		s.Kinds, s.First, s.Last = map[string]int{}, at, at
	}
	s.Jobs++
	s.Kinds[kind]++
	if at.Before(s.First) {
		s.First = at
	}
	if at.After(s.Last) {
		s.Last = at
	}
}
