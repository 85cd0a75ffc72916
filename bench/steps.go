package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/internal/status"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/step"
)

// workWarm runs workers on a new queue, and calls observe once each has had a job and all are idle.
func (t trial) workWarm(ctx context.Context, observe func(queue, shift) (figures, error)) (figures, error) {
	q, err := t.newBacklogQueue(ctx, t.system, t.backlog.partitions, terms{})
	if err != nil {
		return nil, err
	}
	defer q.close()
	warming, stopWarming := context.WithCancel(ctx)
	defer stopWarming()
	var warmer errgroup.Group
	var sent int64
	warmer.Go(func() (err error) {
		for ; err == nil && sleep(warming, 2*paceInterval) == nil; sent++ {
			err = q.one(ctx, job.New(0, 0))
		}
		return err
	})
	return t.work(ctx, q, func(s shift) (_ figures, err error) {
		stopWarming()
		for err = warmer.Wait(); err == nil && s.first.confirmed < sent; {
			s.first, err = s.readAfter(ctx, 50*time.Millisecond)
		}
		if err != nil {
			return nil, err
		}
		return observe(q, s)
	})
}

// eachSuccess reads the statuses of a shift's jobs from the first on, until visit returns false.
func (t trial) eachSuccess(ctx context.Context, q queue, s shift, visit func(id string, writtenAt time.Time) bool) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(t.brokers, ",")...), kgo.ConsumeTopics(topology.For(q.topic, s.group).Status))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for raw := range fetches.RecordsAll() {
			record, err := status.Decode(raw)
			if err != nil || (record.State == status.Succeeded && !visit(record.ID, raw.Timestamp)) {
				return err
			}
		}
	}
}

// drainSteps times shareq from before the enqueueing to the last job's status. That is read afterwards, so that the reading costs nothing.
func drainSteps(ctx context.Context, t trial) (figures, error) {
	if !t.system.isShareq() {
		return drain(ctx, t)
	}
	return t.workWarm(ctx, func(q queue, s shift) (figures, error) {
		if err := t.backlog.fill(ctx, q); err != nil {
			return nil, err
		}
		jobs := int64(t.backlog.jobs)
		f, err := t.awaitAll(ctx, s, s.first.confirmed+jobs)
		last, readErr := s.read()
		if err := errors.Join(err, readErr); err != nil {
			return nil, err
		}
		ended, lastEnd := map[string]bool{}, s.first.at
		err = t.eachSuccess(ctx, q, s, func(id string, writtenAt time.Time) bool {
			if ended[id] = true; writtenAt.After(lastEnd) {
				lastEnd = writtenAt
			}
			return int64(len(ended)) < s.first.confirmed+jobs
		})
		f[rate] = min(f[rate], float64(jobs)/lastEnd.Sub(s.first.at).Seconds())
		f[readBack] = float64(last.readBack-s.first.readBack) / float64(jobs)
		return f, err
	})
}

// latencyToEnd times jobs from the call that enqueues them until this process has read that they have succeeded.
func latencyToEnd(ctx context.Context, t trial) (figures, error) {
	return t.workWarm(ctx, func(q queue, s shift) (figures, error) {
		var sentAt sync.Map
		var waits []time.Duration
		both, ctx := errgroup.WithContext(ctx)
		both.Go(func() error {
			return t.eachSuccess(ctx, q, s, func(id string, _ time.Time) bool {
				if nanos, isTimed := sentAt.LoadAndDelete(id); isTimed {
					waits = append(waits, time.Since(time.Unix(0, nanos.(int64))))
				}
				return len(waits) < timedJobs
			})
		})
		both.Go(func() error {
			return t.pace(ctx, func(ctx context.Context, args job.Args) error {
				if args.SentAt != 0 {
					sentAt.Store(strconv.Itoa(args.Seq), args.SentAt)
				}
				return send(ctx, q, numbered(args))
			})
		})
		err := both.Wait()
		return figuresOfWaits(waits), err
	})
}

// signalLatency times signals from the call that sends them to the handler of a job that was waiting.
func signalLatency(ctx context.Context, t trial) (figures, error) {
	return t.workWarm(ctx, func(q queue, s shift) (figures, error) {
		var waiting []shareq.Spec
		for _, args := range t.backlog.slice(0, warmJobs+timedJobs) {
			waiting = append(waiting, numbered(args))
		}
		if err := send(ctx, q, waiting...); err != nil {
			return nil, err
		}
		if _, err := t.awaitAll(ctx, s, s.first.confirmed+int64(len(waiting))); err != nil {
			return nil, err
		}
		signal := step.NewSignal[job.Args](job.SignalName)
		return t.paceAndTime(ctx, s.crew, func(ctx context.Context, args job.Args) error {
			return send(ctx, q, signal.To(strconv.Itoa(args.Seq), args))
		})
	})
}

func numbered(args job.Args) shareq.Spec {
	return shareq.NewTask[job.Args](job.Kind).Spec(args, shareq.ID(strconv.Itoa(args.Seq)))
}

func send(ctx context.Context, q queue, specs ...shareq.Spec) error {
	_, err := q.shareq.Send(ctx, specs...)
	return err
}
