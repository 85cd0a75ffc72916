package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/test/workload"
	"github.com/shareq-go/shareq/worker"
)

// specVariable makes this program a worker, and holds its workerSpec.
const specVariable = "FAULTS_WORKER"

// The exit codes of a worker, besides 0. Go's own, for a panic, is 2.
const (
	exitNotStarted = 10 + iota
	exitGaveUp
	exitCrashingJob
	exitOrphaned
)

type workerSpec struct {
	Worker        uint8
	Slots         int
	DisableTimers bool
	Tracked       bool
	HasSteps      bool
	IsFair        bool
	IsSealed      bool
	Families      workload.Families
	Queue         string
	Urgent        string // a second queue, if any
	DeadLetters   string
	Database      string // of the outbox and the steps' effects, if any
	Ledger        string
	Proxies       map[string]string // by the broker's address
}

// process is a worker as a user would write it, except that it keeps the ledger.
type process struct {
	workerSpec
	ledger  ledger
	runs    atomic.Uint32
	stepper workload.Stepper
}

func workerMain(ctx context.Context, spec string) (exitCode int) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends when the suite does
		os.Exit(exitOrphaned)
	}()
	var p process
	w, err := p.open(ctx, spec)
	if err != nil {
		log.Fatal(err)
	}
	wasReady := make(chan struct{})
	go p.watch(w, wasReady)
	if err = w.Run(ctx); err == nil {
		return 0
	}
	log.Print(err)
	select {
	case <-wasReady:
		return exitGaveUp
	default:
		return exitNotStarted
	}
}

func (p *process) open(ctx context.Context, spec string) (_ *worker.Worker, err error) {
	if err := json.Unmarshal([]byte(spec), &p.workerSpec); err != nil {
		return nil, err
	}
	if p.ledger, err = openLedger(p.Ledger); err != nil {
		return nil, err
	}
	cfg := worker.Config{
		Queue: p.Queue, DeadLetterTopic: p.DeadLetters, Concurrency: p.Slots, DisableTimers: p.DisableTimers,
		Retry:           shareq.RetryPolicy{MaxAttempts: workload.MaxAttempts, Backoff: workload.Backoff},
		ShutdownTimeout: workload.ShutdownTimeout, Lease: workload.Lease,
		Logger:       slog.New(slog.NewTextHandler(os.Stderr, nil)).With("process", os.Getpid()),
		KafkaOptions: []kgo.Opt{kgo.Dialer(p.dial), kgo.SASL(plain.Plain(p.authenticate)), kgo.WithHooks(p)},
	}
	for broker := range p.Proxies {
		cfg.Brokers = append(cfg.Brokers, broker)
	}
	if p.Families.Have(workload.Ordered) {
		cfg.Queue, cfg.Queues = "", []worker.Queue{{Name: p.Queue, Ordered: true}}
	}
	if p.IsSealed {
		cfg.Seal = workload.Keys{IsDown: func() bool { return time.Now().Unix()%20 < 4 }}
	}
	if p.IsFair {
		cfg.Queue, cfg.Queues = "", []worker.Queue{{Name: p.Queue, Fair: true}}
	}
	if p.Urgent != "" {
		cfg.Queue, cfg.Queues = "", []worker.Queue{{Pattern: regexp.MustCompile("^" + p.Urgent + "$"), Priority: 1}, {Name: p.Queue, Fair: p.IsFair}}
	}
	db, err := sql.Open("pgx", p.Database)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	p.stepper = workload.Stepper{Tasks: workload.NewTasks(p.Tracked), Effect: effectIn(db)}
	if p.Families.Have(workload.Committed) {
		go func() {
			if err := p.relay(ctx, cfg, db); err != nil {
				log.Fatal(err)
			}
		}()
	}
	return worker.New(cfg, p.mux())
}

func (p *process) record(e workload.Event) {
	e.Worker, e.Process = p.Worker, int32(os.Getpid())
	p.ledger.record(e)
}

