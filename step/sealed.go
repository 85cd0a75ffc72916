package step

import (
	"errors"
	"fmt"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/seal"
)

// open returns a recorded step as the handler is to get it. The journal itself stays sealed, since it is written again.
func (s *current) open(recorded *journal.Step) (*journal.Step, error) {
	step, err := recorded.Opened(s.run.Context, s.run.Sealing)
	if err != nil {
		return nil, s.refuseOrWait(fmt.Errorf("open what it has recorded: %w", err))
	}
	return &step, nil
}

// refuseOrWait is [current.refuse], unless the error is for want of a key. The erasure of another tenant's is refused
// too: to take a child that has succeeded for failed could run a compensation after the steps that went on from it.
func (s *current) refuseOrWait(err error) error {
	if unavailable, ok := errors.AsType[*sealing.UnavailableError](err); ok {
		return s.stop(fmt.Errorf("%w: %w", shareq.Snooze(unavailable.Wait()), err))
	}
	if errors.Is(err, seal.ErrErased) && s.run.Sealing.IsErased(s.run.Context) {
		return s.stop(shareq.Snooze(0)) // the next run is cancelled
	}
	return s.refuse(err)
}
