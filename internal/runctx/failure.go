package runctx

import (
	"context"

	"github.com/shareq-go/shareq/internal/wire"
)

// FailureReport takes the error of a failed run, which no topic may hold. It must not keep the job.
type FailureReport func(job *wire.Job, text string)

type failureKey struct{}

// WithFailureReport returns a context for a worker's Run, whose failures then go to report.
func WithFailureReport(ctx context.Context, report FailureReport) context.Context {
	return context.WithValue(ctx, failureKey{}, report)
}

// ReportFailure calls the context's FailureReport, if it has one.
func ReportFailure(ctx context.Context, job *wire.Job, text string) {
	if report, ok := ctx.Value(failureKey{}).(FailureReport); ok {
		report(job, text)
	}
}
