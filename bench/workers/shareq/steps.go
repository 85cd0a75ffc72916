package main

import (
	"context"
	"errors"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/probe"
	"github.com/shareq-go/shareq/step"
)

func handleSteps(mux *shareq.Mux, p *probe.Probe) {
	signal := step.NewSignal[job.Args](job.SignalName)
	shareq.NewTask[job.Args](job.Kind, shareq.WithSteps(time.Hour)).Handle(mux, func(ctx context.Context, j shareq.Job[job.Args]) error {
		p.Work(j.Args)
		nothing := func(context.Context) (int, error) { return j.Args.Seq, nil }
		switch p.Feature {
		case job.Signal:
			value, err := signal.Wait(ctx, "wait", time.Hour)
			p.Work(value)
			return err
		case job.Sleep:
			if _, err := step.Do(ctx, job.StepNames[0], nothing); err != nil {
				return err
			}
			return step.Sleep(ctx, "sleep", 24*time.Hour)
		}
		for _, name := range job.StepNames {
			if _, err := step.Do(ctx, name, nothing); err != nil {
				return err
			}
		}
		return nil
	})
}

// stepCounts counts a job once its handler has returned: for good if it has only steps, and else for its wait.
func (t *tap) stepCounts(feature job.Feature) (returned, readBack func() int64) {
	outcome := "snoozed"
	if feature == job.Steps {
		outcome = "succeeded"
	}
	runs, runsErr := t.find("shareq_jobs_total", outcome)
	bytes, bytesErr := t.find("shareq_steps_read_back_bytes_total", "")
	probe.Check(errors.Join(runsErr, bytesErr))
	return func() int64 { return sum(runs) }, func() int64 { return sum(bytes) }
}
