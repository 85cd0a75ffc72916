package runctx

import "context"

// Checkpoints is the part of a [Run] that keeps its job's checkpoint, which is JSON.
type Checkpoints interface {
	// Checkpoint returns once data would survive the process, or ctx has ended.
	Checkpoint(ctx context.Context, data string) error

	// LastCheckpoint returns "" if the job has none.
	LastCheckpoint() (string, error)
}
