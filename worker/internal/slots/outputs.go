package slots

import (
	"context"
	"errors"

	"github.com/shareq-go/shareq/worker/internal/claim"
)

var errRunEnded = errors.New("the job's handler has returned, or its worker has stopped")

// withClaim lends the run's claim, which cannot leave its slot meanwhile.
func (r *handlerRun) withClaim(use func(*claim.Claim)) error {
	s := r.slot
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.claim.Load()
	if c == nil || s.run != r {
		return errRunEnded
	}
	use(c)
	return nil
}

// Checkpoint implements [runctx.Job].
func (r *handlerRun) Checkpoint(ctx context.Context, data string) error {
	result := make(chan error, 1)
	done := func(err error) { result <- err }
	if err := r.withClaim(func(c *claim.Claim) { c.Checkpoint(data, done) }); err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// LastCheckpoint implements [runctx.Job].
func (r *handlerRun) LastCheckpoint() (data string, err error) {
	err = r.withClaim(func(c *claim.Claim) { data = c.LastCheckpoint() })
	return data, err
}

// SetProgress implements [runctx.Job].
func (r *handlerRun) SetProgress(done, total int64) {
	_ = r.withClaim(func(c *claim.Claim) { c.SetProgress(done, total) }) // that of an ended run is of no use
}

// SetResult implements [runctx.Job].
func (r *handlerRun) SetResult(data []byte) (err error) {
	if ended := r.withClaim(func(c *claim.Claim) { err = c.SetResult(data) }); ended != nil {
		return ended
	}
	return err
}

// AlreadyDone implements [runctx.Skipper].
func (r *handlerRun) AlreadyDone() {
	_ = r.withClaim((*claim.Claim).GiveWay) // an ended run has no status to write
}
