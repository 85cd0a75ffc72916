package slots

import (
	"context"
	"errors"
	"slices"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/journal"
	"github.com/shareq-go/shareq/internal/sealing"
	"github.com/shareq-go/shareq/worker/internal/claim"
)

var errRunEnded = errors.New("the job's handler has returned, or its worker has stopped")

// withClaim lends the run's claim, which cannot leave its slot meanwhile.
func (r *handlerRun) withClaim(use func(*claim.Claim)) error {
	s := r.slot
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isTaken.Load() || s.run != r {
		return errRunEnded
	}
	use(s.ownClaim())
	return nil
}

// Checkpoint implements [runctx.Job].
func (r *handlerRun) Checkpoint(ctx context.Context, data string) error {
	if r.sealed != nil {
		data = r.sealCheckpoint(data)
	}
	return r.await(ctx, func(c *claim.Claim, done func(error)) { c.Checkpoint(data, done) })
}

// sealCheckpoint gives the same bytes for the same cursor, since a claim takes any others for progress.
func (r *handlerRun) sealCheckpoint(data string) string {
	last, _ := r.storedCheckpoint()
	if plain, _ := r.sealed.OpenJSON(r, sealing.Checkpoint, []byte(last)); string(plain) == data {
		return last
	}
	return string(r.sealed.SealJSON(sealing.Checkpoint, []byte(data)))
}

// await starts a write of the run's claim, and returns its result unless ctx ends first.
func (r *handlerRun) await(ctx context.Context, start func(c *claim.Claim, done func(error))) error {
	result := make(chan error, 1)
	if err := r.withClaim(func(c *claim.Claim) { start(c, func(err error) { result <- err }) }); err != nil {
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
func (r *handlerRun) LastCheckpoint() (string, error) {
	stored, err := r.storedCheckpoint()
	if err != nil {
		return "", err
	}
	data, err := r.Sealing().OpenJSON(r, sealing.Checkpoint, []byte(stored))
	if errors.Is(err, sealing.ErrDamaged) {
		err = shareq.Permanent(err)
	}
	return string(data), err
}

func (r *handlerRun) storedCheckpoint() (data string, err error) {
	err = r.withClaim(func(c *claim.Claim) { data = c.LastCheckpoint() })
	return data, err
}

// SetProgress implements [runctx.Job].
func (r *handlerRun) SetProgress(done, total int64) {
	_ = r.withClaim(func(c *claim.Claim) { c.SetProgress(done, total) }) // that of an ended run is of no use
}

// SetResult implements [runctx.Job].
func (r *handlerRun) SetResult(data []byte) (err error) {
	data = r.Sealing().SealJSON(sealing.Result, data)
	if ended := r.withClaim(func(c *claim.Claim) { err = c.SetResult(data) }); ended != nil {
		return ended
	}
	return err
}

// AlreadyDone implements [runctx.Skipper].
func (r *handlerRun) AlreadyDone() {
	_ = r.withClaim((*claim.Claim).GiveWay) // an ended run has no status to write
}

// Journal implements [steprun.Worker].
func (r *handlerRun) Journal() (steps journal.Journal, err error) {
	if ended := r.withClaim(func(c *claim.Claim) { steps, err = c.Journal() }); ended != nil {
		return steps, ended
	}
	return steps, err
}

// Record implements [steprun.Worker].
func (r *handlerRun) Record(step journal.Step) error {
	return r.await(r, func(c *claim.Claim, done func(error)) { c.Record(step, done) })
}

// Ancestors implements [steprun.Worker].
func (r *handlerRun) Ancestors() (ids []string) {
	_ = r.withClaim(func(c *claim.Claim) { ids = slices.Clone(c.Job.Ancestors) }) // an ended run starts no child
	return ids
}

// IsOrdered implements [steprun.Worker].
func (r *handlerRun) IsOrdered() bool { return r.ordered }
