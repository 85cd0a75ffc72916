package step_test

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/internal/unplug"
	"github.com/shareq-go/shareq/step"
	"github.com/shareq-go/shareq/worker"
)

func TestMain(m *testing.M) {
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

type job = shareq.Job[string]

var (
	flow    = shareq.NewTask[string]("flow", shareq.WithSteps(time.Hour))
	subflow = shareq.NewTask[string]("subflow", shareq.WithSteps(time.Hour))
	plain   = shareq.NewTask[string]("plain")
	shipped = step.NewSignal[string]("shipped")
)

// rig is a queue, its inspector, and a list of what handlers have done.
type rig struct {
	*kafkatest.Cluster
	t     *testing.T
	queue *shareq.Queue
	in    *inspect.Inspector
	cfg   worker.Config
	mux   *shareq.Mux

	mu   sync.Mutex
	done []string
}

// withRig runs a test in fake time, unless it is on real Kafka.
func withRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) { test(t, newRig(t, cluster, false)) })
}

func newRig(t *testing.T, cluster *kafkatest.Cluster, ordered bool) *rig {
	topic := cluster.Topic(2)
	cluster.CreateTopic(topic+".dlq", 1)
	cluster.Shorten(topic, topic+".retry")
	r := &rig{Cluster: cluster, t: t, mux: shareq.NewMux(), cfg: worker.Config{
		Brokers: cluster.Brokers, KafkaOptions: cluster.Options, DeadLetterTopic: topic + ".dlq",
		Queues:          []worker.Queue{{Name: topic, Ordered: ordered}},
		Retry:           shareq.RetryPolicy{MaxAttempts: 3, Backoff: func(int, error) time.Duration { return 10 * time.Millisecond }},
		ShutdownTimeout: time.Second, Lease: 6 * time.Second,
	}}
	var err error
	r.queue, err = shareq.NewQueue(cluster.Client, topic)
	kafkatest.Must(t, err)
	r.in, err = inspect.New(inspect.Config{Brokers: cluster.Brokers, KafkaOptions: cluster.Options, Queue: topic, Ordered: ordered, DeadLetterTopic: topic + ".dlq"})
	kafkatest.Must(t, err)
	t.Cleanup(r.in.Close)
	return r
}

func (r *rig) names() topology.Set { return topology.For(r.queue.Name(), "") }

// running is a worker in this process.
type running struct {
	stop     func()
	dialer   *unplug.Dialer
	registry *prometheus.Registry
}

func (r *rig) start() *running {
	r.t.Helper()
	dial := r.Client.OptValue(kgo.Dialer).(func(context.Context, string, string) (net.Conn, error))
	w, cfg := &running{dialer: &unplug.Dialer{Dial: dial}, registry: prometheus.NewRegistry()}, r.cfg
	cfg.KafkaOptions = append(slices.Clip(cfg.KafkaOptions), kgo.Dialer(w.dialer.DialContext))
	cfg.Metrics, cfg.Logger = w.registry, slog.New(slog.NewTextHandler(r.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	started, err := worker.New(cfg, r.mux)
	kafkatest.Must(r.t, err)
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- started.Run(ctx) }()
	w.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil && !w.dialer.IsUnplugged() {
			r.t.Errorf("Run: %v", err)
		}
	})
	r.t.Cleanup(w.stop)
	kafkatest.Eventually(r.t, "the worker is ready", func() bool { return started.Ready() == nil || w.dialer.IsUnplugged() })
	return w
}

func (w *running) kill() {
	w.dialer.Unplug()
	w.stop()
}

// metric sums the counters or gauges of a name, of which some label has a value.
func (w *running) metric(name, value string) (sum int) {
	families, _ := w.registry.Gather()
	for _, family := range families {
		for _, series := range family.Metric {
			for _, label := range series.Label {
				if family.GetName() == name && label.GetValue() == value {
					sum += int(series.GetCounter().GetValue() + series.GetGauge().GetValue())
					break
				}
			}
		}
	}
	return sum
}

// deploy replaces the handlers, for the workers that start from now on.
func (r *rig) deploy(handle func(context.Context, job) error) {
	r.mux = shareq.NewMux()
	flow.Handle(r.mux, handle)
}

func (r *rig) send(specs ...shareq.Spec) {
	r.t.Helper()
	_, err := r.queue.Send(r.t.Context(), specs...)
	kafkatest.Must(r.t, err)
}

func order(id string, opts ...shareq.EnqueueOption) shareq.Spec {
	return flow.Spec(id, append(opts, shareq.ID(id))...)
}

func (r *rig) note(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done = append(r.done, what)
}

func (r *rig) noted() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.done)
}

func (r *rig) count(what string) int {
	return len(slices.DeleteFunc(r.noted(), func(done string) bool { return done != what }))
}

func (r *rig) awaitNote(what string) {
	r.t.Helper()
	kafkatest.Eventually(r.t, what, func() bool { return r.count(what) > 0 })
}

func (r *rig) want(done ...string) {
	r.t.Helper()
	if got := r.noted(); !slices.Equal(got, done) {
		r.t.Fatalf("the handlers did %q, want %q", got, done)
	}
}

// run is a step that only notes its name.
func (r *rig) run(ctx context.Context, name string) error {
	return step.Run(ctx, name, func(context.Context) error {
		r.note(name)
		return nil
	})
}

func (r *rig) status(id string) inspect.JobStatus {
	r.t.Helper()
	status, err := r.in.Job(r.t.Context(), id)
	kafkatest.Must(r.t, err)
	return status
}

// awaitWait returns once a job has come to a wait.
func (r *rig) awaitWait(id, name string) (status inspect.JobStatus) {
	r.t.Helper()
	kafkatest.Eventually(r.t, id+" waits in "+name, func() bool {
		status, _ = r.in.Job(r.t.Context(), id) // its topics may be too new to be read
		isAtRest := status.State == inspect.JobWaiting || status.State == inspect.JobScheduled
		return isAtRest && status.WaitsFor() != nil && status.WaitsFor().Name == name
	})
	return status
}

func (r *rig) awaitEnd(id string, want inspect.JobState) (status inspect.JobStatus) {
	r.t.Helper()
	kafkatest.Eventually(r.t, id+" has ended", func() bool {
		status, _ = r.in.Job(r.t.Context(), id)
		return status.State.Ended() && status.State != inspect.JobUnknown && status.Position.Topic != r.names().Gates && status.Position.Topic != r.names().Retry
	})
	if status.State != want {
		r.t.Fatalf("job %s is %s, want %s; its error is %q", id, status.State, want, status.Error)
	}
	return status
}

// drain waits until no job is anywhere, and no permit is out.
func (r *rig) drain() {
	r.t.Helper()
	var left error
	defer func() {
		if left != nil {
			r.t.Log(left)
		}
	}()
	renewAt := time.Now().Add(kafkatest.Patience / 3)
	kafkatest.Eventually(r.t, "the queue is drained", func() bool {
		if r.Fake == nil && time.Now().After(renewAt) {
			renewAt = renewAt.Add(kafkatest.Patience / 3)
			for _, group := range r.names().ShareGroups() {
				r.RenewLag(group.Topic)
			}
		}
		if left = admin.CheckDrained(r.t.Context(), r.Client, r.names()); left != nil {
			time.Sleep(100 * time.Millisecond)
		}
		return left == nil
	})
}

// describe returns each step's name and state.
func describe(status inspect.JobStatus) string {
	var steps []string
	for _, s := range status.Steps {
		steps = append(steps, s.Name+" "+s.State)
	}
	return strings.Join(steps, ", ")
}

func mustEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %.2000s", part, text)
		}
	}
}
