package worker_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/admin"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/topology"
	"github.com/shareq-go/shareq/worker"
)

func TestMain(m *testing.M) {
	if os.Getenv(childLedger) != "" {
		childMain()
		return
	}
	kafkatest.TuneTests()
	goleak.VerifyTestMain(m)
}

// step is the argument of the tests' task.
type step struct {
	Do  string
	N   int
	Key string `json:",omitempty"` // for rules
}

var stepTask = shareq.NewTask[step]("step")

type stepJob = shareq.Job[step]

// rig is a queue with a dead-letter topic, and a configuration that a test may change.
type rig struct {
	*kafkatest.Cluster
	t     *testing.T
	queue *shareq.Queue
	cfg   worker.Config

	ordered, fair bool // its workers have cfg.Queue as such a one
}

func newRig(t *testing.T, partitions int32) *rig {
	t.Helper()
	return newRigOn(t, kafkatest.Start(t), partitions)
}

func newRigOn(t *testing.T, cluster *kafkatest.Cluster, partitions int32) *rig {
	t.Helper()
	topic := cluster.Topic(partitions)
	cluster.CreateTopic(topic+".dlq", 1)
	cluster.Shorten(topic, topic+".retry")
	queue, err := shareq.NewQueue(cluster.Client, topic)
	kafkatest.Must(t, err)
	return &rig{Cluster: cluster, t: t, queue: queue, cfg: worker.Config{
		Brokers: cluster.Brokers, KafkaOptions: cluster.Options, Queue: topic, DeadLetterTopic: topic + ".dlq",
		Retry:           shareq.RetryPolicy{Backoff: fixedBackoff(10 * time.Millisecond)},
		ShutdownTimeout: 10 * time.Second, Lease: 8 * time.Second,
	}}
}

// withRig runs a test as [kafkatest.Run] does: in fake time, unless it is on real Kafka.
func withRig(t *testing.T, partitions int32, test func(*testing.T, *rig)) {
	t.Helper()
	kafkatest.Run(t, func(t *testing.T, cluster *kafkatest.Cluster) { test(t, newRigOn(t, cluster, partitions)) })
}

// withRealTime is withRig for a test that needs processes or sockets.
func withRealTime(t *testing.T, partitions int32, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	test(t, newRig(t, partitions))
}

// inBothModes runs a test with timers and without. with is withRig or withRealTime.
func inBothModes(t *testing.T, with func(*testing.T, int32, func(*testing.T, *rig)), partitions int32, test func(*testing.T, *rig)) {
	for name, disabled := range map[string]bool{"timers": false, "no timers": true} {
		t.Run(name, func(t *testing.T) {
			with(t, partitions, func(t *testing.T, r *rig) {
				r.cfg.DisableTimers = disabled
				test(t, r)
			})
		})
	}
}

func fixedBackoff(d time.Duration) shareq.Backoff {
	return func(int, error) time.Duration { return d }
}

func stepMux(handle func(context.Context, stepJob) error, middleware ...shareq.Middleware) *shareq.Mux {
	mux := shareq.NewMux()
	stepTask.Handle(mux, handle, middleware...)
	return mux
}

// add enqueues n jobs, numbered from 0, and returns their ids.
func (r *rig) add(do string, n int, opts ...shareq.EnqueueOption) []string {
	r.t.Helper()
	steps := make([]step, n)
	for i := range steps {
		steps[i] = step{Do: do, N: i}
	}
	ids, err := stepTask.EnqueueMany(r.t.Context(), r.queue, steps, opts...)
	kafkatest.Must(r.t, err)
	return ids
}

func (r *rig) names() topology.Set { return topology.For(r.cfg.Queue, r.cfg.Group) }

// drain waits until no job is queued, running or waiting.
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
			time.Sleep(100 * time.Millisecond) // a look is a dozen requests
		}
		return left == nil
	})
}

func (r *rig) letters() []shareq.DeadLetter {
	r.t.Helper()
	var letters []shareq.DeadLetter
	for letter, err := range shareq.ReadDeadLetters(r.t.Context(), r.Client, r.cfg.DeadLetterTopic) {
		kafkatest.Must(r.t, err)
		letters = append(letters, letter)
	}
	return letters
}

func (r *rig) onlyLetter(reason shareq.Reason) shareq.DeadLetter {
	r.t.Helper()
	letters := r.letters()
	if len(letters) != 1 || letters[0].Reason != reason {
		for _, l := range letters {
			r.t.Logf("letter %s: %s: %.200s", l.ID, l.Reason, l.Error)
		}
		r.t.Fatalf("got %d letters, want one for the reason %q", len(letters), reason)
	}
	return letters[0]
}

