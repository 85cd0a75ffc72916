package seal_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/seal"
	"github.com/shareq-go/shareq/worker"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

var must = kafkatest.Must

type job = shareq.Job[string]

var (
	tracked = shareq.NewTask[string]("tracked", shareq.WithStatus(time.Hour))
	flow    = shareq.NewTask[string]("flow", shareq.WithSteps(time.Hour))
	limited = shareq.NewTask[string]("limited", shareq.WithStatus(time.Hour), shareq.WithConcurrency("length", func(s string) string {
		return strings.Repeat("k", len(s))
	}, 5))
	gathered = shareq.NewTask[string]("gathered", shareq.WithStatus(time.Hour))
)

// store is a folder of keys that can be down.
type store struct {
	seal.Dir
	isDown atomic.Bool
	calls  atomic.Int64
}

func (s *store) Key(ctx context.Context, tenant, id string) (seal.Key, error) {
	if s.calls.Add(1); s.isDown.Load() {
		return seal.Key{}, errors.New("the key store is down")
	}
	return s.Dir.Key(ctx, tenant, id)
}

// rig is a queue that seals, with keys for the tenants acme and zeta.
type rig struct {
	*kafkatest.Cluster
	t        *testing.T
	names    topology.Set
	dir      seal.Dir
	store    *store // the workers'
	queue    *shareq.Queue
	in       *inspect.Inspector
	cfg      worker.Config
	mux      *shareq.Mux
	registry *prometheus.Registry

	mu   sync.Mutex
	log  strings.Builder
	runs map[string][]job // by id
}

// withRig runs a test in fake time, unless it is on real Kafka.
func withRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) { test(t, newRig(t, cluster)) })
}

func newRig(t *testing.T, cluster *kafkatest.Cluster) *rig {
	r := &rig{Cluster: cluster, t: t, names: topology.For(kafkatest.Name(), ""), dir: seal.Dir(t.TempDir()), mux: shareq.NewMux(), runs: map[string][]job{}}
	for _, tenant := range []string{"", "acme", "zeta"} {
		_, err := r.dir.Create(tenant)
		must(t, err)
	}
	r.store = &store{Dir: r.dir}
	r.cfg = worker.Config{
		Brokers: cluster.Brokers, KafkaOptions: cluster.Options, Queue: r.names.Queue, Seal: r.store,
		Retry:           shareq.RetryPolicy{MaxAttempts: 2, Backoff: func(int, error) time.Duration { return 10 * time.Millisecond }},
		ShutdownTimeout: time.Second, Lease: 6 * time.Second, Logger: slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	r.in = r.inspector(r.dir)
	_, err := r.in.Setup(t.Context(), inspect.SetupOptions{Partitions: 2})
	must(t, err)
	cluster.Shorten(r.names.Queue, r.names.Retry)
	r.queue = r.newQueue(shareq.WithSeal(r.dir))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.logged())
		}
	})
	return r
}

// newQueue returns one that has cached no key.
func (r *rig) newQueue(opts ...shareq.QueueOption) *shareq.Queue {
	queue, err := shareq.NewQueue(r.Client, r.names.Queue, opts...)
	must(r.t, err)
	return queue
}

// inspector returns one that has cached no key.
func (r *rig) inspector(keys seal.Keys) *inspect.Inspector {
	in, err := inspect.New(inspect.Config{Brokers: r.Brokers, KafkaOptions: r.Options, Queue: r.names.Queue, Seal: keys})
	must(r.t, err)
	r.t.Cleanup(in.Close)
	return in
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) start() (stop func()) {
	r.t.Helper()
	r.registry = prometheus.NewRegistry()
	r.cfg.Metrics = r.registry
	w, err := worker.New(r.cfg, r.mux)
	must(r.t, err)
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(r.t, <-ended)
	})
	r.t.Cleanup(stop)
	kafkatest.Eventually(r.t, "the worker is ready", func() bool { return w.Ready() == nil })
	return stop
}

func (r *rig) keyWaits() (sum float64) {
	families, _ := r.registry.Gather()
	for _, family := range families {
		for _, series := range family.Metric {
			if family.GetName() == "shareq_key_waits_total" {
				sum += series.GetCounter().GetValue()
			}
		}
	}
	return sum
}

// note is a handler that succeeds.
func (r *rig) note(_ context.Context, j job) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs[j.ID] = append(r.runs[j.ID], j)
	return nil
}

func (r *rig) runsOf(id string) []job {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs[id]
}

// handleAll has each way from a fetch to a handler end in note.
func (r *rig) handleAll() (tasks []shareq.Task[string]) {
	tasks = []shareq.Task[string]{tracked, flow, limited, gathered}
	for _, task := range tasks[:3] {
		task.Handle(r.mux, r.note)
	}
	gathered.HandleMany(r.mux, shareq.Bulk{Size: 10, Wait: 10 * time.Millisecond}, func(ctx context.Context, jobs []job) error {
		for _, j := range jobs {
			_ = r.note(ctx, j)
		}
		return nil
	})
	return tasks
}

func (r *rig) send(specs ...shareq.Spec) {
	r.t.Helper()
	_, err := r.queue.Send(r.t.Context(), specs...)
	must(r.t, err)
}

func (r *rig) record(spec shareq.Spec) *kgo.Record {
	r.t.Helper()
	record, _, err := spec.Record(r.t.Context(), r.queue)
	must(r.t, err)
	return record
}

// of returns a job whose arguments are its id.
func of(task shareq.Task[string], id, tenant string, opts ...shareq.EnqueueOption) shareq.Spec {
	return task.Spec(id, append(opts, shareq.ID(id), shareq.Tenant(tenant))...)
}

func (r *rig) await(id string, want inspect.JobState) (status inspect.JobStatus) {
	r.t.Helper()
	defer func() {
		if status.State != want {
			r.t.Logf("job %s is %s: %s", id, status.State, status.Error)
		}
	}()
	kafkatest.Eventually(r.t, id+" is "+string(want), func() bool {
		status, _ = r.in.Job(r.t.Context(), id)
		isRecorded := status.Position.Topic == r.names.Status || status.Position.Topic == r.names.DeadLetters
		return status.State == want && (isRecorded || !want.Ended())
	})
	return status
}
