package runctx

import "context"

// Job is the part of a [Run] that takes what a handler says about its job. All data is JSON.
type Job interface {
	// Checkpoint returns once data would survive the process, or ctx has ended.
	Checkpoint(ctx context.Context, data string) error

	// LastCheckpoint returns "" if the job has none.
	LastCheckpoint() (string, error)

	SetProgress(done, total int64)
	SetResult(data []byte) error
}