func (r *rig) noLetters() {
	r.t.Helper()
	for _, l := range r.letters() {
		r.t.Errorf("unwanted letter %s: %s: %.200s", l.ID, l.Reason, l.Error)
	}
}

// running is a worker in this process.
type running struct {
	*worker.Worker
	t        *testing.T
	registry *prometheus.Registry
	log      *logBuffer
	cancel   context.CancelFunc
	done     chan struct{}
	err      error
}

// launch runs a worker of the rig's configuration, which may fail.
func (r *rig) launch(mux *shareq.Mux) *running {
	r.t.Helper()
	w := &running{t: r.t, registry: prometheus.NewRegistry(), log: new(logBuffer), done: make(chan struct{})}
	cfg := r.cfg
	if r.ordered || r.fair {
		cfg.Queue, cfg.Queues = "", []worker.Queue{{Name: cfg.Queue, Ordered: r.ordered, Fair: r.fair}}
	}
	cfg.Metrics, cfg.Logger = w.registry, slog.New(slog.NewTextHandler(w.log, nil))
	var err error
	w.Worker, err = worker.New(cfg, mux)
	kafkatest.Must(r.t, err)
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(r.t.Context())
	go func() {
		defer close(w.done)
		w.err = w.Run(ctx)
	}()
	r.t.Cleanup(func() {
		if <-w.done; r.t.Failed() {
			r.t.Logf("the worker's log:\n%.3000s", w.log)
		}
	})
	return w
}

// start runs a worker that must not fail, until the test ends or it is stopped.
func (r *rig) start(mux *shareq.Mux) *running {
	r.t.Helper()
	w := r.launch(mux)
	r.t.Cleanup(w.stop)
	return w
}

func (w *running) stop() {
	w.t.Helper()
	w.cancel()
	if kafkatest.Receive(w.t, "the worker to stop", w.done); w.err != nil {
		w.t.Errorf("Run: %v", w.err)
	}
}

func (w *running) awaitReady() {
	w.t.Helper()
	kafkatest.Eventually(w.t, "the worker is ready", func() bool { return askProbe(w.Readiness()) == "ok" })
}

// askProbe returns "ok", or the status and the reason.
func askProbe(h http.Handler) string {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	if response.Code == http.StatusOK {
		return "ok"
	}
	return response.Result().Status + ": " + response.Body.String() //nolint:bodyclose // a recorder holds nothing
}

// metric sums the counters or gauges of a name that have all the label values.
func (w *running) metric(name string, values ...string) int {
	w.t.Helper()
	families, err := w.registry.Gather()
	kafkatest.Must(w.t, err)
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		sum := 0.0
		for _, series := range family.Metric {
			matches := 0
			for _, label := range series.Label {
				for _, value := range values {
					if label.GetValue() == value {
						matches++
					}
				}
			}
			if matches >= len(values) {
				sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
			}
		}
		return int(sum)
	}
	w.t.Fatalf("no metric %s", name)
	return 0
}

func (w *running) awaitMetric(least int, name string, values ...string) {
	w.t.Helper()
	kafkatest.Eventually(w.t, name+" has grown", func() bool { return w.metric(name, values...) >= least })
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
}

// journal is the attempts at which each id has started.
type journal struct {
	mu       sync.Mutex
	attempts map[string][]int
}

// note returns how many times the job has now started.
func (j *journal) note(job stepJob) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.attempts == nil {
		j.attempts = map[string][]int{}
	}
	j.attempts[job.ID] = append(j.attempts[job.ID], job.Attempt)
	return len(j.attempts[job.ID])
}

func (j *journal) succeed(_ context.Context, job stepJob) error {
	j.note(job)
	return nil
}

func (j *journal) of(id string) []int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return append([]int(nil), j.attempts[id]...)
}

func (j *journal) await(t *testing.T, ids int) {
	t.Helper()
	kafkatest.Eventually(t, "enough jobs have started", func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return len(j.attempts) >= ids
	})
}

// want checks that each id started at exactly these attempts.
func (j *journal) want(t *testing.T, ids []string, attempts ...int) {
	t.Helper()
	for _, id := range ids {
		if got := j.of(id); !slices.Equal(got, attempts) {
			t.Fatalf("job %s started at attempts %v, want %v", id, got, attempts)
		}
	}
}

// block returns when the gate opens or ctx ends.
func block(ctx context.Context, gate <-chan struct{}) error {
	select {
	case <-gate:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
