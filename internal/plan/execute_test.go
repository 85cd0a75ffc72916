package plan

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/shareq-go/shareq/internal/partlog"
	"github.com/shareq-go/shareq/internal/wire"
)

type named string

func (named) Encode(int) (partlog.Write, error) { return partlog.Write{}, nil }

// script is a host whose tries end when a test says so.
type script struct {
	t       *testing.T
	givesUp bool
	tries   map[Record]func(wire.Position, error)
	again   func()
	story   []string
}

func start(t *testing.T, stages ...[]Write) *script {
	s := &script{t: t, tries: map[Record]func(wire.Position, error){}}
	Execute(Plan{Stages: stages}, s)
	return s
}

func (s *script) Start(w *Write, done func(wire.Position, error)) {
	if s.tries[w.Record] != nil {
		s.t.Errorf("%v is sent again while a try is under way", w.Record)
	}
	s.tries[w.Record], s.story = done, append(s.story, fmt.Sprint("try ", w.Record))
}

func (s *script) Finished(w *Write, _ wire.Position, err error) {
	if err != nil {
		s.story = append(s.story, fmt.Sprint("leave out ", w.Record))
	}
}

func (s *script) Retries(_ *Write, _ error, again func()) bool {
	s.again = again
	return !s.givesUp
}

func (s *script) Done(failed *Write, _ error) {
	if failed != nil {
		s.story = append(s.story, fmt.Sprint("give up at ", failed.Record))
	} else {
		s.story = append(s.story, "done")
	}
}

func (s *script) answer(record named, err error) {
	done := s.tries[record]
	delete(s.tries, record)
	done(wire.Position{}, err)
}

// want checks what has happened since the last call.
func (s *script) want(story ...string) {
	s.t.Helper()
	if !slices.Equal(story, s.story) {
		s.t.Fatalf("-want +got:\n%s", cmp.Diff(story, s.story))
	}
	s.story = nil
}

var errNoLeader = errors.New("no leader")

func TestAPlanWithoutStagesIsDoneAtOnce(t *testing.T) { start(t).want("done") }

func TestAStageBeginsOnceAllBeforeItIsWritten(t *testing.T) {
	s := start(t, []Write{{Record: named("a")}, {Record: named("b")}}, []Write{{Record: named("c")}})
	s.want("try a", "try b")
	s.answer("a", errNoLeader)
	if s.again != nil {
		t.Fatal("the stage is tried again while b is under way")
	}
	s.answer("b", nil)
	s.want()
	s.again()
	s.want("try a")
	s.answer("a", nil)
	s.want("try c")
	s.answer("c", nil)
	s.want("done")
}

func TestAPlanThatIsGivenUpWritesNoLaterStage(t *testing.T) {
	s := start(t, []Write{{Record: named("a")}}, []Write{{Record: named("b")}})
	s.givesUp = true
	s.answer("a", errNoLeader)
	s.want("try a", "give up at a")
}

func TestARecordThatIsTooLargeIsReplacedOrLeftOut(t *testing.T) {
	s := start(t, []Write{{Record: named("whole"), Smaller: named("bare"), Optional: true}})
	s.answer("whole", errNoLeader)
	s.again()
	s.answer("whole", kerr.MessageTooLarge)
	s.answer("bare", kerr.RecordListTooLarge)
	s.want("try whole", "try whole", "try bare", "leave out bare", "done")
}
