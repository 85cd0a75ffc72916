package sim

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
	"github.com/shareq-go/shareq/worker"
)

// node keeps one worker running, as a supervisor would.
type node struct {
	*trial
	worker int

	mu        sync.Mutex
	process   *process
	downUntil time.Time
}

// process is one life of a worker. One that is killed goes on, but nothing that it does reaches Kafka or the ledger.
type process struct {
	*node
	number int32
	link   *link
	stop   context.CancelFunc
	killed context.Context
	kill   func()
	runs   atomic.Uint32
}

func (n *node) run(ctx context.Context) {
	for ctx.Err() == nil {
		n.mu.Lock()
		down := time.Until(n.downUntil)
		n.mu.Unlock()
		if down > 0 {
			idle.Sleep(ctx, min(down, time.Second))
			continue
		}
		n.live(ctx)
		idle.Sleep(ctx, time.Second)
	}
}

// live returns when a new process has ended.
func (n *node) live(ctx context.Context) {
	p := &process{node: n, number: n.processes.Add(1), link: newLink(&n.network)}
	ctx, p.stop = context.WithCancel(ctx)
	killed, markKilled := context.WithCancel(context.Background())
	p.killed, p.kill = killed, func() {
		markKilled()
		p.link.cut(Forever)
		p.stop()
	}
	n.mu.Lock()
	n.process = p
	n.mu.Unlock()
	n.running.Go(func() {
		defer p.kill()
		w, err := worker.New(p.config(), n.Mux(p.handle))
		if err == nil {
			err = w.Run(ctx)
		}
		if err != nil && len(n.Faults) == 0 && killed.Err() == nil {
			n.t.Errorf("worker %d: %v", n.worker, err)
		}
	})
	<-killed.Done()
}

func (n *node) current() *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

func (n *node) keepDown(length time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.downUntil = time.Now().Add(length)
}

func (p *process) config() worker.Config {
	cfg := worker.Config{
		Brokers: p.cluster.ListenAddrs(), KafkaOptions: []kgo.Opt{kgo.Dialer(p.link.dial)},
		Queues: []worker.Queue{{Name: p.names.Queue, Ordered: p.Ordered, Fair: p.worker < p.FairWorkers}}, DeadLetterTopic: p.names.DeadLetters,
		Concurrency: p.Slots, Lease: workload.Lease, ShutdownTimeout: workload.ShutdownTimeout,
		Retry:  shareq.RetryPolicy{MaxAttempts: workload.MaxAttempts, Backoff: workload.Backoff},
		Logger: slog.New(slog.NewTextHandler(p, nil)).With("process", p.number),
	}
	if p.SealsEvery > 0 {
		cfg.Seal = workload.Keys{IsDown: p.areKeysDown}
	}
	if p.Hook {
		cfg.HandleDeadLetter = p.handleDeadLetter
	}
	return cfg
}

// Write takes a line of the worker's log.
func (p *process) Write(line []byte) (int, error) {
	p.whileAlive(func() { p.log.Write(line) })
	return len(line), nil
}

func (p *process) whileAlive(change func()) {
	p.trial.mu.Lock()
	defer p.trial.mu.Unlock()
	if p.killed.Err() == nil {
		change()
	}
}

func (p *process) handle(ctx context.Context, job shareq.Job[workload.Plan]) error {
	if job.Args.Put > 0 {
		return nil
	}
	note := func(what workload.EventType, value int64, run uint16) {
		if job.Args.Steps.IsChild() && what != workload.Stepped {
			return
		}
		e := workload.Event{
			At: workload.Now(), Type: what, Value: value, Job: job.Args.Job, Behaviour: job.Args.Behaviour,
			Attempt: uint8(job.Attempt), Worker: uint8(p.worker), Process: p.number, Run: run,
		}
		p.whileAlive(func() { p.result.Events = append(p.result.Events, e) })
	}
	run := uint16(p.runs.Add(1))
	note(workload.Started, workload.CountsValue(job.Batch), run)
	if job.Args.Behaviour == workload.Crashing {
		p.kill()
	}
	if p.Tracked && !job.Args.Steps.IsChild() {
		if err := job.SetResult(p.ID(job.Args.Job)); err != nil {
			return err
		}
	}
	time.Sleep(time.Microsecond) // or runs that follow each other would seem to be at one time
	end, pause, err := p.stepper.Perform(ctx, job, func(what workload.EventType, value int64) { note(what, value, run) })
	var until workload.Moment
	if pause > 0 {
		until = workload.Now().Add(pause)
	}
	note(end, int64(until), run)
	return err
}

// handleDeadLetter fails at first for some jobs, where that may repeat anything.
func (p *process) handleDeadLetter(_ context.Context, letter shareq.DeadLetter) error {
	plan, err := PlanOf(letter.Value)
	p.whileAlive(func() {
		_, wasCalled := p.result.Hooked[plan.Job]
		if !wasCalled && plan.Job%3 == 0 && p.Strictness == checker.AtLeastOnce {
			err = errors.New("failed as planned")
		}
		p.result.Hooked[plan.Job] = err == nil
	})
	return err
}
