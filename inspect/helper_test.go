package inspect

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/internal/kafkatest"
	"github.com/shareq-go/shareq/internal/wire"
	"github.com/shareq-go/shareq/worker"
)

func TestMain(m *testing.M) {
	kafkatest.RaiseParallelism()
	goleak.VerifyTestMain(m)
}

const day = 24 * time.Hour

var (
	must    = kafkatest.Must
	rawTask = shareq.NewTask[[]byte]("raw")
)

// rig is an inspector of a queue that no other test uses.
type rig struct {
	*Inspector
	t     *testing.T
	kafka *kafkatest.Cluster
}

func newRig(t *testing.T, kafka *kafkatest.Cluster, cfg Config) *rig {
	t.Helper()
	if cfg.Brokers = kafka.Brokers; cfg.Queue == "" {
		cfg.Queue = kafkatest.Name()
	}
	in, err := New(cfg)
	must(t, err)
	t.Cleanup(in.Close)
	return &rig{in, t, kafka}
}

// readyRig returns a rig whose queue is set up.
func readyRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newRig(t, kafkatest.Start(t), Config{}).setUp(2)
}

func (r *rig) setUp(partitions int) *rig {
	r.t.Helper()
	_, err := r.Setup(r.t.Context(), SetupOptions{Partitions: partitions})
	must(r.t, err)
	return r
}

var failedAt = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// letter returns the dead letter of the job at offset n, which failed n seconds after failedAt.
func (r *rig) letter(n int, kind string) *wire.Letter {
	source := wire.Position{Topic: r.names.Queue, Offset: int64(n)}
	return &wire.Letter{
		Job: wire.Job{
			ID: jobID(n), Kind: kind, Value: fmt.Appendf(nil, `{"n":%d}`, n), Source: source, EnqueuedAt: failedAt.Add(-time.Hour),
			Headers: []kgo.RecordHeader{{Key: wire.HeaderKind, Value: []byte(kind)}, {Key: wire.HeaderID, Value: []byte(jobID(n))}},
		},
		Queue: r.names.Queue, Group: r.names.Group, Reason: string(shareq.ReasonExhausted), Error: "no luck",
		Attempts: 3, FailedAt: failedAt.Add(time.Duration(n) * time.Second), Rejected: source,
	}
}

func jobID(n int) string { return "job-" + strconv.Itoa(n) }

// bury writes n letters, whose kinds are "even" and "odd".
func (r *rig) bury(n int) {
	r.t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = r.letter(i, []string{"even", "odd"}[i%2]).Record(r.names.DeadLetters)
	}
	r.kafka.Produce(records...)
}

func (r *rig) letters(filter Filter) (letters []Letter) {
	r.t.Helper()
	for letter, err := range r.DeadLetters(r.t.Context(), filter) {
		must(r.t, err)
		letters = append(letters, letter)
	}
	return letters
}

func (r *rig) letterIDs(filter Filter) (ids []string) {
	r.t.Helper()
	for _, letter := range r.letters(filter) {
		ids = append(ids, letter.ID)
	}
	return ids
}

// copies returns what the retry topic holds, by id.
func (r *rig) copies() map[string][]wire.Copy {
	r.t.Helper()
	copies := map[string][]wire.Copy{}
	for _, record := range r.kafka.Records(r.names.Retry) {
		job, err := wire.ParseCopy(record)
		must(r.t, err)
		copies[job.ID] = append(copies[job.ID], job)
	}
	return copies
}

func (r *rig) wantEachReplayedOnce(n int) {
	r.t.Helper()
	copies := r.copies()
	for i := range n {
		if got := len(copies[jobID(i)]); got != 1 {
			r.t.Fatalf("%s was replayed %d times", jobID(i), got)
		}
	}
	if pending := r.letters(Filter{}); len(pending) > 0 {
		r.t.Fatalf("%d letters are still pending", len(pending))
	}
}

func (r *rig) stats() Stats {
	r.t.Helper()
	stats, err := r.Stats(r.t.Context())
	must(r.t, err)
	return stats
}

func (r *rig) enqueue(n int, opts ...shareq.EnqueueOption) {
	r.t.Helper()
	queue, err := shareq.NewQueue(r.kafka.Client, r.names.Queue)
	must(r.t, err)
	_, err = rawTask.EnqueueMany(r.t.Context(), queue, make([][]byte, n), opts...)
	must(r.t, err)
}

// work runs a real worker until the test ends or stop is called.
func (r *rig) work(handle func(context.Context, shareq.Job[[]byte]) error) (stop func()) {
	r.t.Helper()
	mux := shareq.NewMux()
	rawTask.Handle(mux, handle)
	w, err := worker.New(worker.Config{
		Brokers: r.kafka.Brokers, Queue: r.names.Queue, Group: r.names.Group, DeadLetterTopic: r.names.DeadLetters,
		DisableTimers: r.cfg.DisableTimers, DeliveryLimit: 5, ShutdownTimeout: time.Second, Logger: slog.New(slog.DiscardHandler),
	}, mux)
	must(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := w.Run(ctx); err != nil {
			r.t.Errorf("the worker failed: %v", err)
		}
	}()
	stop = func() { cancel(); <-done }
	r.t.Cleanup(stop)
	return stop
}

func wantResult(t *testing.T, got ChangeResult, err error, want ChangeResult) {
	t.Helper()
	if err != nil || got != want {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}
