package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/idle"
	"github.com/shareq-go/shareq/internal/kafkalog"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/seal"
	"github.com/shareq-go/shareq/test/checker"
	"github.com/shareq-go/shareq/test/workload"
)

const (
	workers         = 4
	firstPartitions = 6
)

var errUnfinished = errors.New("the workers did not finish, so a gate is stuck or jobs counted as lost may be waiting")

// trial is one queue with its workers, its load and its ledger.
type trial struct {
	*suite
	script          script
	names           topology.Set
	urgent          string // the second queue, if the script has two
	partitions      int
	ledger          ledger
	load            *load
	nodes           []*node
	injected        []*fault
	callbacks       []uint32 // of the batches that were sent
	scheduleChanges []checker.ScheduleChange

	batchFetches atomic.Int64 // those that asked for whole producer batches
	batchFetcher chan *node   // unbuffered; offers the sender of each
}

// script is what happens in a trial.
type script struct {
	queue   string
	rules   checker.Strictness
	backlog int                                 // jobs enqueued before the first worker starts
	during  func(context.Context, *trial) error // if set, jobs flow until it returns

	twoQueues bool // some jobs go to a queue of a higher priority, which workers find by a pattern
	steered   bool // the jobs have a status, and the load an inspector
	tenants   bool // the queue is fair, and jobs have priorities and costs; if it is steered, an operator changes limits, weights and schedules
	sealed    bool // all jobs are, and the workers' keys are down now and then
	batches   bool // batches are sent beside the jobs that flow

	keep       time.Duration // if set, how long the topics keep finished jobs and tombstones
	bystanders int           // for each other job that flows
	steps      stepsDraw     // nil if no job has any

	// Each of these has a default.
	families    workload.Families
	firstBinary string // of the workers
	draw        func(*rand.Rand) workload.Plan
	slots       int
	jobCost     int   // so many times fewer jobs flow
	batchBytes  int32 // of the producer
	memoryCap   int   // in bytes; a worker that passes it is killed
}

func (sc *script) usesGates() bool {
	return sc.steps != nil || sc.families.Have(workload.Ruled, workload.Ordered)
}

// try runs a script, lets the workers finish, and checks and reports what they did.
func (s *suite) try(ctx context.Context, sc script) ([]workload.Event, error) {
	if sc.draw == nil {
		sc.draw = workload.DrawPlan
	}
	if sc.families == nil {
		sc.families = workload.Families{workload.Ordinary}
	}
	sc.queue += s.defect // so that several can share a cluster
	t := &trial{suite: s, script: sc, names: topology.For(sc.queue, ""), partitions: firstPartitions, batchFetcher: make(chan *node)}
	t.names.DisableTimers = sc.rules == checker.WithoutTimers
	if sc.twoQueues {
		t.urgent = sc.queue + "-urgent"
	}
	defer t.close()
	if err := t.prepare(ctx); err != nil {
		return nil, err
	}
	if err := t.load.burst(ctx, sc.backlog, t.load.draw); err != nil {
		return nil, err
	}
	t.load.pending.Wait()
	problems := t.work(ctx, sc.during)

	letters, err := t.readLetters(ctx)
	events, readErr := t.ledger.read(0)
	if err := errors.Join(err, readErr); err != nil {
		return nil, errors.Join(problems, err)
	}
	found := checker.Check(events, letters, sc.rules)
	if sc.steered {
		outcomes, err := t.readStatuses(ctx)
		found.CheckSteering(events, outcomes)
		problems = errors.Join(problems, err)
	}
	if sc.steps != nil {
		problems = errors.Join(problems, t.database.checkEffects(ctx, found))
	}
	if found.HasCosts = sc.tenants; sc.tenants && sc.steered {
		problems = errors.Join(problems, t.checkTicks(ctx))
	}
	for _, topic := range t.names.Topics() {
		if sc.sealed && topic.Kind != topology.LedgerTopic {
			problems = errors.Join(problems, checker.CheckSealed(kafkalog.Topic(ctx, t.cluster.client, topic.Name)))
		}
	}
	found.CheckGates()
	for _, callback := range t.callbacks {
		found.CheckBatch(callback)
	}
	report(events, found, t.injected)
	return events, errors.Join(problems, found.Err(), checkFaultsBit(events, t.injected))
}