func (p *process) handle(ctx context.Context, job shareq.Job[workload.Plan]) error {
	if job.Args.Put > 0 {
		return nil
	}
	e := workload.Event{
		Type: workload.Started, Job: job.Args.Job, Behaviour: job.Args.Behaviour, Attempt: uint8(job.Attempt),
		Partition: int16(job.Source.Partition), Run: uint16(p.runs.Add(1)), Value: workload.CountsValue(job.Batch),
	}
	if job.Args.Steps.IsChild() {
		_, _, err := p.stepper.Perform(ctx, job, func(how workload.EventType, value int64) {
			p.record(workload.Event{Type: how, Job: e.Job, Value: value})
		})
		return err
	}
	p.record(e)
	if job.Args.Behaviour == workload.Crashing {
		os.Exit(exitCrashingJob)
	}
	if p.Tracked && workload.FamilyOf(job.Args.Job) != workload.Bystander {
		if err := job.SetResult(job.Args.Job); err != nil {
			return err
		}
	}
	before := workload.Now()
	end, wait, err := p.stepper.Perform(ctx, job, func(how workload.EventType, value int64) {
		progress := e
		progress.Type, progress.Value = how, value
		p.record(progress)
	})
	if e.Type = end; wait > 0 {
		e.Value = int64(before.Add(wait))
	}
	p.record(e)
	return err
}

func (p *process) dial(ctx context.Context, network, broker string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, p.Proxies[broker])
}

func (p *process) authenticate(context.Context) (plain.Auth, error) {
	p.record(workload.Event{Type: workload.Authenticated})
	return plain.Auth{User: workerUser, Pass: workerUser}, nil
}

// OnBrokerConnect is a kgo hook, called after a connection's first authentication.
func (p *process) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		p.record(workload.Event{Type: workload.Connected})
	}
}

// OnBrokerThrottle is a kgo hook.
func (p *process) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) {
	p.record(workload.Event{Type: workload.Throttled})
}

// watch records when the worker is first ready, and from then on its size.
func (p *process) watch(w *worker.Worker, wasReady chan<- struct{}) {
	for range time.Tick(50 * time.Millisecond) {
		response := httptest.NewRecorder()
		if w.Readiness().ServeHTTP(response, nil); response.Code == http.StatusOK {
			break
		}
	}
	close(wasReady)
	p.record(workload.Event{Type: workload.Ready})
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(100 * time.Millisecond) {
		metrics.Read(heap)
		p.record(workload.Event{Type: workload.HeapSample, Value: int64(heap[0].Value.Uint64())})
		p.record(workload.Event{Type: workload.GoroutineSample, Value: int64(runtime.NumGoroutine())})
	}
}

// mux has only the tasks of the families, since a rule or a bulk handler changes how a worker runs.
func (p *process) mux() *shareq.Mux {
	mux, t := shareq.NewMux(), workload.NewTasks(p.Tracked)
	t.Plain.Handle(mux, p.handle)
	t.Bystander.Handle(mux, p.handle)
	if p.Families.Have(workload.Ruled) {
		for _, task := range []shareq.Task[workload.Plan]{t.Limited, t.Costly, t.Unique, t.Debounced} {
			task.Handle(mux, p.handle)
		}
	}
	if p.HasSteps {
		for _, task := range []shareq.Task[workload.Plan]{t.Stepped, t.LimitedStepped, t.CostlyStepped, t.UniqueStepped} {
			task.Handle(mux, p.handle)
		}
	}
	if p.Families.Have(workload.Gathered) {
		t.Bulk.HandleMany(mux, shareq.Bulk{Size: 50, Wait: 300 * time.Millisecond}, p.handleMany)
	}
	return mux
}

func (p *process) handleMany(ctx context.Context, jobs []shareq.Job[workload.Plan]) error {
	errs := make(shareq.JobErrors, len(jobs))
	for i, job := range jobs {
		errs[i] = p.handle(ctx, job)
	}
	return errs
}
