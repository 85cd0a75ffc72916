package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/bench/internal/job"
	"github.com/shareq-go/shareq/bench/internal/profile"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/topology"
)

// trial is one run of one entrant on one workload.
type trial struct {
	*bench
	workload
	entrant
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (t trial) profilePath() string {
	return filepath.Join(t.profiles, t.name+strings.ReplaceAll(t.variant(), " ", "-"))
}

// shift is a crew that has begun to work.
type shift struct {
	crew
	group    string
	launched time.Time
	first    reading // at the first job
}

// work runs workers in a new group for as long as observe takes.
func (t trial) work(ctx context.Context, q queue, observe func(shift) (figures, error)) (_ figures, err error) {
	spec := job.Spec{Address: q.address, Topic: q.topic, Group: t.newName(), Slots: t.slots, PollRecords: t.pollRecords, Timed: t.timed, Profile: t.profilePath()}
	spec.Feature, spec.MoreTopics, spec.FastJSON, spec.Wrapped = t.feature, q.moreTopics, t.fastJSON, t.wrapped
	spec.PollMillis = t.pollMillis
	if t.system.onKafka() && !t.system.isShareq() {
		settings := map[string]string{topology.OffsetReset: "earliest"}
		if !t.timesStart { // saves five seconds before the clock starts
			settings["share.heartbeat.interval.ms"] = "1000"
		}
		if err := admin.SetGroupSettings(ctx, t.kafka, spec.Group, settings); err != nil {
			return nil, err
		}
	}
	s := shift{group: spec.Group, launched: time.Now()}
	defer func() { err = errors.Join(err, s.stop()) }()
	for range max(t.workers, 1) {
		p, err := t.launch(ctx, t.system, spec)
		if err != nil {
			return nil, err
		}
		s.crew = append(s.crew, p)
		spec.Profile = filepath.Join(t.dir, "discarded") // only the first worker's is kept
	}
	if s.first, err = s.awaitFirstJobs(); err != nil {
		return nil, err
	}
	return observe(s)
}

func (t trial) workBacklog(ctx context.Context, observe func(shift) (figures, error)) (figures, error) {
	q, err := t.filledQueue(ctx, t.entrant, t.backlogOf(t.system))
	if err != nil {
		return nil, err
	}
	defer q.close()
	return t.work(ctx, q, observe)
}

// drain times a backlog from its first job's start to its last confirmation.
func drain(ctx context.Context, t trial) (figures, error) {
	return t.workBacklog(ctx, func(s shift) (figures, error) { return t.awaitAll(ctx, s, int64(t.backlogOf(t.system).jobs)) })
}

// drainThroughGates enqueues shareq's jobs on the clock. A backlog would be moved to its gates
// before the first job starts, and so for nothing.
func drainThroughGates(ctx context.Context, t trial) (figures, error) {
	if !t.system.isShareq() {
		return drain(ctx, t)
	}
	return enqueueAndDrain(ctx, t)
}

// enqueueAndDrain times a running worker from before the enqueueing to its last confirmation.
func enqueueAndDrain(ctx context.Context, t trial) (figures, error) {
	l := t.backlogOf(t.system)
	q, err := t.newBacklogQueue(ctx, t.system, l.partitions, terms{unique: t.feature == job.Unique, tenants: t.feature == job.Fair})
	if err != nil {
		return nil, err
	}
	defer q.close()
	if err := q.one(ctx, job.New(l.jobs, 0)); err != nil { // the worker reports when it has this
		return nil, err
	}
	return t.work(ctx, q, func(s shift) (figures, error) {
		if err := l.fill(ctx, q); err != nil {
			return nil, err
		}
		return t.awaitAll(ctx, s, int64(1+l.jobs))
	})
}

// drainDelayed times jobs that are all due at one moment, from then to the last confirmation.
func drainDelayed(ctx context.Context, t trial) (figures, error) {
	// Before then, shareq's worker must have made a timer of each. Asynq counts in whole seconds.
	lead := 8*time.Second + time.Duration(t.backlog.jobs)*50*time.Microsecond
	due := time.Now().Add(lead).Truncate(time.Second)
	q, err := t.newBacklogQueue(ctx, t.system, t.backlog.partitions, terms{due: due})
	if err != nil {
		return nil, err
	}
	defer q.close()
	if err := errors.Join(t.backlog.fill(ctx, q), t.settle(ctx, t.system)); err != nil {
		return nil, err
	}
	if time.Until(due) < 2*time.Second {
		return nil, errors.New("the enqueueing lasted until the jobs were due")
	}
	return t.work(ctx, q, func(s shift) (figures, error) {
		s.first.at = due
		return t.awaitAll(ctx, s, int64(t.backlog.jobs))
	})
}

func (t trial) awaitAll(ctx context.Context, s shift, jobs int64) (_ figures, err error) {
	last := s.first
	for last.confirmed < jobs {
		if err := sleep(ctx, nextLook(s.first, last, jobs)); err != nil {
			return nil, err
		}
		if last, err = s.read(); err != nil {
			return nil, err
		}
	}
	last.confirmed = jobs // a job that ran twice counts once
	f := throughput(s.first, last)
	if t.system != javaSystem {
		f[allocations] = float64(last.allocations-s.first.allocations) / float64(jobs-s.first.confirmed)
	}
	f[memory], err = s.peakMemory()
	return f, err
}

// steady times a stretch in the middle of a backlog. The stretch begins and ends at a
// confirmation, so that a consumer which confirms in bursts is timed over whole bursts.
func steady(ctx context.Context, t trial) (figures, error) {
	return t.workBacklog(ctx, func(s shift) (figures, error) {
		from, err := s.confirmationAfter(ctx, 1500*time.Millisecond)
		if err != nil {
			return nil, err
		}
		to, err := s.confirmationAfter(ctx, 3*time.Second)
		if err != nil {
			return nil, err
		}
		if to.confirmed > int64(t.backlogOf(t.system).jobs)*9/10 {
			return nil, errors.New("the backlog was too small to keep the workers supplied")
		}
		f := throughput(from, to)
		f[slotsBusy] = 100 * float64(to.busy-from.busy) / float64(to.at.Sub(from.at)) / float64(t.slots*len(s.crew))
		return f, nil
	})
}

func (c crew) readAfter(ctx context.Context, d time.Duration) (reading, error) {
	if err := sleep(ctx, d); err != nil {
		return reading{}, err
	}
	return c.read()
}

func (c crew) confirmationAfter(ctx context.Context, d time.Duration) (reading, error) {
	before, err := c.readAfter(ctx, d)
	now := before
	for err == nil && now.confirmed == before.confirmed {
		now, err = c.readAfter(ctx, 5*time.Millisecond)
	}
	return now, err
}

func startUp(ctx context.Context, t trial) (figures, error) {
	return t.workBacklog(ctx, func(s shift) (figures, error) {
		return figures{firstJob: s.first.at.Sub(s.launched).Seconds()}, nil
	})
}

func idle(ctx context.Context, t trial) (figures, error) {
	return t.workBacklog(ctx, func(s shift) (figures, error) {
		from, err := s.readAfter(ctx, 3*time.Second)
		if err != nil {
			return nil, err
		}
		to, err := s.readAfter(ctx, 5*time.Second)
		return figures{idleCPU: 100 * float64(to.cpu-from.cpu) / float64(to.at.Sub(from.at))}, err
	})
}

// The pace of the workloads that time single jobs.
const paceInterval, warmJobs, timedJobs = 5 * time.Millisecond, 300, 1000

// pace makes a call for each job, whose arguments have the time of that call once the warm-up is over.
func (w workload) pace(ctx context.Context, call func(context.Context, job.Args) error) error {
	var calls errgroup.Group // a slow call must not delay the next
	began := time.Now()
	for seq := 0; seq < warmJobs+timedJobs && ctx.Err() == nil; seq++ {
		time.Sleep(time.Until(began.Add(time.Duration(seq) * cmp.Or(w.interval, paceInterval))))
		calls.Go(func() error {
			args := job.New(seq, 0)
			if seq >= warmJobs {
				args.SentAt = time.Now().UnixNano()
			}
			return call(ctx, args)
		})
	}
	return calls.Wait()
}

// paceAndTime returns the waits that the workers have seen.
func (w workload) paceAndTime(ctx context.Context, c crew, call func(context.Context, job.Args) error) (figures, error) {
	if err := w.pace(ctx, call); err != nil {
		return nil, err
	}
	var waits []time.Duration
	for len(waits) < timedJobs {
		r, err := c.readAfter(ctx, 50*time.Millisecond)
		if err != nil {
			return nil, err
		}
		waits = append(waits, r.waits...)
	}
	return figuresOfWaits(waits), nil
}

// latency times jobs from the call that enqueues them to their handler.
func latency(ctx context.Context, t trial) (figures, error) {
	q, err := t.newQueue(ctx, t.entrant, t.backlog.partitions, terms{})
	if err != nil {
		return nil, err
	}
	defer q.close()
	if err := q.one(ctx, job.New(0, 0)); err != nil { // the worker reports when it has this
		return nil, err
	}
	return t.work(ctx, q, func(s shift) (_ figures, err error) {
		if t.outbox {
			o, openErr := t.openOutbox(ctx, q.topic)
			if openErr != nil {
				return nil, openErr
			}
			defer func() { err = errors.Join(err, o.close()) }()
			o.startRelay(ctx)
			q.one = func(ctx context.Context, args job.Args) error { return o.add(ctx, []job.Args{args}) }
		}
		return t.paceAndTime(ctx, s.crew, q.one)
	})
}

func enqueueMany(ctx context.Context, t trial) (figures, error) {
	jobs := t.backlog.slice(0, bulkJobs)
	return t.enqueue(ctx, bulkCallers, func(q queue, _ int) (int, error) { return len(jobs), q.many(ctx, jobs) })
}

func enqueueOne(ctx context.Context, t trial) (figures, error) {
	jobs := t.backlog.slice(0, bulkJobs)
	return t.enqueue(ctx, slots, func(q queue, call int) (int, error) { return 1, q.one(ctx, jobs[call%len(jobs)]) })
}

// enqueue times callers in this process, from the first call to the last answer.
func (t trial) enqueue(ctx context.Context, callers int, call func(q queue, number int) (jobs int, err error)) (_ figures, err error) {
	q, err := t.newQueue(ctx, t.entrant, t.backlog.partitions, terms{})
	if err != nil {
		return nil, err
	}
	defer q.close()
	if t.system == shareqSystem && t.profiles != "" {
		stop, startErr := profile.Start(t.profilePath())
		if startErr != nil {
			return nil, startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	var calls, enqueued atomic.Int64
	callFor := func(d time.Duration) (reading, error) {
		var group errgroup.Group
		end := time.Now().Add(d)
		for range callers {
			group.Go(func() error {
				for time.Now().Before(end) {
					jobs, err := call(q, int(calls.Add(1)))
					if err != nil {
						return err
					}
					enqueued.Add(int64(jobs))
				}
				return nil
			})
		}
		err := group.Wait()
		cpu, cpuErr := cpuTime(os.Getpid())
		machineCPU, machineErr := machineCPUTime()
		return reading{at: time.Now(), confirmed: enqueued.Load(), cpu: cpu, machineCPU: machineCPU}, errors.Join(err, cpuErr, machineErr)
	}
	from, err := callFor(300 * time.Millisecond) // opens the connections
	if err != nil {
		return nil, err
	}
	to, err := callFor(1500 * time.Millisecond)
	return throughput(from, to), err
}