func (t *trial) prepare(ctx context.Context) (err error) {
	client, queue := t.cluster.client, t.names.Queue
	settings := map[string]string{
		"share.record.lock.duration.ms": millis(workload.LockDuration),
		"share.session.timeout.ms":      millis(t.session),
		"share.heartbeat.interval.ms":   millis(t.session / 9), // as Kafka's defaults are to each other
	}
	err = persist(ctx, func(ctx context.Context) error {
		err := admin.CreateTopic(ctx, client, t.names.DeadLetters, 3, nil)
		if t.script.keep > 0 {
			err = errors.Join(err, t.createShortLived(ctx))
		}
		if t.script.usesGates() {
			err = errors.Join(err, t.createGates(ctx))
		}
		for _, names := range t.allQueues() {
			err = errors.Join(err,
				admin.CreateTopic(ctx, client, names.Queue, t.partitions, nil),
				admin.SetGroupSettings(ctx, client, names.Group, settings),
				admin.SetGroupSettings(ctx, client, names.Retry, settings))
		}
		return err
	})
	if err != nil {
		return err
	}
	path := filepath.Join(t.dir, queue+".ledger")
	if t.ledger, err = openLedger(path); err != nil {
		return err
	}
	producer, err := t.cluster.newClient(kgo.ProducerBatchMaxBytes(cmp.Or(t.script.batchBytes, batchBytes)))
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(t.seed, 0))
	t.load = &load{
		client: producer, ledger: t.ledger, database: &t.database, bystanders: t.script.bystanders, hasTenants: t.script.tenants,
		tasks: workload.NewTasks(t.script.steered), families: t.script.families, draw: func() workload.Plan { return t.script.draw(random) },
	}
	t.load.steps = func(job uint32) workload.Steps {
		if t.script.steps == nil {
			return 0
		}
		return t.script.steps(rand.New(rand.NewPCG(t.seed, uint64(job))), job)
	}
	var source string
	if t.script.families.Have(workload.Committed) || t.script.steps != nil {
		if source, err = t.database.source(), t.database.reset(ctx); err != nil {
			return err
		}
	}
	var keys seal.Keys
	var opts []shareq.QueueOption
	if t.script.sealed {
		keys = workload.Keys{}
		opts = append(opts, shareq.WithSeal(keys))
	}
	if t.load.queue, err = shareq.NewQueue(producer, queue, opts...); err != nil {
		return err
	}
	if t.urgent != "" {
		if t.load.urgent, err = shareq.NewQueue(producer, t.urgent, opts...); err != nil {
			return err
		}
	}
	if t.script.steered {
		if t.load.inspector, err = inspect.New(inspect.Config{Brokers: t.cluster.brokers, KafkaOptions: []kgo.Opt{adminLogin()}, Queue: queue, Seal: keys}); err != nil {
			return err
		}
	}
	for i := range uint8(workers) {
		n := &node{
			spec: workerSpec{
				Worker: i, Slots: cmp.Or(t.script.slots, t.rate*(1+t.script.bystanders)), DisableTimers: t.names.DisableTimers, Tracked: t.script.steered, Families: t.script.families,
				HasSteps: t.script.steps != nil, IsFair: t.script.tenants, IsSealed: t.script.sealed,
				Queue: queue, Urgent: t.urgent, DeadLetters: t.names.DeadLetters, Database: source, Ledger: path, Proxies: map[string]string{},
			},
			logPath: filepath.Join(t.dir, fmt.Sprintf("%s.worker-%d.log", queue, i)),
		}
		n.binary.Store(new(cmp.Or(t.script.firstBinary, t.binary)))
		t.nodes = append(t.nodes, n)
		for _, broker := range t.cluster.brokers {
			p, err := newProxy(broker, func() { t.noteBatchFetch(n) })
			if err != nil {
				return err
			}
			n.proxies, n.spec.Proxies[broker] = append(n.proxies, p), p.listener.Addr().String()
		}
	}
	return nil
}

func (t *trial) allQueues() []topology.Set {
	if t.urgent == "" {
		return []topology.Set{t.names}
	}
	return []topology.Set{t.names, topology.For(t.urgent, "")}
}

func (t *trial) checkDrained(ctx context.Context) (err error) {
	if t.script.families.Have(workload.Committed) {
		err = t.database.checkOutboxEmpty(ctx)
	}
	for _, names := range t.allQueues() {
		err = errors.Join(err, admin.CheckDrained(ctx, t.cluster.client, names))
	}
	return err
}

func (t *trial) close() {
	for _, n := range t.nodes {
		for _, p := range n.proxies {
			p.close()
		}
	}
	if t.load != nil {
		t.load.client.Close()
	}
	if t.load != nil && t.load.inspector != nil {
		t.load.inspector.Close()
	}
	t.ledger.file.Close()
}

