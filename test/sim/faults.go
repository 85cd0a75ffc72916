package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// FaultKind is a way to do harm.
type FaultKind string

// The kinds. The first five strike one worker.
const (
	Kill   FaultKind = "kill"
	Stop   FaultKind = "stop" // gracefully
	Freeze FaultKind = "freeze"
	Cut    FaultKind = "cut"  // its connections break, and it connects again
	Hang   FaultKind = "hang" // its connections carry nothing, and then all that they have held

	Outage      FaultKind = "outage" // as Cut and then Hang, for all workers
	MoveLeaders FaultKind = "move leaders"
	SlowWrites  FaultKind = "slow writes" // to a topic arrive when the fault ends
	DenyWrites  FaultKind = "deny writes"
)

// Forever is the length of a fault whose worker does not come back.
const Forever = 1000 * time.Hour

// Fault is one injection.
type Fault struct {
	Kind       FaultKind
	At, Length time.Duration
	Worker     int
	Topic      string
}

func (f Fault) String() string {
	switch f.Kind {
	case Outage, MoveLeaders:
		return fmt.Sprintf("at %v: %s for %v", f.At, f.Kind, f.Length)
	case SlowWrites, DenyWrites:
		return fmt.Sprintf("at %v: %s to %s for %v", f.At, f.Kind, f.Topic, f.Length)
	}
	return fmt.Sprintf("at %v: %s worker %d for %v", f.At, f.Kind, f.Worker, f.Length)
}

// Names returns those of the scenario's queue.
func (s *Scenario) Names() topology.Set {
	names := topology.For("jobs", "")
	names.Ordered = s.Ordered
	return names
}

func (s *Scenario) drawFaults(random *rand.Rand, span time.Duration) {
	names := s.Names()
	topics := []string{names.Gates, names.Retry, names.Status}
	var kinds []FaultKind
	switch s.Strictness {
	case checker.Undisturbed: // a lock is renewed while a write is slow. A lease is not, and a letter is written again.
		kinds = []FaultKind{SlowWrites}[:random.IntN(2)]
	case checker.Graceful:
		kinds = []FaultKind{Stop}
	default:
		topics = append(topics, names.Timers, names.Timers, names.DeadLetters)
		kinds = []FaultKind{Kill, Stop, Freeze, Cut, Hang, Outage, MoveLeaders, SlowWrites, DenyWrites}
		kinds = slices.DeleteFunc(kinds, func(FaultKind) bool { return random.IntN(2) == 0 })
	}
	for n := 1 + random.IntN(6); n > 0 && len(kinds) > 0; n-- {
		longest := []time.Duration{2 * time.Second, 12 * time.Second, 25 * time.Second}[random.IntN(3)]
		s.Faults = append(s.Faults, Fault{
			Kind: kinds[random.IntN(len(kinds))], Worker: random.IntN(s.Workers), Topic: topics[random.IntN(len(topics))],
			At:     workload.Between(random, 0, span+5*time.Second).Truncate(time.Millisecond),
			Length: workload.Between(random, longest/4, longest).Truncate(time.Millisecond),
		})
	}
	slices.SortFunc(s.Faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	for i, f := range s.Faults {
		if f.Worker > 0 && (f.Kind == Kill || f.Kind == Stop) && random.IntN(3) == 0 { // worker 0 is left to finish
			s.Faults[i].Length = Forever
		}
	}
}

// aimFaults has the faults of some seeds begin within moments of a request. At a random time, few meet a record on its way.
func (s *Scenario) aimFaults(random *rand.Rand) {
	if random.IntN(3) > 0 {
		return
	}
	const near = 50 * time.Millisecond
	for i := range s.Faults {
		request := s.Requests[random.IntN(len(s.Requests))]
		s.Faults[i].At = workload.Between(random, max(request.At-near, 0), request.At+near).Truncate(time.Millisecond)
	}
	slices.SortStableFunc(s.Faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
}

// Busy returns for how long requests are made and faults begin or heal.
func (s *Scenario) Busy() time.Duration {
	last := s.Requests[len(s.Requests)-1].At
	for _, f := range s.Faults {
		last = max(last, f.At+f.Length%Forever)
	}
	return last
}

// Patience is how long the workers have after that to finish every job.
const Patience = 15 * time.Minute

// ErrUnfinished means that they did not.
var ErrUnfinished = errors.New("the workers did not finish")
