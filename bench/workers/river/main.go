// Command river is a River worker.
package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/probe"
	"github.com/shareq-go/shareq/bench/internal/riverconfig"
)

type fixedBackoff struct{}

func (fixedBackoff) NextRetry(*rivertype.JobRow) time.Time { return time.Now().Add(job.Backoff) }

func main() {
	p, ctx := probe.New(), context.Background()
	pool, err := riverconfig.Pool(ctx, p.Address)
	probe.Check(err)

	cfg := riverconfig.Client()
	cfg.Queues = map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: p.Slots}}
	cfg.RetryPolicy = fixedBackoff{}
	cfg.Workers = river.NewWorkers()
	river.AddWorker(cfg.Workers, river.WorkFunc(func(_ context.Context, j *river.Job[job.Args]) error {
		return p.Attempt(j.Args, j.Attempt)
	}))
	client, err := river.NewClient(riverpgxv5.New(pool), cfg)
	probe.Check(err)

	// An event follows the write that completes its job. One that finds the channel full is dropped.
	completed, _ := client.SubscribeConfig(&river.SubscribeConfig{ChanSize: 100_000, Kinds: []river.EventKind{river.EventKindJobCompleted}})
	var confirmed atomic.Int64
	go func() {
		for range completed {
			confirmed.Add(1)
		}
	}()
	probe.Check(client.Start(ctx))
	p.Serve(confirmed.Load)
}
