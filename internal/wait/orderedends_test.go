package wait

import (
	"testing"
	"time"

	"github.com/shareq-go/shareq/internal/rule"
)

var inOrder = rule.Rule{ID: rule.ID{Type: rule.Ordered}, Limit: 1}

// endUnremembered gives a permit back as a job without steps does.
func (s *story) endUnremembered(id string) {
	job := s.sent[id]
	s.write(Return{Permit: job.Permits[0], Job: &job})
}

func TestAnOrderedGateSendsNoJobAgainWhoseEndItWasTold(t *testing.T) {
	for name, meanwhile := range map[string]func(*story){
		"the same owner": func(*story) {}, "the next owner": (*story).takeOver, "one from a snapshot": func(s *story) { s.restore() },
		"the backlog has passed the end": func(s *story) { s.NotePassed(noon) },
	} {
		for _, comesLate := range []bool{false, true} {
			s := newStory(t, Gates)
			s.enter(inOrder, "", 0)
			s.enter(inOrder, "", 1)
			if !comesLate {
				s.enter(inOrder, "", 0)
			}
			s.want("0")
			s.succeed("0")
			s.want("1")
			if comesLate {
				s.enter(inOrder, "", 0)
			}
			s.enter(inOrder, "", 2)
			meanwhile(s)
			s.want()
			s.endUnremembered("1")
			if sent := s.settle(); len(sent) != 1 || sent[0] != "2" {
				t.Errorf("%s, and the second entry comes late %v: %q are sent, want only 2", name, comesLate, sent)
			}
		}
	}
}

func TestABusyOrderedGateForgetsItsEnds(t *testing.T) {
	s := newStory(t, Gates)
	for number := range int64(4) {
		s.enter(inOrder, "", number)
	}
	s.want("0")
	s.succeed("0")
	s.want("1")
	s.pass(time.Second)
	s.succeed("1")
	s.want("2")
	s.NotePassed(noon)
	s.want()
	s.takeOver()
	for g := range s.Gates(s.now) {
		if g.Remembered != 1 || g.Taken != 1 {
			t.Errorf("the gate remembers %d ends, and %d of its limit is taken", g.Remembered, g.Taken)
		}
	}
	s.wantCounts(Counts{Waiting: 1, Holding: 1})
}