// work runs the workers until no job is left for them.
func (t *trial) work(ctx context.Context, during func(context.Context, *trial) error) (err error) {
	running, stopWorkers := context.WithCancel(ctx)
	results := make(chan error)
	var caps sync.WaitGroup
	for _, n := range t.nodes {
		go func() { results <- n.run(running) }()
		if t.script.memoryCap > 0 {
			caps.Go(func() { t.enforceCap(running, n) })
		}
	}
	defer func() {
		stopWorkers()
		caps.Wait()
		for range t.nodes {
			err = errors.Join(err, <-results)
		}
	}()

	if during != nil {
		err = t.underLoad(ctx, during)
	}
	log.Printf("%d jobs are enqueued; waiting for the last", t.load.sent.Load())
	left := t.awaitDrain(ctx)
	if left != nil && ctx.Err() == nil {
		// A partition's lag is as old as its last write. New jobs renew it, and do not fix a stall.
		log.Printf("%v; looking again after a job in each partition", left)
		if left = t.underLoad(ctx, func(context.Context, *trial) error { return nil }); left == nil {
			left = t.awaitDrain(ctx)
		}
	}
	return errors.Join(err, left)
}

// underLoad enqueues jobs until every worker and partition is at work, and for as long as during runs.
func (t *trial) underLoad(ctx context.Context, during func(context.Context, *trial) error) error {
	defer t.load.pending.Wait()
	stop, flowed := make(chan struct{}), make(chan error)
	go func() { flowed <- t.load.flow(ctx, t.flowRate(), stop) }()
	err := t.awaitResumption(ctx)
	if err == nil {
		err = during(ctx, t)
	}
	close(stop)
	return errors.Join(err, <-flowed)
}

// awaitDrain waits for as long as jobs keep starting, within reason. It only says
// when to look: what became of the jobs, the ledger says.
func (t *trial) awaitDrain(ctx context.Context) (err error) {
	for range 5 + t.load.sent.Load()/100_000 { // a long load can leave most of its jobs behind
		seen, lengthErr := t.ledger.length()
		if err = persist(ctx, t.checkDrained); err == nil {
			return nil
		}
		events, readErr := t.ledger.read(seen)
		if err = errors.Join(err, lengthErr, readErr); checker.Count(events[len(events)/2:], workload.Started) == 0 {
			break
		}
	}
	return fmt.Errorf("%w: %w", errUnfinished, err)
}

// awaitResumption returns once each worker and each partition has finished a job
// that is enqueued from now on. Nothing is restarted to bring that about.
func (t *trial) awaitResumption(ctx context.Context) error {
	seen, err := t.ledger.length()
	if err != nil {
		return err
	}
	r := newResumption(workload.Now(), t.partitions)
	for deadline := time.Now().Add(patience); !r.complete(); {
		if time.Now().After(deadline) || !idle.Sleep(ctx, 100*time.Millisecond) {
			return errors.Join(ctx.Err(), fmt.Errorf("work has not resumed since %v: %v", r.since, r))
		}
		events, err := t.ledger.read(seen)
		if err != nil {
			return err
		}
		seen += int64(len(events))
		r.observe(events)
	}
	return nil
}

func (t *trial) readLetters(ctx context.Context) (letters []checker.Letter, err error) {
	opener := workload.NewOpener()
	err = persist(ctx, func(ctx context.Context) error {
		letters = nil
		for l, err := range shareq.ReadDeadLetters(ctx, t.cluster.client, t.names.DeadLetters) {
			if err != nil {
				return err
			}
			job := wire.Job{Kind: l.Kind, Value: l.Value, Headers: l.Headers, Sealed: l.Sealed()}
			l.Value, l.Headers = opener.Value(&job), nil
			task := t.load.tasks.Plain
			l.Kind = task.Kind() // the other tasks have the same arguments
			p, err := task.Decode(&l.Message)
			if err != nil || l.ID != strconv.Itoa(int(p.Job)) {
				return errors.Join(fmt.Errorf("the dead letter at %v does not hold job %q", l.Position, l.ID), err)
			}
			letters = append(letters, checker.Letter{Job: p.Job, Reason: l.Reason})
		}
		return nil
	})
	return letters, err
}

// flowRate is in jobs a second.
func (t *trial) flowRate() int { return max(t.rate/cmp.Or(t.script.jobCost, 1), 1) }
