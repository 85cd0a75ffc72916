package slots

import (
	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker/internal/claim"
)

const (
	runsPerSlab = 8

	// maxSpareBytes is the largest buffer that is kept for the next job.
	maxSpareBytes = 2 << 10
)

// spare is the memory that a slot uses again from job to job. Nothing that user code can
// reach is among it. It belongs to whoever runs the slot's job.
type spare struct {
	claim   *claim.Claim // zero; an attempt takes it away, and may give it back
	payload wire.Buffer  // the same, for that claim's key, value and headers
	message shareq.Message
	runs    []handlerRun // allocated together, and each used once
}

func (s *spare) takeClaim() *claim.Claim {
	c := s.claim
	if s.claim = nil; c == nil {
		return new(claim.Claim)
	}
	return c
}

// messageFor returns a job's message, with bytes that the handler may keep and change.
// If the job is direct, the message itself is good only until forgetMessage.
func (s *spare) messageFor(a *attempt) *shareq.Message {
	c, msg := a.claim, &s.message
	if !a.kind.Direct {
		msg = new(shareq.Message)
	}
	*msg = c.Message()
	if a.justRead { // the handler gets the record's own bytes
		a.payload, s.payload = s.payload, wire.Buffer{}
		c.Job.Key, c.Job.Value, c.Job.Headers = a.payload.Copy(msg.Key, msg.Value, msg.Headers)
	} else { // a lease may be reading the claim's
		msg.Key, msg.Value, msg.Headers = wire.Clone(msg.Key, msg.Value, msg.Headers)
	}
	return msg
}

// forgetMessage keeps an idle slot from holding its last job's bytes.
func (s *spare) forgetMessage() {
	s.message.Key, s.message.Value, s.message.Headers = nil, nil, nil
}

// takeBack keeps the memory of an attempt that has ended, unless anything still leads to its claim.
func (s *spare) takeBack(a *attempt) {
	if !a.justRead || !a.claim.Reusable() {
		return
	}
	*a.claim = claim.Claim{}
	s.claim = a.claim
	if a.payload.Size() <= maxSpareBytes {
		s.payload = a.payload
	}
}

func (s *spare) takeRun() *handlerRun {
	if len(s.runs) == 0 {
		s.runs = make([]handlerRun, runsPerSlab)
	}
	run := &s.runs[0]
	s.runs = s.runs[1:]
	return run
}
