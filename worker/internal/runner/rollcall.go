package runner

import (
	"context"
	"slices"

	"github.com/shareq-go/shareq/internal/control"
	"github.com/shareq-go/shareq/worker/internal/claim"
)

// maxReported keeps a report, of ids and kinds at their longest, within a topic's default limit.
const maxReported = 1000

func (r *Runner) answerRollCalls(ctx context.Context, calls signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-calls:
		}
		if err := r.store.orders.Answer(ctx, r.report()); err != nil && ctx.Err() == nil {
			r.cfg.Log.Warn("cannot say which jobs this worker runs", "error", err)
		}
	}
}

func (r *Runner) report() *control.Report {
	report := &control.Report{
		RollCall: r.orders.view.Progress().RollCall, Worker: r.cfg.Worker, StartedAt: r.startedAt.UTC(),
		Slots: r.queue.Slots(), Draining: r.draining.Load(),
	}
	r.eachRunning(func(s *slot, c *claim.Claim) {
		job := control.Running{ID: c.Job.ID, Kind: c.Job.Kind, Attempt: c.Facts.Attempt(), StartedAt: s.startedAt.UTC()}
		job.Done, job.Total = c.Progress()
		report.Jobs = append(report.Jobs, job)
	})
	slices.SortFunc(report.Jobs, func(a, b control.Running) int { return a.StartedAt.Compare(b.StartedAt) })
	report.Running, report.Jobs = len(report.Jobs), report.Jobs[:min(len(report.Jobs), maxReported)]
	return report
}
