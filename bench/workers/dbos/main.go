// Command dbos is a DBOS worker, for workflows of three steps that do nothing.
package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/shareq-go/shareq/bench/internal/dbosconfig"
	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/probe"
)

func main() {
	p := probe.New()
	ctx, err := dbosconfig.Open(context.Background(), p.Address)
	probe.Check(err)

	// DBOS has no event for a workflow's end, so one counts a little early: before its last write.
	var returned atomic.Int64
	dbos.RegisterWorkflow(ctx, func(ctx dbos.Context, args job.Args) (int, error) {
		p.Work(args)
		for range job.StepNames {
			if _, err := dbos.RunAsStep(ctx, func(context.Context) (int, error) { return args.Seq, nil }); err != nil {
				return 0, err
			}
		}
		returned.Add(1)
		return 0, nil
	}, dbos.WithWorkflowName(job.Kind))
	_, err = dbos.RegisterQueue(ctx, dbosconfig.Queue, dbos.WithWorkerConcurrency(p.Slots), dbos.WithQueueBasePollingInterval(time.Duration(p.PollMillis)*time.Millisecond),
		dbos.WithQueueOnConflict(dbos.QueueConflictAlwaysUpdate))
	probe.Check(err)
	probe.Check(dbos.Launch(ctx))
	p.Serve(returned.Load)
}
