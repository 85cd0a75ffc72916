package sim

import (
	"math/rand/v2"
	"time"

	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

// Sealing is for the whole layer alone, since the exact one has slots of its own, and those are where jobs are opened.
type Sealing struct {
	SealsEvery int // request; 0 for none, and 2 for a queue that is moving over

	// The workers cannot have a key between these times.
	KeysDownFrom, KeysDownUntil time.Duration
}

func (s *Scenario) drawSealing(random *rand.Rand) {
	s.SealsEvery = []int{0, 0, 1, 2}[random.IntN(4)]
	if s.SealsEvery > 0 && s.Strictness == checker.AtLeastOnce && random.IntN(2) == 0 {
		s.KeysDownFrom = workload.Between(random, 0, s.Requests[len(s.Requests)-1].At) * time.Duration(random.IntN(2))
		s.KeysDownUntil = s.KeysDownFrom + workload.Between(random, time.Second, 30*time.Second)
	}
}
