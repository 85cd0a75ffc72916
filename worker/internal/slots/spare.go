package slots

import "github.com/shareq-go/shareq"

const runsPerSlab = 8

// spare is the memory that a slot has ready for its next job. It belongs to whoever runs the slot's job.
type spare struct {
	message shareq.Message
	runs    []handlerRun // allocated together, and each used once
}

// newMessage returns one to fill in. That of a direct job, which no code of the user's gets, is good only until forgetMessage.
func (s *spare) newMessage(isDirect bool) *shareq.Message {
	if isDirect {
		return &s.message
	}
	return new(shareq.Message)
}

// forgetMessage keeps an idle slot from holding its last job's bytes, and the next job from having its run.
func (s *spare) forgetMessage() {
	s.message.Key, s.message.Value, s.message.Headers, s.message.Run = nil, nil, nil, shareq.Run{}
}

func (s *spare) takeRun() *handlerRun {
	if len(s.runs) == 0 {
		s.runs = make([]handlerRun, runsPerSlab)
	}
	run := &s.runs[0]
	s.runs = s.runs[1:]
	return run
}
