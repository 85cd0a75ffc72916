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

// Skipper is the part of a [Run] that middleware tells when it has left the handler out.
type Skipper interface{ AlreadyDone() }

// ReportAlreadyDone says that the job of the run which ctx belongs to succeeds only because another with its id has.
// Its status then does not hide that one's result.
func ReportAlreadyDone(ctx context.Context) {
	if run, ok := ctx.Value(Key{}).(Skipper); ok {
		run.AlreadyDone()
	}
}
