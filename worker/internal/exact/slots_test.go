package exact

import (
	"slices"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/worker/internal/claim"
	"github.com/shareq-go/shareq/worker/internal/intake"
	"github.com/shareq-go/shareq/worker/internal/policy"
)

// slots stands in for a worker's lists, pool and executor.
type slots struct {
	*process
	suspects, ready []waiting
	running         []*run
	reserved        int // while above 0, only suspects start
	rescues         int // while above 0, nothing does
	expected        int // jobs that are bidding
	runs            uint16
}

type waiting struct {
	claim *claim.Claim
	since time.Time
}

func (s *slots) demand() int {
	if s.reserved+s.rescues > 0 {
		return 0
	}
	return max(s.Slots-len(s.running)-len(s.ready)-s.expected, 0)
}

func (s *slots) reserve(time.Duration) (release func()) {
	s.reserved++
	return func() { s.reserved-- }
}

// add takes a job that was fetched. One from the queue's own topic is first looked at in its slot, unless it is late.
func (s *slots) add(c *claim.Claim, isCopy bool) {
	isLate := s.policy.Late(c.Facts.Deliveries)
	if isLate {
		s.rescues++
		c.OnRescued = func() { s.rescues-- }
	}
	if (!isLate && !isCopy) || s.admit(c) {
		s.ready = append(s.ready, waiting{c, s.now})
	}
}

func (s *slots) reopened(c *claim.Claim) {
	list := &s.suspects
	if c.Facts.Home == policy.Acting && !c.Facts.IsSuspect() {
		list = &s.ready
	}
	if s.admit(c) {
		*list = append(*list, waiting{c, s.now})
	}
}

func (s *slots) admit(c *claim.Claim) bool {
	action := c.Step(policy.Event{Kind: policy.CanStart, Now: s.now})
	if action == policy.AwaitTurn {
		s.process.suspects.Add(c, s.now)
	}
	return action == policy.Run
}

// passOn gives up the jobs that have waited for a slot since a time.
func (s *slots) passOn(since time.Time) {
	for _, list := range []*[]waiting{&s.suspects, &s.ready} {
		for len(*list) > 0 && !(*list)[0].since.After(since) {
			take(list).Step(policy.Event{Kind: policy.NotStarted, Now: s.now})
		}
	}
}

func take(list *[]waiting) *claim.Claim {
	first := (*list)[0].claim
	*list = (*list)[1:]
	return first
}

func (s *slots) look() {
	switch {
	case s.isDraining():
		s.passOn(s.now)
	case s.rescues == 0:
		s.passOn(s.now.Add(-intake.PassOnAfter))
	}
	for _, r := range slices.Clone(s.running) {
		r.watch()
	}
	for len(s.running) < s.Slots && s.rescues == 0 && !s.isHalted() && !s.isDead {
		switch {
		case len(s.suspects) > 0:
			s.work(take(&s.suspects))
		case len(s.ready) > 0 && s.reserved == 0:
			s.work(take(&s.ready))
		default:
			return
		}
	}
}

func (s *slots) work(c *claim.Claim) {
	if owned, _ := c.Owned(s.now); !owned {
		c.Step(policy.Event{Kind: policy.Lost, Now: s.now})
	} else if s.admit(c) {
		s.start(c)
	}
}

func (s *slots) stopCancelled() {
	for _, r := range s.running {
		if cancelled, _ := s.orders.Check(&r.claim.Job); cancelled {
			r.interrupt(shareq.ErrCancelled)
		}
	}
}

func (s *slots) interruptAll(why error) {
	for _, r := range s.running {
		r.interrupt(why)
	}
}
