package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

const (
	surgeJobs = 150_000

	// surgeDilution makes jobs that are not quick rare enough to let a worker reach
	// its top speed, and leaves one in every few batches.
	surgeDilution = 20

	// maxVainSurges is how many surges in a row may pass with no fetch of whole batches.
	maxVainSurges = 3
)

var fastKinds = []kind{
	{name: "kill-worker", target: aWorker, inject: killWorker},
	{name: "cut", target: aWorker, inject: cutOnce},
	{name: "move-leaders", target: theBrokers, inject: moveLeaders},
}

// fast strikes workers that are quick enough to fetch and acknowledge whole batches.
// Each fault waits for such a fetch, so the scenario cannot pass without reaching that path.
func fast(ctx context.Context, s *suite) error {
	_, err := s.try(ctx, script{queue: "fast", rules: checker.AtLeastOnce, during: func(ctx context.Context, t *trial) error {
		random := rand.New(rand.NewPCG(s.seed, 2))
		left := s.series(fastKinds)
		for vain := 0; len(left) > 0; vain++ {
			if vain == maxVainSurges {
				return fmt.Errorf("no worker was fast enough to fetch whole batches in %d surges of %d jobs", vain, surgeJobs)
			}
			if err := t.surge(ctx, random); err != nil {
				return err
			}
			struck, err := t.strikeBatchFetches(ctx, left, random)
			if err != nil {
				return err
			}
			if struck > 0 {
				left, vain = left[struck:], -1
			}
		}
		log.Printf("%d fetches asked for whole batches", t.batchFetches.Load())
		return t.awaitResumption(ctx)
	}})
	return err
}

// surge builds a backlog. The workers' connections stall meanwhile, or they would keep up with it.
func (t *trial) surge(ctx context.Context, random *rand.Rand) error {
	var stalls sync.WaitGroup
	defer stalls.Wait()
	stalled, resume := context.WithCancel(ctx)
	defer resume()
	for _, n := range t.nodes {
		for _, p := range n.proxies {
			stalls.Go(func() { p.stall(stalled, patience) })
		}
	}
	return t.load.burst(ctx, surgeJobs, func() workload.Plan {
		if random.IntN(surgeDilution) > 0 {
			return workload.Plan{Behaviour: workload.Quick}
		}
		return workload.DrawPlan(random)
	})
}

// strikeBatchFetches injects one fault after another until the backlog is gone, each
// just after a fetch of whole batches and at the worker that sent it. It returns how many.
func (t *trial) strikeBatchFetches(ctx context.Context, series []kind, random *rand.Rand) (struck int, err error) {
	backlog, gone := context.WithCancel(ctx)
	var watch errgroup.Group
	watch.Go(func() error {
		defer gone()
		return t.awaitResumption(ctx)
	})
	for _, k := range series {
		select {
		case victim := <-t.batchFetcher:
			idle.Sleep(ctx, workload.Between(random, 0, 50*time.Millisecond))
			if err := t.newFault(k, victim, random).strike(ctx); err != nil {
				return struck, errors.Join(err, watch.Wait())
			}
			struck++
		case <-backlog.Done():
			return struck, watch.Wait()
		}
	}
	return struck, watch.Wait()
}

// noteBatchFetch is called by a worker's proxies.
func (t *trial) noteBatchFetch(from *node) {
	t.batchFetches.Add(1)
	select {
	case t.batchFetcher <- from:
	default: // no fault is waiting, and a later one needs a later fetch
	}
}
